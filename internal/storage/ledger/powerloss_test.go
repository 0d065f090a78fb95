package ledger

import (
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestPowerLossAtEveryOperation(t *testing.T) { simulateCrashes(t, 0, 12_000) }

func TestPowerLossWhileDeadReferencesAreDropped(t *testing.T) {
	var sum tally
	for seed := uint64(0); sum.trimmed < 10; seed++ {
		if seed == 20 {
			t.Fatalf("the workloads hardly trim records: %+v", sum)
		}
		if broken := newWorld(t, scenario{seed: seed, steps: 60, crashOdds: 0.01, wide: true}, &sum).run(); broken != "" {
			t.Fatalf("seed %d: %s", seed, broken)
		}
	}
	t.Logf("%+v", sum)
}

func simulateCrashes(t *testing.T, seed uint64, crashes int) {
	var sum tally
	for ; sum.crashes < crashes; seed++ {
		if broken := newWorld(t, scenarioOf(seed), &sum).run(); broken != "" {
			t.Fatalf("seed %d: %s", seed, broken)
		}
	}
	t.Logf("simulated %d power losses, up to seed %d: %+v", sum.crashes, seed, sum)
	for what, count := range map[string]int{
		"power loss during recovery": sum.inRecovery, "kill": sum.kills, "full disk": sum.refused, "index file": sum.indexWrites,
		"deletion": int(sum.deleted), "truncation": int(sum.truncated), "compaction": int(sum.compacted), "merge": sum.merged,
		"expiry or end of a delay": sum.due, "move": sum.picked, "recycled segment": sum.recycled,
		"shared index file": sum.sharedWrites, "removal of one": sum.sharedRemoved, "incremental checkpoint": sum.increments,
		"rewind": sum.rewound, "undo of a purge": sum.undone, "end of a window": sum.forgotten,
		"raw pack": sum.packs[0], "s2 pack": sum.packs[1], "zstd pack": sum.packs[2],
	} {
		if count == 0 {
			t.Errorf("the workloads had no %s", what)
		}
	}
}

// syncSite names the code that asked for op, if it is a sync.
func syncSite(op fakedisk.Op) string {
	if op.Kind != fakedisk.Sync && op.Kind != fakedisk.SyncDir {
		return ""
	}
	var callers [16]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])])
	for {
		frame, more := frames.Next()
		pkg, _, _ := strings.Cut(path.Base(frame.Function), ".")
		passesOn := pkg == "disk" || pkg == "fakedisk" || strings.HasSuffix(frame.Function, ".edit") || strings.HasSuffix(frame.File, "_test.go")
		if !passesOn || !more {
			return fmt.Sprintf("%s:%d:%s", path.Base(frame.Function), frame.Line, op.Kind)
		}
	}
}

func TestEverySyncIsNeeded(t *testing.T) {
	const knownSites, discoverySeeds, searchSeeds = 14, 12, 2000
	sites := map[string]bool{}
	for seed := range uint64(discoverySeeds) {
		w := newWorld(t, scenarioOf(seed), new(tally))
		w.interfere = func(op fakedisk.Op) error {
			sites[syncSite(op)] = true
			return nil
		}
		if broken := w.run(); broken != "" {
			t.Fatalf("seed %d, with every sync: %s", seed, broken)
		}
	}
	if delete(sites, ""); len(sites) < knownSites {
		t.Errorf("the workloads reach only %d of %d syncs", len(sites), knownSites)
	}
	for _, site := range slices.Sorted(maps.Keys(sites)) {
		t.Run(site, func(t *testing.T) {
			for seed := range uint64(searchSeeds) {
				w := newWorld(t, scenarioOf(seed), new(tally))
				if seed > 0 && w.steps > 100 {
					continue // one long run is enough; the rare cases need crashes, not length
				}
				w.interfere = func(op fakedisk.Op) error {
					if syncSite(op) == site {
						return fakedisk.ErrSkipSync
					}
					return nil
				}
				if broken := w.run(); broken != "" {
					if !w.interfered {
						t.Fatalf("seed %d, with every sync: %s", seed, broken)
					}
					t.Logf("without it, seed %d: %s", seed, broken)
					return
				}
			}
			t.Error("nothing goes wrong without this sync")
		})
	}
}

func TestIOErrorAtEveryOperation(t *testing.T) {
	s := variedScenario(t)
	for _, fault := range []error{syscall.EIO, syscall.ENOSPC} {
		t.Run(fault.Error(), func(t *testing.T) {
			if sum := failEveryOperation(t, s, fault); !sum.isVaried() {
				t.Errorf("the workload lacks index files of both kinds, increments, recycling, compaction or deletion: %+v", sum)
			}
		})
	}
}

func (t *tally) isVaried() bool {
	return t.indexWrites > t.sharedWrites && t.sharedWrites > 0 && t.increments > 0 && t.recycled > 0 && t.compacted > 0 && t.deleted > 0
}

// variedScenario finds a short run that does a little of everything.
func variedScenario(t *testing.T) scenario {
	const maxOperations = 200
	for seed := range uint64(1000) {
		w, operations := newWorld(t, scenario{seed: seed, steps: 40, deep: true}, new(tally)), 0
		w.interfere = func(fakedisk.Op) error {
			operations++
			return nil
		}
		if broken := w.run(); broken != "" {
			t.Fatalf("seed %d: %s", seed, broken)
		}
		if w.tally.isVaried() && operations <= maxOperations {
			return w.scenario
		}
	}
	t.Fatal("no seed does everything")
	return scenario{}
}

func failEveryOperation(t *testing.T, s scenario, fault error) tally {
	const imagesAfterFault = 3
	for at := 0; ; at++ {
		w := newWorld(t, s, new(tally))
		ops, failed := 0, false
		var unsyncable *Ledger
		var rewrite fakedisk.Op
		w.interfere = func(op fakedisk.Op) error {
			isSync := op.Kind == fakedisk.Sync || op.Kind == fakedisk.SyncDir
			// A copy of the checkpoint that found no room is written again, and may then be synced.
			if op == rewrite {
				unsyncable = nil
			}
			require(!isSync || unsyncable == nil || unsyncable != w.ledger, "%v follows a failed sync", op)
			if ops++; ops > at+imagesAfterFault {
				w.interfered = false
			}
			if ops-1 != at {
				return nil
			}
			// An unfinished pack is thrown away, so its sync is not tried again either.
			// Index entries that found no room are written anew.
			failed = true
			if isSync && !strings.HasSuffix(op.Path, ".tmp") && (!disk.IsFull(fault) || !strings.HasSuffix(op.Path, ".idx")) {
				unsyncable = w.ledger
			}
			if isSync && disk.IsFull(fault) && strings.Contains(op.Path, "checkpoint.") {
				rewrite = fakedisk.Op{Kind: fakedisk.Write, Path: op.Path}
			}
			return fault
		}
		if broken := w.run(); broken != "" {
			t.Fatalf("seed %d, operation %d: %s", s.seed, at, broken)
		}
		if !failed {
			t.Logf("failed each of %d operations: %+v", at, *w.tally)
			return *w.tally
		}
	}
}
