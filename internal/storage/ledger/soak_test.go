//go:build soak

package ledger

import (
	"syscall"
	"testing"
)

func TestSoakPowerLoss(t *testing.T) { simulateCrashes(t, 1<<20, 1_000_000) }

func TestSoakIOErrors(t *testing.T) {
	for seed := range uint64(10) {
		for _, fault := range []error{syscall.EIO, syscall.ENOSPC} {
			failEveryOperation(t, scenario{seed: seed, steps: 150, crashOdds: 0.005, deep: true, fills: true}, fault)
		}
	}
}
