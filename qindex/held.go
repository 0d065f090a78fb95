package qindex

import (
	"slices"
	"sort"
)

type heldState uint8

const (
	taken heldState = iota
	requeued
	// parked entries count as ready, and wait for the gate.
	parked
	settled
)

type heldEntry struct {
	Entry
	seq        uint64
	deliveries uint32
	state      heldState
}

func (e *heldEntry) ready() bool { return e.state == requeued || e.state == parked }

// heldSet is the entries below the cursor that are not settled, in order.
// Settled ones linger as tombstones until they are half of the slice.
type heldSet struct {
	entries []heldEntry
	live    int
	// hint is where the last lookup ended, since most come in order.
	hint int
	// waiting is a min-heap of the requeued entries' sequence numbers. It may
	// name entries that have been settled since.
	waiting []uint64
}

func (h *heldSet) add(e heldEntry) {
	h.entries = append(h.entries, e)
	h.live++
	if e.state == requeued {
		h.pushWaiting(e.seq)
	}
}

// search returns the index of the first entry at or after seq.
func (h *heldSet) search(seq uint64) int {
	if h.hint < len(h.entries) && h.entries[h.hint].seq == seq {
		return h.hint
	}
	return sort.Search(len(h.entries), func(i int) bool { return h.entries[i].seq >= seq })
}

func (h *heldSet) find(seq uint64) *heldEntry {
	i := h.search(seq)
	if i == len(h.entries) || h.entries[i].seq != seq || h.entries[i].state == settled {
		return nil
	}
	h.hint = i + 1
	return &h.entries[i]
}

// settle leaves a tombstone, so that pointers stay good until tidy.
func (h *heldSet) settle(e *heldEntry) {
	e.state = settled
	h.live--
}

// tidy drops the tombstones once they are the majority.
func (h *heldSet) tidy() {
	if h.live == 0 {
		h.entries = h.entries[:0]
		h.waiting = h.waiting[:0]
		h.hint = 0
	} else if len(h.entries) > 2*h.live+64 {
		h.entries = slices.DeleteFunc(h.entries, func(e heldEntry) bool { return e.state == settled })
		h.hint = 0
	}
}

// firstWaiting returns the oldest requeued entry, if any.
func (h *heldSet) firstWaiting() *heldEntry {
	for len(h.waiting) > 0 {
		if e := h.find(h.waiting[0]); e != nil && e.state == requeued {
			h.hint--
			return e
		}
		h.popWaiting()
	}
	return nil
}

// The heap is written out because container/heap would allocate for each push.

func (h *heldSet) pushWaiting(seq uint64) {
	w := append(h.waiting, seq)
	for i := len(w) - 1; i > 0; {
		parent := (i - 1) / 2
		if w[parent] <= w[i] {
			break
		}
		w[i], w[parent] = w[parent], w[i]
		i = parent
	}
	h.waiting = w
}

func (h *heldSet) popWaiting() {
	last := len(h.waiting) - 1
	w := h.waiting[:last]
	h.waiting[0] = h.waiting[last]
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
	h.waiting = w
}
