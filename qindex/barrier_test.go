package qindex

import (
	"slices"
	"testing"
)

func takeAll(t *testing.T, x *Index) (seqs []uint64) {
	t.Helper()
	for item := new(Item); ; seqs = append(seqs, item.Seq) {
		found, err := x.Take(item)
		if err != nil || found && item.Returns != 0 && item.Gated {
			t.Fatalf("took %+v: %v", item, err)
		} else if !found {
			return seqs
		}
	}
}

func TestEntriesWaitAtTheBarrierOnLeaderAndFollower(t *testing.T) {
	for _, follower := range []bool{false, true} {
		x := New(nil, 1)
		for seq := range 6 {
			x.Append(Entry{Addr: 1, Gated: seq%2 == 1})
		}
		if follower {
			_ = x.Advance(5) // all are in memory
		}
		if got := takeAll(t, x); !slices.Equal(got, []uint64{0, 2, 4}) || x.Ready().Count != 3 || x.Taken() != 3 || x.Parked().Count != 3 {
			t.Fatalf("took %v, leaving %d ready, %d taken and %d parked", got, x.Ready().Count, x.Taken(), x.Parked().Count)
		}
		x.OpenGate(4)
		if got := takeAll(t, x); !slices.Equal(got, []uint64{1, 3}) {
			t.Fatalf("with the barrier at 4, took %v", got)
		}
		if err := x.Remove(0, 6, func(*Entry) {}); err != nil || x.Parked().Count != 0 || x.Ready().Count != 0 {
			t.Fatalf("%d parked and %d ready remain: %v", x.Parked().Count, x.Ready().Count, err)
		}
	}
}

func TestParkedEntriesAreBounded(t *testing.T) {
	x := New(nil, 1)
	for range maxParked + 1 {
		x.Append(Entry{Addr: 1, Gated: true})
	}
	x.Append(Entry{Addr: 1})
	if got := takeAll(t, x); len(got) > 0 || x.Parked().Count != maxParked {
		t.Fatalf("took %v and parked %d", got, x.Parked().Count)
	}
	x.OpenGate(x.Next())
	if got := takeAll(t, x); len(got) != maxParked+2 || !slices.IsSorted(got) {
		t.Fatalf("took %d entries; in order: %t", len(got), slices.IsSorted(got))
	}
}
