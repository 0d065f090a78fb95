package qindex

import (
	"sort"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// entryState is the state of an outstanding entry. index.go has the diagram.
type entryState uint8

const (
	// taken entries are with the caller, usually as unacknowledged deliveries.
	taken entryState = iota
	// requeued entries are ready, and go before all unread ones.
	requeued
	// parked entries count as ready, but wait for the barrier to move.
	parked
	// settled entries are tombstones.
	settled
)

type outstandingEntry struct {
	Entry
	seq        uint64
	deliveries uint32 // how often it was taken, less the requeues that no consumer saw
	state      entryState
}

func (e *outstandingEntry) ready() bool { return e.state == requeued || e.state == parked }

// outstandingSet is the entries below the cursor that are not settled, in order.
// Settled ones linger as tombstones until they are half of the slice.
type outstandingSet struct {
	entries []outstandingEntry
	live    int   // the entries that are not tombstones
	bytes   int64 // in their bodies
	// hint is where the last lookup ended, since most come in order.
	hint int
	// requeued is a min-heap of the requeued entries' sequence numbers. It may
	// name entries that have left that state since.
	requeued []uint64
}

func (h *outstandingSet) add(e *Entry, seq uint64, deliveries uint32, state entryState) {
	// It is filled in place: copying a struct just after its small fields were set stalls the CPU.
	h.entries = append(h.entries, outstandingEntry{})
	added := &h.entries[len(h.entries)-1]
	added.Entry = *e
	added.seq = seq
	added.deliveries = deliveries
	added.state = state
	h.live++
	h.bytes += int64(e.BodySize)
	if state == requeued {
		h.pushRequeued(seq)
	}
}

// search returns the index of the first entry at or after seq.
func (h *outstandingSet) search(seq uint64) int {
	if h.hint < len(h.entries) && h.entries[h.hint].seq == seq {
		return h.hint
	}
	return sort.Search(len(h.entries), func(i int) bool { return h.entries[i].seq >= seq })
}

func (h *outstandingSet) find(seq uint64) *outstandingEntry {
	i := h.search(seq)
	if i == len(h.entries) || h.entries[i].seq != seq || h.entries[i].state == settled {
		return nil
	}
	h.hint = i + 1
	return &h.entries[i]
}

// settle leaves a tombstone, so that pointers stay good until tidy.
func (h *outstandingSet) settle(e *outstandingEntry) {
	if invariant.Enabled && e.state == settled {
		invariant.Failf("entry %d is given back twice", e.seq)
	}
	e.state = settled
	h.live--
	h.bytes -= int64(e.BodySize)
}

// tidy drops the tombstones once they are the majority.
func (h *outstandingSet) tidy() {
	if h.live == 0 {
		h.entries = h.entries[:0]
		h.requeued = h.requeued[:0]
		h.hint = 0
	} else if len(h.entries) > 2*h.live+64 {
		// slices.DeleteFunc would copy every entry twice more, which shows in a profile.
		kept := 0
		for i := range h.entries {
			if h.entries[i].state != settled {
				h.entries[kept] = h.entries[i]
				kept++
			}
		}
		h.entries = h.entries[:kept]
		h.hint = 0
	}
}

// oldestRequeued returns the oldest requeued entry, if any.
func (h *outstandingSet) oldestRequeued() *outstandingEntry {
	for len(h.requeued) > 0 {
		if e := h.find(h.requeued[0]); e != nil && e.state == requeued {
			h.hint--
			return e
		}
		h.popRequeued()
	}
	return nil
}

// The heap is written out because container/heap would allocate for each push.

func (h *outstandingSet) pushRequeued(seq uint64) {
	w := append(h.requeued, seq)
	for i := len(w) - 1; i > 0; {
		parent := (i - 1) / 2
		if w[parent] <= w[i] {
			break
		}
		w[i], w[parent] = w[parent], w[i]
		i = parent
	}
	h.requeued = w
}

func (h *outstandingSet) popRequeued() {
	last := len(h.requeued) - 1
	w := h.requeued[:last]
	h.requeued[0] = h.requeued[last]
	i := 0
	for {
		child := 2*i + 1
		if child+1 < len(w) && w[child+1] < w[child] {
			child++
		}
		if child >= len(w) || w[i] <= w[child] {
			break
		}
		w[i], w[child] = w[child], w[i]
		i = child
	}
	h.requeued = w
}
