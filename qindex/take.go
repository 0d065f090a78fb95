package qindex

import "github.com/siltmq/siltmq/internal/base/invariant"

// The methods here are a consumer's: they take entries in order, and requeue or settle them.

// Peek returns the entry that Take would, or nil. It is valid until the next call.
func (x *Index) Peek() (*Entry, error) {
	if e := x.firstRequeued(); e != nil {
		return &e.Entry, nil
	}
	return x.firstUnblocked()
}

// Take moves the first ready entry into item, if there is one. The entry stays
// taken until it is settled or requeued.
func (x *Index) Take(item *Item) (bool, error) {
	if e := x.firstRequeued(); e != nil {
		x.outstanding.popRequeued()
		x.readyOutstanding.add(&e.Entry, -1)
		*item = Item{
			Entry:       e.Entry,
			Seq:         e.seq,
			Redelivered: e.deliveries > 0 || x.isSuspect(&e.Entry, e.seq),
			Returns:     e.deliveries,
		}
		e.state = taken
		e.deliveries++
		return true, nil
	}
	e, err := x.firstUnblocked()
	if e == nil {
		return false, err
	}
	if invariant.Enabled {
		x.checkOrder(e)
	}
	item.Entry = *e // field by field, which is quicker than copying a new Item
	item.Seq = x.cursor
	item.Redelivered = x.isSuspect(e, x.cursor)
	item.Returns = 0
	x.passCursor(e, taken, 1)
	return true, nil
}

// isSuspect reports whether a consumer may have seen an entry other than by a delivery that the index counts.
func (x *Index) isSuspect(e *Entry, seq uint64) bool { return seq < x.redeliveredBelow || e.Rewound }

// passCursor moves the cursor past e, the unread entry at it, which becomes outstanding.
func (x *Index) passCursor(e *Entry, state entryState, deliveries uint32) {
	x.countUnread(e, -1)
	x.outstanding.add(e, x.cursor, deliveries, state)
	if state != taken {
		x.countReady(e)
	}
	x.cursor++
}

// countReady counts an outstanding entry that has become requeued or parked.
func (x *Index) countReady(e *Entry) {
	x.readyOutstanding.add(e, 1)
	x.expiry.requeued = Sooner(x.expiry.requeued, e.Expires)
}

// uncountReady undoes that, if e is ready. It precedes the change of state.
func (x *Index) uncountReady(e *outstandingEntry) {
	if e.ready() {
		x.readyOutstanding.add(&e.Entry, -1)
	}
	if e.state == parked {
		x.parked.add(&e.Entry, -1)
	}
}

// Lookup returns a taken entry.
func (x *Index) Lookup(seq uint64) (Entry, bool) {
	if e := x.outstanding.find(seq); e != nil && e.state == taken {
		return e.Entry, true
	}
	e, ok := x.takenAhead[seq]
	return e, ok
}

// Queued reports whether the entry at seq, unless it is a hole, is ready or
// taken. It reads no block, so it serves where the blocks are damaged.
func (x *Index) Queued(seq uint64) bool {
	if seq < x.cursor {
		return x.outstanding.find(seq) != nil
	}
	return seq < x.Next() && !x.removed.Has(seq)
}

// Requeue returns a taken entry to its place. seen says whether a consumer got it.
func (x *Index) Requeue(seq uint64, seen bool) {
	if e, ok := x.leaveAhead(seq); ok {
		x.countUnread(&e, 1)
		x.expiry.note(seq, e.Expires)
		return
	}
	e := x.outstanding.find(seq)
	if e == nil || e.state != taken {
		return
	}
	if !seen {
		e.deliveries--
	}
	e.state = requeued
	x.outstanding.pushRequeued(seq)
	x.countReady(&e.Entry)
}

// Settle forgets a taken entry and gives it back.
func (x *Index) Settle(seq uint64) (Entry, bool) {
	if seq >= x.cursor {
		e, ok := x.leaveAhead(seq)
		if ok {
			x.markRemoved(seq, seq+1)
		}
		return e, ok
	}
	e := x.outstanding.find(seq)
	if e == nil || e.state != taken {
		return Entry{}, false
	}
	entry := e.Entry
	x.outstanding.settle(e)
	x.outstanding.tidy()
	return entry, true
}

// SettleRecord is Settle for a caller that needs only the entry's record. It is
// quicker, since a whole Entry that comes back in registers stalls the CPU when it is stored.
func (x *Index) SettleRecord(seq uint64) (addr uint64, size uint32, volatile, ok bool) {
	if seq >= x.cursor {
		e, ok := x.Settle(seq)
		return e.Addr, e.Size, e.Volatile, ok
	}
	e := x.outstanding.find(seq)
	if e == nil || e.state != taken {
		return 0, 0, false, false
	}
	addr, size, volatile = e.Addr, e.Size, e.Volatile
	x.outstanding.settle(e)
	x.outstanding.tidy()
	return addr, size, volatile, true
}
