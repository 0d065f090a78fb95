package qindex

import (
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// Index is one queue's entries.
type Index struct {
	dir *Directory
	id  uint64

	// cursor is where Take looks for the next unread entry. It never falls.
	cursor uint64
	// outstanding has the entries before the cursor that are taken, requeued or parked.
	outstanding outstandingSet
	// purged lies before the cursor too: entries that Sweep has yet to give back.
	purged Set
	// takenAhead has the entries from the cursor on that were taken out of order.
	takenAhead map[uint64]Entry
	// removed lies beyond the cursor: entries that were given back before it came to them.
	removed Set
	expiry  expiryIndex

	// recent holds the entries from recentFrom on. Earlier ones are on
	// disk, but for the runs that SkipTo has left for the next checkpoint.
	recent      []Entry
	recentFrom  uint64
	unsavedRuns []page
	// extents end at recentFrom, unless they are all dead. Snapshots share them.
	extents []extent
	// savedTo is what Next was at the last published snapshot.
	savedTo uint64
	// cursorPage serves the cursor, and sidePage all other reads.
	cursorPage, sidePage page
	// deferring is set by DeferReads.
	deferring bool
	// hasHoles says that healing may have left out an entry.
	hasHoles bool
	// epoch rises whenever space may be freed, and dropped says that the id
	// may be used again. Reads that hold no lock go by these.
	epoch   atomic.Uint64
	dropped atomic.Bool

	// unread counts the entries in that state, and unreadVolatile the volatile ones among them.
	unread, unreadVolatile Tally
	// readyOutstanding counts the requeued and the parked entries, and parked only the latter.
	readyOutstanding, parked Tally

	// barrier holds back the gated entries from that number on.
	barrier uint64
	// Below vanishedBelow, volatile entries are from before a restart, and count as holes.
	vanishedBelow uint64
	// Below redeliveredBelow, entries may have been delivered before a crash or by another leader.
	redeliveredBelow uint64
}

// New returns an empty index whose blocks go in dir under id.
func New(dir *Directory, id uint64) *Index { return &Index{dir: dir, id: id} }

// Next returns the sequence number that Append will give.
func (x *Index) Next() uint64 { return x.recentFrom + uint64(len(x.recent)) }

// Cursor returns the sequence number from which entries were taken only out of order, if at all.
func (x *Index) Cursor() uint64 { return x.cursor }

// Ready counts the entries that Take would return, were there no barrier.
func (x *Index) Ready() Tally {
	return Tally{Count: x.unread.Count + x.readyOutstanding.Count, Bytes: x.unread.Bytes + x.readyOutstanding.Bytes}
}

// Taken counts the entries that were taken and neither settled nor requeued.
func (x *Index) Taken() int64 {
	return int64(x.outstanding.live+len(x.takenAhead)) - x.readyOutstanding.Count
}

// Append adds an entry at the tail.
func (x *Index) Append(e Entry) {
	if invariant.Enabled {
		x.checkAppend(&e)
	}
	if len(x.recent) == cap(x.recent) {
		x.trimRecent(x.lowestNeeded(), len(x.recent)/2)
	}
	x.recent = append(x.recent, e)
	x.countUnread(&e, 1)
	if e.Addr == 0 {
		x.markRemoved(x.Next()-1, x.Next())
	} else if e.Expires != 0 {
		x.noteExpiry(x.Next()-1, e.Expires)
	}
}

func (x *Index) countUnread(e *Entry, sign int64) {
	if e.Addr == 0 {
		return
	}
	x.unread.add(e, sign)
	if e.Volatile {
		x.unreadVolatile.add(e, sign)
	}
	if x.unread.Count == 0 {
		x.unread.Bytes = 0 // the size of a lost entry was a guess
	}
}

// lowestNeeded is the first sequence number that may still be looked up.
func (x *Index) lowestNeeded() uint64 {
	if !x.purged.empty() {
		return x.purged.nextIn(0)
	}
	return x.cursor
}

// trimRecent forgets the entries before seq, if they are more than atLeast.
func (x *Index) trimRecent(seq uint64, atLeast int) {
	if seq > x.recentFrom+uint64(atLeast) {
		x.recent = x.recent[:copy(x.recent, x.recent[seq-x.recentFrom:])]
		x.recentFrom = seq
	}
}

// at returns the entry at seq, or nil for a hole, reading through p if it is on disk.
func (x *Index) at(seq uint64, p *page) (*Entry, error) {
	var e *Entry
	if seq >= x.recentFrom {
		e = &x.recent[seq-x.recentFrom]
	} else {
		for i := range x.unsavedRuns {
			if run := &x.unsavedRuns[i]; run.has(seq) {
				p = run
			}
		}
		if !p.has(seq) && x.cursorPage.has(seq) {
			p = &x.cursorPage
		} else if !p.has(seq) && x.sidePage.has(seq) { // the cursor has come to it
			x.cursorPage, x.sidePage = x.sidePage, x.cursorPage
			p = &x.cursorPage
		}
		for !p.has(seq) {
			if err := x.fetch(seq, p); err != nil {
				return nil, err
			}
		}
		e = &p.entries[seq-p.from]
	}
	if e.Addr == 0 || e.Volatile && seq < x.vanishedBelow {
		return nil, nil
	}
	return e, nil
}

// firstUnread moves the cursor to the first unread entry and returns it, if any.
func (x *Index) firstUnread() (*Entry, error) {
	passedHole := false
	for next := x.Next(); x.cursor < next; x.cursor++ {
		x.skipRemoved()
		if x.cursor == next {
			break
		}
		if len(x.takenAhead) > 0 && x.passTakenAhead() {
			continue
		}
		e, err := x.at(x.cursor, &x.cursorPage)
		if e == nil && err == nil {
			passedHole = true
			continue
		}
		if passedHole && x.hasHoles {
			x.countLost()
		}
		return e, err
	}
	if x.unread.Count > 0 {
		x.countLost()
	}
	return nil, nil
}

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
			Redelivered: e.deliveries > 0 || e.seq < x.redeliveredBelow,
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
	item.Redelivered = x.cursor < x.redeliveredBelow
	item.Returns = 0
	x.passCursor(e, taken, 1)
	return true, nil
}

