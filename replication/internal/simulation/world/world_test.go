//go:build simulation

package world

import (
	"flag"
	"testing"
	"testing/synctest"
)

var (
	seed    = flag.Uint64("seed", 0, "the seed to simulate")
	only    = flag.String("only", "", "workloads and faults to use in place of those that the seed draws, with commas between")
	verbose = flag.Bool("log", false, "print all events and the nodes' logs")
)

func TestSeed(t *testing.T) {
	if *seed == 0 {
		t.Skip("the tests of the folder above run this")
	}
	m, err := drawMix(*seed, *only)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(*testing.T) { simulate(m, *verbose) })
}
