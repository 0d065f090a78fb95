package qindex

import (
	"slices"
	"testing"
)

func TestOneLateEntryKeepsOnlyItsOwnFile(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	x.Append(Entry{Addr: 1, Expires: 1 << 40})
	for now := int64(1); now <= 4; now++ {
		for range fileEntries {
			x.Append(Entry{Addr: 1, Expires: now})
		}
		publish(t, x)
		due, err := x.TakeDue(now, 2*fileEntries, nil)
		if err != nil || len(due) != fileEntries || !slices.IsSorted(due) || x.Soonest() != 1<<40 {
			t.Fatalf("%d entries were due, and the next is at %d: %v", len(due), x.Soonest(), err)
		}
		for _, seq := range due {
			x.Settle(seq)
		}
	}
	if state, files := publish(t, x), fileNames(t, dir); len(files) != 1 || len(state) > 2000 {
		t.Errorf("one entry takes the files %v and %d bytes of state", files, len(state))
	}
}

func TestSkippingFarBehindABacklogHoldsNoneOfIt(t *testing.T) {
	const backlog, far = 500, 1000*fileEntries + 200
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, backlog)
	noError(t, x.SkipTo(far, nil))
	appendEntries(x, 3)
	for range 3 { // before a checkpoint, after it, and after a restart
		count := 0
		noError(t, x.Each(0, func(item *Item, _ bool) bool {
			if want := uint64(count%backlog + count/backlog*far); item.Seq != want || item.Entry != entryAt(want) {
				t.Fatalf("found %+v, want entry %d", *item, want)
			}
			count++
			return true
		}))
		if count != backlog+3 || x.outstanding.live > 0 {
			t.Fatalf("found %d entries, with %d outstanding", count, x.outstanding.live)
		}
		if wasSaved, state := x.Unsaved() == 0, publish(t, x); wasSaved {
			var err error
			x, err = Restore(dir, testID, state)
			noError(t, err)
		}
	}
	if files := fileNames(t, dir); len(files) > 2 {
		t.Errorf("the gap has files: %v", files)
	}
}

func TestEntriesTakenAheadAndRequeuedAreNotOutstanding(t *testing.T) {
	x := New(nil, testID)
	appendEntries(x, 100)
	for seq := range x.Next() {
		if taken, err := x.TakeAt(seq); !taken {
			t.Fatalf("entry %d was not taken: %v", seq, err)
		}
		x.Requeue(seq, false)
	}
	if x.outstanding.live > 0 || x.Ready().Count != 100 {
		t.Errorf("%d entries are outstanding and %d ready", x.outstanding.live, x.Ready().Count)
	}
}
