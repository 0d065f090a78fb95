package ledger

import (
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func rivalScenario(seed uint64, copies bool) scenario {
	return scenario{seed: seed, steps: 120, crashOdds: 0.01, rival: true, copies: copies}
}

// rivalStep has another program fill the disk, and then go on taking what comes free.
func (w *world) rivalStep() {
	if w.rng.IntN(12) == 0 || w.full && w.rng.IntN(2) == 0 {
		w.full = true
		w.disk.SetCapacity(w.disk.Used())
	}
}

func isReserve(file disk.Entry) bool { return strings.HasPrefix(file.Name, "reserve-") }

// starved reports whether err is that of a write for which a store with
// goroutines would have waited: overwriting takes room, and the reserve is gone.
func (w *world) starved(d *fakedisk.Disk, err error) bool {
	if !w.copies || !disk.IsFull(err) {
		return false
	}
	files, err := d.List(dataDir + "/segments")
	must(err, "listing")
	return !slices.ContainsFunc(files, func(f disk.Entry) bool { return isReserve(f) && f.Size > 0 })
}

func (w *world) tallyReserve(op fakedisk.Op) {
	switch {
	case !strings.Contains(op.Path, "reserve-"):
	case op.Kind == fakedisk.Remove:
		w.tally.released++
	case op.Kind == fakedisk.Rename:
		w.tally.renamed++
	}
}

func TestPowerLossOnADiskThatAnotherProgramFills(t *testing.T) {
	for _, copies := range []bool{false, true} {
		var sum tally
		for seed := range uint64(6) {
			if broken := newWorld(t, rivalScenario(seed, copies), &sum).run(); broken != "" {
				t.Fatalf("seed %d, copying on write %t: %s", seed, copies, broken)
			}
		}
		if sum.refused == 0 || copies && sum.released == 0 || !copies && sum.renamed == 0 {
			t.Errorf("copying on write %t, the workloads did not use the reserve: %+v", copies, sum)
		}
	}
}
