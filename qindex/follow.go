package qindex

import "math"

// The methods here are for an index that follows another, whose consumers it
// does not see, and may take over from it.

// maxHoles is the widest gap that SkipTo fills with holes when nothing is unread.
const maxHoles = 4096

// Advance counts the unread entries before seq as requeued, and as delivered once
// unless they are behind the barrier.
func (x *Index) Advance(seq uint64) error {
	for {
		e, err := x.firstUnreadBefore(seq)
		if e == nil {
			return err
		}
		if x.behindBarrier(e, x.cursor) {
			x.passCursor(e, requeued, 0)
		} else {
			x.passCursor(e, requeued, 1)
		}
	}
}

// SkipTo raises Next to seq. The entries in between are gone. It may give
// purged entries back.
func (x *Index) SkipTo(seq uint64, release func(*Entry)) error {
	if seq > x.Next()+maxHoles && x.unread.Count == 0 && len(x.takenAhead) == 0 && x.past == nil {
		if err := x.Sweep(math.MaxInt, release); err != nil {
			return err
		}
		x.cursor = seq
		x.removed = Set{}
		x.recent = x.recent[:0]
		x.recentFrom = seq
	}
	// Behind unread entries it jumps whole files, which then never exist.
	from := (x.Next() + fileEntries - 1) / fileEntries * fileEntries
	to := seq - seq%fileEntries
	if from < to {
		x.appendHoles(from)
		x.unsavedRuns = append(x.unsavedRuns, page{from: x.recentFrom, entries: x.recent})
		x.recent = nil
		x.recentFrom = to
		x.markRemoved(from, to)
	}
	x.appendHoles(seq)
	return nil
}

func (x *Index) appendHoles(to uint64) {
	if from := x.Next(); from < to {
		x.recent = append(x.recent, make([]Entry, to-from)...)
		x.markRemoved(from, to)
	}
}

// Deliveries returns how often an outstanding entry was taken, and false for any other.
func (x *Index) Deliveries(seq uint64) (uint32, bool) {
	if e := x.outstanding.find(seq); e != nil {
		return e.deliveries, true
	}
	return 0, false
}

// RaiseDeliveries notes that an outstanding entry was taken at least so often.
func (x *Index) RaiseDeliveries(seq uint64, deliveries uint32) {
	if e := x.outstanding.find(seq); e != nil {
		e.deliveries = max(e.deliveries, deliveries)
	}
}

// Claim takes a requeued entry out of order, for the consumer that already has it.
func (x *Index) Claim(seq uint64) bool {
	e := x.outstanding.find(seq)
	if e == nil || e.state != requeued {
		return false
	}
	e.state = taken
	x.readyOutstanding.add(&e.Entry, -1)
	return true
}

// Waiting returns the ready entries before the cursor.
func (x *Index) Waiting() (seqs []uint64) {
	for i := range x.outstanding.entries {
		if e := &x.outstanding.entries[i]; e.ready() {
			seqs = append(seqs, e.seq)
		}
	}
	return seqs
}

// RequeueAll requeues what is taken.
func (x *Index) RequeueAll() {
	for i := range x.outstanding.entries {
		x.Requeue(x.outstanding.entries[i].seq, true)
	}
	for seq := range x.takenAhead {
		x.Requeue(seq, true)
	}
}

// Suspect marks all entries as redelivered, since another's consumers may have seen any.
func (x *Index) Suspect() { x.redeliveredBelow = x.Next() }

// SuspectBelow marks the entries before seq as redelivered, even those yet to be appended.
func (x *Index) SuspectBelow(seq uint64) { x.redeliveredBelow = max(x.redeliveredBelow, seq) }

// Outline visits, in order, the ranges of entries that are gone before the
// cursor, and each outstanding entry that was taken more than once. It returns those
// that are gone beyond it.
func (x *Index) Outline(gone func(from, to uint64), delivered func(seq uint64, deliveries uint32)) Set {
	var from uint64
	for i := range x.outstanding.entries {
		if e := &x.outstanding.entries[i]; e.state != settled {
			if from < e.seq {
				gone(from, e.seq)
			}
			from = e.seq + 1
			if e.deliveries > 1 {
				delivered(e.seq, e.deliveries)
			}
		}
	}
	if from < x.cursor {
		gone(from, x.cursor)
	}
	return x.removed.clone()
}
