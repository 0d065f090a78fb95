package qindex

import (
	"slices"
	"testing"
)

// These tests work through the examples in index.go.

func indexInEveryState(t *testing.T) *Index {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	for seq := range uint64(10) {
		x.Append(Entry{Addr: 100 + seq, Gated: seq == 3})
	}
	for range 4 {
		_, err := x.Take(new(Item))
		noError(t, err)
	}
	x.Settle(0)
	x.Requeue(2, true)
	for _, seq := range []uint64{7, 8} {
		_, err := x.TakeAt(seq)
		noError(t, err)
	}
	x.Settle(7)
	return x
}

func TestEachStateIsCountedAndTakenAsExplained(t *testing.T) {
	expect := func(what string, got []uint64, want ...uint64) {
		t.Helper()
		if !slices.Equal(got, want) {
			t.Errorf("%s: %v, want %v", what, got, want)
		}
	}
	x := indexInEveryState(t)
	if x.Cursor() != 5 || x.Ready().Count != 5 || x.Taken() != 3 || x.Parked().Count != 1 {
		t.Errorf("the cursor is at %d, with %d ready, %d taken and %d parked", x.Cursor(), x.Ready().Count, x.Taken(), x.Parked().Count)
	}
	snapshot := x.Snapshot()
	expect("gone", slices.DeleteFunc([]uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, snapshot.Holds), 0, 7)
	expect("taken", takeAll(t, x), 2, 5, 6, 9)
	x.OpenGate(4)
	expect("taken once the barrier has moved", takeAll(t, x), 3)

	x = indexInEveryState(t)
	noError(t, x.Purge(5))
	var swept []uint64
	noError(t, x.Sweep(10, func(e *Entry) { swept = append(swept, e.Addr-100) }))
	expect("swept", swept, 5, 6, 8, 9)

	x, err := Restore(x.dir, testID, snapshot.Append(nil))
	noError(t, err)
	x.Recovered(true)
	expect("taken after a restart", takeAll(t, x), 1, 2, 4, 5, 6, 8, 9)
}

func TestEntriesLieInBlocksThenExtentsThenTheTail(t *testing.T) {
	dir, _ := newDirectory(t)
	dir.MayShare = func() bool { return true }
	x := New(dir, testID)
	for _, step := range []struct {
		appended, deeperIndexes int
		blocksEnd, tailStart    uint64 // with an extent between them
	}{
		{appended: 400, blocksEnd: 340, tailStart: 340},
		{appended: 200, deeperIndexes: 16, blocksEnd: 340, tailStart: 600},
		{appended: 10, blocksEnd: 510, tailStart: 600},
	} {
		appendEntries(x, step.appended)
		s := x.Snapshot()
		snapshots := []*Snapshot{s}
		for id := range step.deeperIndexes {
			other := New(dir, uint64(id))
			appendEntries(other, 1000)
			snapshots = append(snapshots, other.Snapshot())
		}
		noError(t, dir.Save(snapshots))
		x.Saved(s)
		if s.filedTo() != step.blocksEnd || s.tailFrom != step.tailStart {
			t.Errorf("with %d entries, the blocks end at %d and the tail starts at %d", x.Next(), s.filedTo(), s.tailFrom)
		}
	}
	consume(t, x, 610)
}
