package qindex

import (
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/siltmq/siltmq/internal/varint"
)

// idleCapacity is the most entries' worth of buffer that an idle index keeps.
const idleCapacity = 16

var errBadSnapshot = errors.New("the queue index's state cannot be decoded")

// Snapshot is an index at one moment.
type Snapshot struct {
	id                   uint64
	cursor, suspectBelow uint64
	held                 []heldEntry
	removed, purged      Set
	agenda               agenda
	unreadDurable        Tally
	lowest               uint64

	// unsaved has yet to be written as blocks. The tail, which follows it, is
	// encoded with the state.
	unsaved, tail         []Entry
	unsavedFrom, tailFrom uint64
	// runs come before unsaved, and have yet to be written too.
	runs []page
	// writesDead says that some of that is in a file that nothing needs.
	writesDead bool
}

// Unsaved counts the entries that a checkpoint would move from memory to disk.
func (x *Index) Unsaved() int {
	n := x.unsavedRecent()
	for _, run := range x.unsavedRuns {
		n += len(run.entries)
	}
	return n
}

func (x *Index) unsavedRecent() int {
	next := x.Next()
	from := max(x.recentFrom, x.lowestNeeded())
	if next-from <= blockEntries { // a short queue needs no file
		return 0
	}
	return int(next - next%blockEntries - from)
}

// Snapshot copies the index's state.
func (x *Index) Snapshot() *Snapshot {
	x.skipVanished()
	x.trimRecent(x.lowestNeeded(), 0)
	x.trimAgenda()
	s := &Snapshot{
		id: x.id, cursor: x.cursor, suspectBelow: x.suspectBelow, lowest: x.lowestNeeded(),
		removed: x.removed.clone(), purged: x.purged.clone(), agenda: x.agenda.clone(), runs: slices.Clone(x.unsavedRuns),
		unreadDurable: Tally{x.unread.Count - x.unreadVolatile.Count, x.unread.Bytes - x.unreadVolatile.Bytes},
		held:          make([]heldEntry, 0, x.held.live),
	}
	for _, e := range x.held.entries {
		if e.state != settled {
			s.held = append(s.held, e)
		}
	}
	for seq, e := range x.ahead {
		if s.agenda.note(seq, e.Expires); !e.Volatile {
			s.unreadDurable.add(&e, 1)
		}
	}
	n := x.unsavedRecent()
	s.unsaved, s.unsavedFrom = slices.Clone(x.recent[:n]), x.recentFrom
	s.tail, s.tailFrom = slices.Clone(x.recent[n:]), x.recentFrom+uint64(n)
	s.writesDead = len(s.runs) > 0
	for seq := s.unsavedFrom; seq < s.tailFrom; seq += fileEntries - seq%fileEntries {
		s.writesDead = s.writesDead || !s.needsFile(seq/fileEntries)
	}
	return s
}

// Inline returns a snapshot like s that needs no new blocks, because its state
// carries their entries. It is for a disk too full to take them. It returns nil
// if they are not in one piece.
func (s *Snapshot) Inline() *Snapshot {
	if len(s.runs) > 0 {
		return nil
	}
	if len(s.unsaved) == 0 {
		return s
	}
	inline := *s
	inline.unsaved, inline.tail, inline.tailFrom = nil, slices.Concat(s.unsaved, s.tail), s.unsavedFrom
	return &inline
}

// Saved tells the index that s is published, so that its blocks can leave memory.
func (x *Index) Saved(s *Snapshot) {
	x.trimRecent(s.tailFrom, 0)
	x.unsavedRuns = slices.DeleteFunc(x.unsavedRuns, func(run page) bool { return run.from < s.unsavedFrom && len(s.runs) > 0 })
	s.unsaved, s.runs = nil, nil
}