// passCursor moves the cursor past e, the unread entry at it, which becomes outstanding.
func (x *Index) passCursor(e *Entry, state entryState, deliveries uint32) {
	x.countUnread(e, -1)
	x.outstanding.add(outstandingEntry{Entry: *e, seq: x.cursor, deliveries: deliveries, state: state})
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
	if e, ok := x.leaveAhead(seq); ok {
		x.markRemoved(seq, seq+1)
		return e, true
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

func (x *Index) releaseOutstanding(e *outstandingEntry, release func(*Entry)) {
	x.uncountReady(e)
	if e.state != settled {
		x.outstanding.settle(e)
		release(&e.Entry)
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
				release(e)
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
	x.cursor = x.Next()
	x.removed = Set{}
	x.takenAhead = nil
	x.expiry = expiryIndex{requeued: x.expiry.requeued}
	x.unread = Tally{}
	x.unreadVolatile = Tally{}
	return nil
}

// firstUnreadBefore is firstUnread, but returns no entry from seq on.
func (x *Index) firstUnreadBefore(seq uint64) (*Entry, error) {
	if x.cursor >= seq {
		return nil, nil
	}
	e, err := x.firstUnread()
	if x.cursor >= seq {
		e = nil
	}
	return e, err
}

// Drop empties the index: it gives back the outstanding entries and purges the rest.
func (x *Index) Drop(release func(*Entry)) {
	for i := range x.outstanding.entries {
		x.releaseOutstanding(&x.outstanding.entries[i], release)
	}
	x.outstanding = outstandingSet{}
	x.dropped.Store(true)
	x.epoch.Add(1)
	_ = x.Purge(0) // from before the cursor, it reads nothing
}

// Sweeping reports whether purged entries have yet to be given back.
func (x *Index) Sweeping() bool { return !x.purged.empty() }

// Sweep gives back up to limit purged entries.
func (x *Index) Sweep(limit int, release func(*Entry)) error {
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
	if x.dropped.Load() { // its files may now go with no further call of Saved
		x.epoch.Add(1)
	}
	return nil
}
