package qindex

// An unread entry that is taken out of turn waits in Index.ahead. It joins the
// held ones if the cursor reaches it, and a Snapshot has it as unread.

// TakeAt takes the entry at seq, if it is ready. Unlike others that are taken,
// an unread one goes with a Purge, and forgets the delivery if it is requeued.
func (x *Index) TakeAt(seq uint64) (bool, error) {
	if seq < x.cursor {
		e := x.held.find(seq)
		if e == nil || !e.ready() {
			return false, nil
		}
		x.retake(e)
		return true, nil
	}
	if _, isTaken := x.ahead[seq]; isTaken || !x.Queued(seq) {
		return false, nil
	}
	e, err := x.at(seq, &x.side)
	if e != nil {
		x.takeAhead(e, seq) // even at the cursor, so that it takes no memory if it comes back
	}
	return e != nil, err
}

// TakeItem is TakeAt for a ready entry that Each has just visited, and reads nothing.
func (x *Index) TakeItem(item *Item) {
	if item.Seq < x.cursor {
		x.retake(x.held.find(item.Seq))
	} else {
		x.takeAhead(&item.Entry, item.Seq)
	}
}

func (x *Index) retake(e *heldEntry) {
	x.endWait(e)
	e.state = taken
	e.deliveries++
}

func (x *Index) takeUnread(e *Entry, seq uint64) {
	x.skipRemoved()
	if seq == x.cursor {
		x.hold(e, taken, 1)
	} else {
		x.takeAhead(e, seq)
	}
}

func (x *Index) takeAhead(e *Entry, seq uint64) {
	if x.ahead == nil {
		x.ahead = map[uint64]Entry{}
	}
	x.ahead[seq] = *e
	x.countUnread(e, -1)
}

// leaveAhead forgets an entry that was taken out of turn, if seq is one.
func (x *Index) leaveAhead(seq uint64) (e Entry, ok bool) {
	if len(x.ahead) > 0 {
		e, ok = x.ahead[seq]
		delete(x.ahead, seq)
	}
	return e, ok
}

// holdIfAhead moves the entry at the cursor into the held set, if it was taken out of turn.
func (x *Index) holdIfAhead() bool {
	e, ok := x.leaveAhead(x.cursor)
	if ok {
		x.held.add(heldEntry{Entry: e, seq: x.cursor, deliveries: 1, state: taken})
	}
	return ok
}

// releaseAhead gives back an entry that was taken out of turn, if seq is one.
func (x *Index) releaseAhead(seq uint64, release func(*Entry)) bool {
	if len(x.ahead) == 0 {
		return false
	}
	e, wasTaken := x.leaveAhead(seq)
	if wasTaken {
		release(&e)
	}
	return wasTaken
}

// markRemoved notes that the unread entries from from up to to are gone.
func (x *Index) markRemoved(from, to uint64) {
	if from >= to {
		return
	}
	if from > x.cursor {
		x.removed.Add(from, to)
	} else {
		x.cursor = to
		if !x.removed.empty() {
			x.removed.dropBelow(to)
		}
	}
	x.skipRemoved()
}

func (x *Index) skipRemoved() {
	if !x.removed.empty() && x.removed.Has(x.cursor) {
		x.cursor = x.removed.nextOut(x.cursor)
		x.removed.dropBelow(x.cursor)
	}
}
