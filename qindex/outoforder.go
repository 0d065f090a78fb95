package qindex

// An unread entry that is taken out of order, as when it expires or is moved,
// waits in Index.takenAhead. It becomes outstanding if the cursor reaches it,
// and until then a Snapshot has it as unread.

// TakeAt takes the entry at seq, if it is ready. Unlike others that are taken,
// an unread one goes with a Purge, and forgets the delivery if it is requeued.
func (x *Index) TakeAt(seq uint64) (bool, error) {
	if seq < x.cursor {
		e := x.outstanding.find(seq)
		if e == nil || !e.ready() {
			return false, nil
		}
		x.retake(e)
		return true, nil
	}
	if _, isTaken := x.takenAhead[seq]; isTaken || !x.Queued(seq) {
		return false, nil
	}
	e, err := x.at(seq, &x.sidePage)
	if e != nil {
		x.takeAhead(e, seq) // even at the cursor, so that it takes no memory if it comes back
	}
	return e != nil, err
}

// TakeItem is TakeAt for a ready entry that Each has just visited, and reads nothing.
func (x *Index) TakeItem(item *Item) {
	if item.Seq < x.cursor {
		x.retake(x.outstanding.find(item.Seq))
	} else {
		x.takeAhead(&item.Entry, item.Seq)
	}
}

// retake takes an outstanding entry that is ready.
func (x *Index) retake(e *outstandingEntry) {
	x.uncountReady(e)
	e.state = taken
	e.deliveries++
}

func (x *Index) takeUnread(e *Entry, seq uint64) {
	x.skipRemoved()
	if seq == x.cursor {
		x.passCursor(e, taken, 1)
	} else {
		x.takeAhead(e, seq)
	}
}

func (x *Index) takeAhead(e *Entry, seq uint64) {
	if x.takenAhead == nil {
		x.takenAhead = map[uint64]Entry{}
	}
	x.takenAhead[seq] = *e
	x.aheadBytes += int64(e.BodySize)
	x.countUnread(e, -1)
}

// leaveAhead forgets an entry that was taken ahead, if seq is one.
func (x *Index) leaveAhead(seq uint64) (e Entry, ok bool) {
	if len(x.takenAhead) > 0 {
		e, ok = x.takenAhead[seq]
		delete(x.takenAhead, seq)
		x.aheadBytes -= int64(e.BodySize)
	}
	return e, ok
}

// passTakenAhead makes the entry at the cursor outstanding, if it was taken ahead.
// The caller then moves the cursor.
func (x *Index) passTakenAhead() bool {
	e, ok := x.leaveAhead(x.cursor)
	if ok {
		x.outstanding.add(&e, x.cursor, 1, taken)
	}
	return ok
}

// releaseAhead gives back an entry that was taken ahead, if seq is one.
func (x *Index) releaseAhead(seq uint64, release func(*Entry)) bool {
	if len(x.takenAhead) == 0 {
		return false
	}
	e, wasTaken := x.leaveAhead(seq)
	if wasTaken {
		x.giveBack(seq, &e, release)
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

// skipRemoved moves the cursor past the removed entries that it stands at.
func (x *Index) skipRemoved() {
	if !x.removed.empty() && x.removed.Has(x.cursor) {
		x.cursor = x.removed.nextOut(x.cursor)
		x.removed.dropBelow(x.cursor)
	}
}