// Shrink frees the buffers of an index that has gone idle.
func (x *Index) Shrink() {
	x.page, x.side = page{}, page{}
	x.trimAgenda()
	if x.agenda.spare = nil; len(x.ahead) == 0 {
		x.ahead = nil
	}
	x.trimRecent(x.lowestNeeded(), 0)
	if cap(x.recent) > len(x.recent)+idleCapacity {
		x.recent = slices.Clone(x.recent)
	}
	if cap(x.held.entries) > len(x.held.entries)+idleCapacity {
		x.held.entries, x.held.waiting = slices.Clone(x.held.entries), slices.Clone(x.held.waiting)
	}
}

// Holds reports whether the entry at seq had yet to be given back.
func (s *Snapshot) Holds(seq uint64) bool {
	if seq >= s.cursor {
		return !s.removed.Has(seq)
	}
	i := sort.Search(len(s.held), func(i int) bool { return s.held[i].seq >= seq })
	return i < len(s.held) && s.held[i].seq == seq || s.purged.Has(seq)
}

func (s *Snapshot) needsFile(file uint64) bool {
	from, to := file*fileEntries, min((file+1)*fileEntries, s.tailFrom)
	return from < to && (s.purged.nextIn(from) < to || s.removed.nextOut(max(from, s.cursor)) < to)
}

// Append encodes what Restore needs beside the blocks.
func (s *Snapshot) Append(dst []byte) []byte {
	dst = varint.Append(dst, s.cursor, s.suspectBelow, uint64(s.unreadDurable.Count), uint64(s.unreadDurable.Bytes), s.tailFrom)
	dst = varint.Append(dst, uint64(len(s.tail)*entrySize))
	for i := range s.tail {
		dst = appendEntry(dst, &s.tail[i])
	}
	dst = varint.Append(dst, uint64(len(s.held)))
	for i := range s.held {
		e := &s.held[i]
		dst = appendEntry(varint.Append(dst, s.cursor-e.seq, uint64(e.deliveries), entrySize), &e.Entry)
	}
	return s.agenda.append(s.purged.Append(s.removed.Append(dst)))
}

// Restore rebuilds an index from what Snapshot.Append encoded. What was taken
// is requeued. The log's tail is then replayed with Append, Remove and Purge,
// none of it volatile, and Recovered ends the restart.
func Restore(dir *Directory, id uint64, state []byte) (*Index, error) {
	r := varint.NewReader(state)
	x := &Index{dir: dir, id: id, staleBelow: math.MaxUint64}
	x.cursor, x.suspectBelow, x.unread, x.recentFrom = r.Uint(), r.Uint(), Tally{r.Int(), r.Int()}, r.Uint()
	for b := r.Bytes(); len(b) >= entrySize; b = b[entrySize:] {
		x.recent = append(x.recent, decodeEntry(b))
	}
	for range r.Count(3 + entrySize) {
		seq, deliveries, b := x.cursor-r.Uint(), uint32(r.Uint()), r.Bytes()
		if len(b) != entrySize {
			return nil, errBadSnapshot
		}
		if e := decodeEntry(b); !e.Volatile {
			x.held.add(heldEntry{e, seq, deliveries, requeued})
			x.beginWait(&e)
		}
	}
	var removedFits, purgedFits bool
	x.removed, removedFits = readSet(&r, x.cursor, x.Next())
	x.purged, purgedFits = readSet(&r, 0, x.cursor)
	if x.agenda.read(&r); r.Failed() || x.Next() < x.recentFrom || x.Next() >= noSeq || x.cursor > x.Next() || !removedFits || !purgedFits {
		return nil, errBadSnapshot
	}
	x.skipVanished()
	return x, nil
}

// skipVanished moves the cursor to the end if only vanished entries are left.
// Nobody takes from an empty queue, so they would keep their files.
func (x *Index) skipVanished() {
	if x.unread.Count == 0 && len(x.ahead) == 0 {
		x.cursor, x.removed = x.Next(), Set{}
	}
}

// Recovered ends a restart. After a crash any entry may have been delivered,
// since deliveries are not logged, so all are marked as redelivered.
func (x *Index) Recovered(crashed bool) {
	x.staleBelow = x.Next()
	if crashed {
		x.suspectBelow = x.Next()
	}
}
