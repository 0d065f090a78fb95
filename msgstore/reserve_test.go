package msgstore

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// reserveFixture has a reserve of two segments.
func reserveFixture(t *testing.T, copiesOnWrite bool) *fixture {
	d := fakedisk.New(1)
	d.SetCopyOnWrite(copiesOnWrite)
	options := manualOn(d)
	options.KeepFree = 3*fixtureSegment + fixtureSegment/marginShare
	return openFixture(t, "/store", options)
}

func eachKindOfDisk(t *testing.T, test func(*testing.T, *fixture)) {
	for _, copies := range []bool{false, true} {
		t.Run(fmt.Sprint("copying on write ", copies), func(t *testing.T) { test(t, reserveFixture(t, copies)) })
	}
}

func (f *fixture) fillDisk() { f.fake().SetCapacity(f.fake().Used()) }

func (f *fixture) measureSpace() Space {
	f.tb.Helper()
	space, err := f.Space()
	noError(f.tb, err)
	return space
}

func (f *fixture) tryReserve(size int) error {
	w := f.Lock()
	defer w.Unlock()
	return w.Reserve(size)
}

func TestGCFreesADiskThatAnotherProgramFilled(t *testing.T) {
	eachKindOfDisk(t, func(t *testing.T, f *fixture) {
		records := slices.Concat(f.fill(12, 1, noise)...)
		f.collect()
		f.fillDisk()
		f = f.reopen()
		f.fillDisk()
		kept := f.thin(records, 3)
		f.collect()
		if space := f.measureSpace(); space.Reserve != space.ReserveTarget || space.Free < 7*fixtureSegment {
			t.Errorf("after two thirds of 12 segments were released: %+v", space)
		}
		f.audit(len(kept))
		f.successor(manualOn(f.fake().PowerLoss())).audit(len(kept))
	})
}

func TestGCGoesOnWhileAnotherProgramTakesAllThatComesFree(t *testing.T) {
	f := reserveFixture(t, false)
	kept := f.thin(slices.Concat(f.fill(12, 1, noise)...), 3)
	noError(t, f.Checkpoint())
	f.fillDisk()
	f.fake().SetHook(func(fakedisk.Op) error {
		f.fillDisk()
		return nil
	})
	noError(t, f.Collect())
	if space := f.measureSpace(); f.Stats().Compacted != 12 || space.Reserve != space.ReserveTarget {
		t.Errorf("%d of 12 segments were compacted, which left %+v", f.Stats().Compacted, space)
	}
	f.audit(len(kept))
}

func TestScarceRoomGoesToTheSparsestFileFirst(t *testing.T) {
	f := fakeFixture(t)
	filled := f.fill(5, 1, noise)
	f.thin(filled[0], 3)
	f.thin(filled[2], 12)
	f.thin(filled[4], 6)
	noError(t, f.Checkpoint())
	room := packRoom{borrowed: fixtureSegment / 4, utmost: fixtureSegment / 4}
	var order []uint64
	for run, _ := f.plan(nil, room); run != nil; run, _ = f.plan(nil, room) {
		order = append(order, run[0].first)
	}
	if !slices.Equal(order, []uint64{3, 5}) {
		t.Errorf("GC took segments %v, want 3 and 5, and not the one that does not fit", order)
	}
}

func TestTheReserveIsTakenBackBeforeAnyoneElseGetsRoom(t *testing.T) {
	f := reserveFixture(t, false)
	f.fillDisk()
	if err := f.WithReserve(func() error { return disk.ErrFull }); !disk.IsFull(err) {
		t.Fatal(err)
	}
	if space := f.measureSpace(); space.Reserve != 0 || space.Free != 2*fixtureSegment {
		t.Fatalf("after giving up all of the reserve: %+v", space)
	}
	if _, ok := f.TakeRoom(1); ok || !disk.IsFull(f.tryReserve(1)) {
		t.Error("the reserve's room was given to a writer")
	}
	f.collect()
	if space := f.measureSpace(); space.Free != 0 {
		t.Errorf("after GC: %+v", space)
	}
}

func TestVitalRecordsAreWrittenOnAFullDisk(t *testing.T) {
	eachKindOfDisk(t, func(t *testing.T, f *fixture) {
		f.put(noise(0, 100), 1)
		f = f.reopen()
		for i := range 200 { // more than the reserve holds at once
			f.fillDisk()
			if f.budget.copiesOnWrite.Load() { // where a rival that takes everything does starve the store
				f.fake().SetCapacity(f.fake().Used() + 2*fixtureSegment - f.measureSpace().Reserve)
			}
			w := f.Lock()
			err := w.ReserveVital(RecordSize(1000, 0))
			if err == nil {
				w.Append(fixtureKind, nil, noise(i, 1000))
				_, err = w.Flush()
			}
			w.Unlock()
			noError(t, err)
			noError(t, f.Sync())
			if !disk.IsFull(f.tryReserve(1)) {
				t.Fatal("an ordinary record was given room")
			}
			if i%10 == 9 {
				f.collect()
			}
		}
		f.audit(1)
	})
}

func TestACheckpointIsWrittenAgainAfterItsSyncFoundNoRoom(t *testing.T) {
	f := reserveFixture(t, true)
	f.put(noise(0, 100), 1)
	var ops []fakedisk.Kind
	f.fake().SetHook(func(op fakedisk.Op) error {
		if !strings.Contains(op.Path, "checkpoint.") || op.Kind != fakedisk.Write && op.Kind != fakedisk.Sync {
			return nil
		}
		ops = append(ops, op.Kind)
		if len(ops) == 2 {
			return syscall.ENOSPC
		}
		return nil
	})
	noError(t, f.Checkpoint())
	if got := fmt.Sprint(ops); got != "[write sync write sync write sync]" {
		t.Errorf("the copies got %s", got)
	}
}

func TestAWriteWaitsOnceTheReserveIsUsedUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := fakedisk.New(1)
		f := openFixture(t, "/store", Options{FS: d, SegmentSize: fixtureSegment})
		f.put(noise(0, 100), 1)
		synctest.Wait()
		// Others would wait for the Writer meanwhile, which stops the test's clock.
		var refusals atomic.Int64
		d.SetHook(func(op fakedisk.Op) error {
			if op.Kind == fakedisk.Write && refusals.Add(1) < int64(time.Second/shortagePause) {
				return syscall.ENOSPC
			}
			return nil
		})
		f.put(noise(1, 100), 1)
		noError(t, f.Sync())
		f.successor(manualOn(d.PowerLoss())).audit(2)
	})
}

func TestADeadActiveSegmentDoesNotHoldAShortage(t *testing.T) {
	f := reserveFixture(t, false)
	f.fake().SetCapacity(f.fake().Used() + 6*fixtureSegment)
	f.drop(f.put(noise(0, 5*fixtureSegment), 1))
	if f.measureSpace().Headroom() >= 0 {
		t.Fatal("there is no shortage")
	}
	f.collect()
	f.collect()
	if space := f.measureSpace(); space.Headroom() < 0 {
		t.Errorf("the empty store leaves %+v", space)
	}
	f.put(noise(1, 100), 1)
	noError(t, f.Sync())
	f.successor(manualOn(f.fake().PowerLoss())).audit(1)
}
