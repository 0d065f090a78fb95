package qindex

import (
	"errors"
	"testing"
)

func TestOldestKeepsNoPageAndFollowsSettlements(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, 5*blockEntries)
	x, err := Restore(dir, testID, publish(t, x))
	noError(t, err)
	x.Recovered(false)
	wantOldest := func(seq uint64) (reads int) {
		t.Helper()
		x.DeferReads(true)
		defer x.DeferReads(false)
		var probe Probe
		for ; ; reads++ {
			item, found, err := x.Oldest(&probe)
			if read, missing := errors.AsType[*NotLoadedError](err); missing {
				noError(t, read.Load(false))
				read.Install()
				continue
			}
			if err != nil || !found || item.Seq != seq || item.Entry != entryAt(seq) {
				t.Fatalf("got %+v (found: %t, %v), want entry %d", item, found, err, seq)
			}
			return reads
		}
	}
	if reads := wantOldest(0); reads != 1 || cap(x.cursorPage.entries)+cap(x.sidePage.entries) > 0 {
		t.Errorf("it read %d pages, and the index has room for %d and %d entries", reads, cap(x.cursorPage.entries), cap(x.sidePage.entries))
	}
	for range 3 {
		_, err := x.Take(new(Item))
		noError(t, err)
	}
	x.Settle(1)
	wantOldest(0)
	x.Settle(0)
	wantOldest(2)
	x.Settle(2)
	wantOldest(3)
}
