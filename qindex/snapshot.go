package qindex

import (
	"errors"
	"math"
	"slices"
	"sort"
	"sync"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/varint"
)

// idleCapacity is the most entries' worth of buffer that an idle index keeps.
const idleCapacity = 16

// keptDiscount is how many kept entries in memory count as one that is unread.
const keptDiscount = 4

var errBadSnapshot = errors.New("the queue index's state cannot be decoded")

// Snapshot is an index at one moment. Only Save and Saved change it.
type Snapshot struct {
	id                       uint64
	cursor, redeliveredBelow uint64
	outstanding              []outstandingEntry
	removed, purged          Set
	expiry                   []byte // encoded, or nil if it is empty
	unreadDurable            Tally

	// past has the kept and the forgotten entries, and encodedPast is nil unless there are any, or forwards.
	past, retained Set
	encodedPast    []byte
	forwards       Forwards
	// withSources is heldWithSources, once. It is nil without forwards.
	withSources func() *Set

	extents []extent
	// runs follow the extents, and have yet to be written as blocks.
	runs []page
	// tail is encoded with the state. Save moves most of it to files.
	tail     []Entry
	tailFrom uint64
	// written is what Save wrote as blocks.
	written []span
}

func (s *Snapshot) next() uint64 { return s.tailFrom + uint64(len(s.tail)) }

// filedTo is where the index's own blocks end.
func (s *Snapshot) filedTo() uint64 {
	if len(s.extents) > 0 {
		return s.extents[0].from
	}
	return s.tailFrom
}

// unfiled counts the entries after those blocks.
func (s *Snapshot) unfiled() uint64 { return s.next() - s.filedTo() }

// isDeep reports whether s has new entries, and more than a block's worth that are in no block.
func (s *Snapshot) isDeep() bool { return len(s.tail) > 0 && s.unfiled() > blockEntries }

func (s *Snapshot) setLayout(l layout) {
	if l.tailFrom > s.tailFrom {
		s.tail = append([]Entry(nil), s.tail[l.tailFrom-s.tailFrom:]...) // which lets the rest go
	}
	s.extents = l.extents
	s.tailFrom = l.tailFrom
	s.written = l.written
}

// Unsaved counts the entries that a checkpoint may move from memory to disk. Those that
// only the past needs count for less, since a queue that keeps up would otherwise need no checkpoint for them.
func (x *Index) Unsaved() int {
	from := max(x.recentFrom, x.lowestNeeded(), x.savedTo)
	n := int(x.Next() - from)
	if x.past != nil && from < x.cursor {
		n -= int(x.cursor-from) / keptDiscount * (keptDiscount - 1)
	}
	for _, run := range x.unsavedRuns {
		n += len(run.entries)
	}
	return n
}

// Snapshot copies the index's state.
func (x *Index) Snapshot() *Snapshot {
	x.skipVanished()
	x.tidyPast()
	x.trimRecent(x.lowestNeeded(), 0)
	x.extents = trimExtents(x.extents, x.lowestNeeded())
	x.trimExpiry()
	if invariant.Enabled {
		x.check()
	}
	s := &Snapshot{
		id:               x.id,
		cursor:           x.cursor,
		redeliveredBelow: x.redeliveredBelow,
		removed:          x.removed.clone(),
		purged:           x.purged.clone(),
		unreadDurable: Tally{
			Count: x.unread.Count - x.unreadVolatile.Count,
			Bytes: x.unread.Bytes - x.unreadVolatile.Bytes,
		},
		outstanding: make([]outstandingEntry, 0, x.outstanding.live),
		extents:     x.extents,
		runs:        slices.Clone(x.unsavedRuns),
		tail:        append([]Entry(nil), x.recent...),
		tailFrom:    x.recentFrom,
	}
	for _, e := range x.outstanding.entries {
		if e.state != settled {
			s.outstanding = append(s.outstanding, e)
		}
	}
	expiry := x.expiry.clone()
	x.noteUpcoming(&expiry)
	for seq, e := range x.takenAhead { // these count as unread
		expiry.note(seq, e.Expires)
		if !e.Volatile {
			s.unreadDurable.add(&e, 1)
		}
	}
	if len(expiry.files) > 0 {
		s.expiry = expiry.append(nil)
	}
	x.snapshotPast(s)
	return s
}

func (x *Index) snapshotPast(s *Snapshot) {
	if x.past == nil && len(x.forwards) == 0 {
		return
	}
	s.encodedPast = x.appendPast(nil)
	if x.past != nil {
		s.past = x.past.held.clone()
		s.retained = x.retained()
	}
	if len(x.forwards) > 0 {
		s.forwards = x.Forwards()
		s.withSources = sync.OnceValue(s.heldWithSources)
	}
}

// Inline returns s for use without Save, with all its newest entries in its
// state. It is for a disk too full to take them. It returns nil if they are not
// in one piece.
func (s *Snapshot) Inline() *Snapshot {
	if len(s.runs) > 0 {
		return nil
	}
	return s
}

// Saved tells the index that s is published, so that what s has in files can leave memory.
func (x *Index) Saved(s *Snapshot) {
	x.epoch.Add(1)
	x.extents = s.extents
	x.savedTo = s.next()
	x.trimRecent(s.tailFrom, 0)
	x.unsavedRuns = slices.Delete(x.unsavedRuns, 0, len(s.runs))
	s.runs = nil
	// A run that began after the snapshot may start with entries that were saved.
	if len(x.unsavedRuns) > 0 && x.unsavedRuns[0].from < s.tailFrom {
		run := &x.unsavedRuns[0]
		*run = page{from: s.tailFrom, entries: run.entries[s.tailFrom-run.from:]}
	}
	if len(s.extents) > 0 { // it is one of many, whose spare room would add up
		x.shrinkRecent()
	}
}

