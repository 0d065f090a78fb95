package qindex

// The barrier is a sequence number. A gated entry at or beyond it cannot be
// taken in order: Take parks it, and goes on to the entries behind it. The
// barrier is zero in a new or restored index, so every gated entry waits.

// maxParked is how many entries the cursor parks, which keeps them in memory.
// The next gated one blocks all behind it.
const maxParked = 1 << 16

func (x *Index) behindBarrier(e *Entry, seq uint64) bool { return e.Gated && seq >= x.barrier }

// firstRequeued returns the oldest requeued entry that may be taken, and parks those in its way.
func (x *Index) firstRequeued() *outstandingEntry {
	for {
		e := x.outstanding.oldestRequeued()
		if e == nil || !x.behindBarrier(&e.Entry, e.seq) {
			return e
		}
		e.state = parked
		x.parked.add(&e.Entry, 1)
	}
}

// firstUnblocked is firstUnread, but parks the entries that the barrier holds back.
func (x *Index) firstUnblocked() (*Entry, error) {
	for {
		e, err := x.firstUnread()
		if e == nil || !x.behindBarrier(e, x.cursor) {
			return e, err
		}
		if x.parked.Count >= maxParked {
			return nil, nil
		}
		x.parked.add(e, 1)
		x.passCursor(e, parked, 0)
	}
}

// OpenGate moves the barrier to seq, so that the gated entries before seq can be
// taken. A Snapshot does not keep the barrier.
func (x *Index) OpenGate(seq uint64) {
	x.barrier = seq
	for i := 0; i < len(x.outstanding.entries) && x.parked.Count > 0; i++ {
		if e := &x.outstanding.entries[i]; e.state == parked && e.seq < seq {
			e.state = requeued
			x.outstanding.pushRequeued(e.seq)
			x.parked.add(&e.Entry, -1)
		}
	}
}

// Parked counts the entries that were passed over because of the barrier.
func (x *Index) Parked() Tally { return x.parked }

// Before counts the ready and taken entries before seq. It may count holes
// too, but is zero as soon as there are no such entries.
func (x *Index) Before(seq uint64) (count int64, err error) {
	e, err := x.firstUnreadBefore(seq) // first, since it may add to the outstanding entries
	for _, e := range x.outstanding.entries[:x.outstanding.search(seq)] {
		if e.state != settled {
			count++
		}
	}
	if e != nil {
		count += min(int64(seq-x.cursor), x.unread.Count)
	}
	return count, err
}
