package qindex

// The methods here give entries back without their being taken first.

func (x *Index) releaseOutstanding(e *outstandingEntry, release func(*Entry)) {
	x.uncountReady(e)
	if e.state != settled {
		x.outstanding.settle(e)
		x.giveBack(e.seq, &e.Entry, release)
	}
}

// Remove gives back the entries from from up to to, whatever their state.
func (x *Index) Remove(from, to uint64, release func(*Entry)) error {
	for i := x.outstanding.search(from); i < len(x.outstanding.entries) && x.outstanding.entries[i].seq < to; i++ {
		x.releaseOutstanding(&x.outstanding.entries[i], release)
	}
	x.outstanding.tidy()
	from = max(from, x.cursor)
	to = min(to, x.Next())
	if from >= to {
		return nil
	}
	p := &x.cursorPage
	if from > x.cursor {
		p = &x.sidePage
	}
	for first, end := range x.removed.gaps(from, to) {
		for seq := first; seq < end; seq++ {
			if x.releaseAhead(seq, release) {
				continue
			}
			e, err := x.at(seq, p)
			if err != nil {
				x.markRemoved(from, seq)
				return err
			}
			if e != nil {
				x.countUnread(e, -1)
				x.giveBack(seq, e, release)
			}
		}
	}
	x.markRemoved(from, to)
	return nil
}

// PurgeWaiting gives back the requeued entries. The parked ones stay.
func (x *Index) PurgeWaiting(release func(seq uint64, e *Entry)) {
	for e := x.outstanding.oldestRequeued(); e != nil; e = x.outstanding.oldestRequeued() {
		x.releaseOutstanding(e, func(entry *Entry) { release(e.seq, entry) })
	}
	x.outstanding.tidy()
}

// Purge discards the unread entries from from on, at once, and leaves them for
// Sweep. from is the cursor, unless a purge is being replayed: the entries
// before it were then with consumers, and count as requeued.
func (x *Index) Purge(from uint64) error {
	if err := x.Advance(from); err != nil {
		return err
	}
	for from, to := range x.removed.gaps(x.cursor, x.Next()) {
		x.purged.Add(from, to)
	}
	x.passAll()
	return nil
}

// passAll moves the cursor to the end, once the caller has seen to the entries that this passes.
func (x *Index) passAll() {
	x.cursor = x.Next()
	x.removed = Set{}
	x.takenAhead = nil
	x.aheadBytes = 0
	x.expiry = expiryIndex{requeued: x.expiry.requeued}
	x.unread = Tally{}
	x.unreadVolatile = Tally{}
}

// Drop empties the index: it gives back the outstanding entries, purges the rest and forgets the past.
func (x *Index) Drop(release func(*Entry)) {
	for i := range x.outstanding.entries {
		x.releaseOutstanding(&x.outstanding.entries[i], release)
	}
	x.outstanding = outstandingSet{}
	x.dropped.Store(true)
	x.epoch.Add(1)
	_ = x.Purge(0) // from before the cursor, it reads nothing
	x.expectsKeeping = false
	if x.past != nil {
		x.Forget(new(x.past.held.clone()))
	}
	x.tidyPast()
}

// Sweeping reports whether purged or forgotten entries have yet to be given back.
func (x *Index) Sweeping() bool {
	return !x.purged.empty() || x.past != nil && !x.past.forgotten.empty()
}

// Sweep gives back up to limit purged entries, and as many forgotten ones.
func (x *Index) Sweep(limit int, release func(*Entry)) error {
	err := x.sweepPurged(limit, release)
	if err == nil && x.past != nil {
		err = x.sweepForgotten(limit, release)
	}
	if x.dropped.Load() && !x.Sweeping() { // its files may now go with no further call of Saved
		x.tidyPast()
		x.epoch.Add(1)
	}
	return err
}

func (x *Index) sweepPurged(limit int, release func(*Entry)) error {
	var swept uint64
	defer func() { x.purged.dropBelow(swept) }()
	for from, to := range x.purged.runs(0, noSeq) {
		for swept = from; swept < to; swept++ {
			limit--
			if limit < 0 {
				return nil
			}
			e, err := x.at(swept, &x.sidePage)
			if err != nil {
				return err
			}
			if e != nil {
				release(e)
			}
		}
	}
	return nil
}