func (x *Index) shrinkRecent() {
	if len(x.recent) == 0 {
		x.recent = nil
	} else if cap(x.recent) > len(x.recent)+idleCapacity {
		x.recent = slices.Clone(x.recent)
	}
}

// Shrink frees the buffers of an index that has gone idle.
func (x *Index) Shrink() {
	x.cursorPage = page{}
	x.sidePage = page{}
	if x.past != nil {
		x.past.page = page{}
	}
	x.noteUpcoming(&x.expiry)
	x.expiry.upcoming = nil
	x.trimExpiry()
	x.expiry.spare = nil
	if len(x.takenAhead) == 0 {
		x.takenAhead = nil
	}
	x.trimRecent(x.lowestNeeded(), 0)
	x.shrinkRecent()
	if cap(x.outstanding.entries) > len(x.outstanding.entries)+idleCapacity {
		x.outstanding.entries = slices.Clone(x.outstanding.entries)
		x.outstanding.requeued = slices.Clone(x.outstanding.requeued)
	}
}

// Holds reports whether the entry at seq had yet to be given back.
func (s *Snapshot) Holds(seq uint64) bool {
	if s.past.Has(seq) || s.withSources != nil && s.withSources().Has(seq) {
		return true
	}
	if seq >= s.cursor {
		return !s.removed.Has(seq)
	}
	i := sort.Search(len(s.outstanding), func(i int) bool { return s.outstanding[i].seq >= seq })
	if i < len(s.outstanding) && s.outstanding[i].seq == seq {
		return true
	}
	return s.purged.Has(seq)
}

// Append encodes what Restore needs beside the blocks.
func (s *Snapshot) Append(dst []byte) []byte {
	const usualPrefix = 5 // of an outstanding entry
	dst = slices.Grow(dst, len(s.tail)*entrySize+len(s.outstanding)*(usualPrefix+entrySize))
	dst = varint.Append(dst, s.cursor, s.redeliveredBelow, uint64(s.unreadDurable.Count), uint64(s.unreadDurable.Bytes), s.tailFrom)
	dst = varint.Append(dst, uint64(len(s.tail)*entrySize))
	for i := range s.tail {
		dst = appendEntry(dst, &s.tail[i])
	}
	dst = varint.Append(dst, uint64(len(s.outstanding)))
	for i := range s.outstanding {
		e := &s.outstanding[i]
		dst = varint.Append(dst, s.cursor-e.seq, uint64(e.deliveries), entrySize)
		dst = appendEntry(dst, &e.Entry)
	}
	dst = s.removed.Append(dst)
	dst = s.purged.Append(dst)
	if s.expiry == nil {
		dst = new(expiryIndex).append(dst)
	}
	dst = append(dst, s.expiry...)
	if len(s.extents) > 0 || s.encodedPast != nil {
		dst = appendExtents(dst, s.extents)
	}
	return append(dst, s.encodedPast...)
}

// Restore rebuilds an index from what Snapshot.Append encoded. What was taken
// is requeued. The log's tail is then replayed with Append, Remove and Purge,
// none of it volatile, and Recovered ends the restart.
func Restore(dir *Directory, id uint64, state []byte) (*Index, error) {
	r := varint.NewReader(state)
	x := &Index{dir: dir, id: id, vanishedBelow: math.MaxUint64}
	x.cursor = r.Uint()
	x.redeliveredBelow = r.Uint()
	x.unread.Count = r.Int()
	x.unread.Bytes = r.Int()
	x.recentFrom = r.Uint()
	for b := r.Bytes(); len(b) >= entrySize; b = b[entrySize:] {
		x.recent = append(x.recent, decodeEntry(b))
	}
	for range r.Count(3 + entrySize) {
		seq := x.cursor - r.Uint()
		deliveries := uint32(r.Uint())
		b := r.Bytes()
		if len(b) != entrySize {
			return nil, errBadSnapshot
		}
		if e := decodeEntry(b); !e.Volatile {
			x.outstanding.add(&e, seq, deliveries, requeued)
			x.countReady(&e)
		}
	}
	var removedFits, purgedFits bool
	x.removed, removedFits = readSet(&r, x.cursor, x.Next())
	x.purged, purgedFits = readSet(&r, 0, x.cursor)
	x.expiry.read(&r)
	extentsFit := true
	if len(r.Rest()) > 0 {
		x.extents, extentsFit = readExtents(&r, x.recentFrom)
	}
	pastFits := len(r.Rest()) == 0 || x.readPast(&r)
	endFits := max(x.recentFrom, x.cursor) <= x.Next() && x.Next() < noSeq
	if r.Failed() || !endFits || !extentsFit || !removedFits || !purgedFits || !pastFits {
		return nil, errBadSnapshot
	}
	for _, e := range x.extents {
		dir.shared.place(placedExtent{id: id, extent: e})
	}
	dir.setForwards(id, x.forwards)
	x.savedTo = x.Next()
	x.skipVanished()
	return x, nil
}

// skipVanished moves the cursor to the end if only vanished entries are left.
// Nobody takes from an empty queue, so they would keep their files.
func (x *Index) skipVanished() {
	if x.unread.Count == 0 && len(x.takenAhead) == 0 {
		x.cursor = x.Next()
		x.removed = Set{}
	}
}

// Recovered ends a restart. After a crash any entry may have been delivered,
// since deliveries are not logged, so all are marked as redelivered.
func (x *Index) Recovered(crashed bool) {
	x.vanishedBelow = x.Next()
	if crashed {
		x.redeliveredBelow = x.Next()
	}
}
