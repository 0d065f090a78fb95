package qindex

import (
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// The states of an entry
//
// # Goal
//
// A queue may be far deeper than memory, and yet any of its messages can be
// delivered, requeued, expired or removed. So an entry's state is not stored with
// it. Entries are numbered as they are appended, and never change. A cursor moves
// through them, and only the exceptions to a simple rule take memory: an entry
// before the cursor is gone, and one from the cursor on is unread.
//
//	state        side of the cursor   kept in       counts as
//	unread       from it on           (the rule)    Ready
//	taken ahead  from it on           takenAhead    Taken
//	removed      beyond it            removed       gone
//	taken        before it            outstanding   Taken
//	requeued     before it            outstanding   Ready
//	parked       before it            outstanding   Ready, and Parked
//	purged       before it            purged        neither, but not yet gone
//	settled      before it            (the rule)    gone
//
// To give an entry back is to hand it to the owner for the last time, which then
// releases its record in the log. An entry is gone once it has been given back.
//
// # Transitions
//
//	                  Append
//	                    |
//	                    v            TakeAt
//	+-------------------------+ -------------> +-------------+  Settle  +---------+
//	|         unread          |                | taken ahead | -------> | removed |
//	+-------------------------+ <------------- +-------------+          +---------+
//	   |        |           |       Requeue           |                      |
//	   | Take   | Advance   | Take                    | the cursor           | the cursor
//	   | passes |           |                         | reaches it           | passes it
//	   | it     |           +-------------------+     |                      |
//	   v        +---------------+               v     v                      v
//	+--------+  OpenGate        v        Take  +-------+     Settle     +---------+
//	| parked | ---------> +----------+ ------> | taken | -------------> | settled |
//	+--------+ <--------- | requeued | <------ +-------+                +---------+
//	      Take passes it  +----------+ Requeue                               ^
//	                                                                         |
//	                                   Purge   +--------+       Sweep        |
//	      unread or taken ahead -------------> | purged | -------------------+
//	                                           +--------+
//
// Besides these:
//
//   - Remove gives back an entry in any state that counts as Ready or Taken, and
//     PurgeWaiting those that are requeued.
//   - TakeAt, TakeItem and TakeDue take out of order, whatever the barrier. They
//     take requeued and parked entries too, as Claim does requeued ones.
//   - Purge only moves the cursor to the end and notes the range, so that it is
//     quick at any depth. Sweep then reads the entries, to give each back.
//   - Advance is for an index that follows a leader's (follow.go), and for replay.
//   - An entry that leaves may be kept, and not given back, until it is forgotten (past.go).
//   - Restore makes every outstanding entry requeued, and one that was taken ahead
//     unread. Volatile entries become holes, which are skipped.
//
// # Invariants
//
// doc.go lists what callers rely on. It rests on these:
//
//   - An entry is in one state, and leaves for removed or settled only once.
//   - The cursor never falls. A requeued entry waits before it, in memory, so no
//     change of state has to write to a block or an extent.
//   - Snapshot.Holds is true of all but the removed and the settled entries. That
//     is how the log's GC knows which records are live.
//
// # Taking
//
// Take (take.go) returns the requeued entry with the lowest number, if there is
// one. Otherwise it moves the cursor over holes and over entries that are removed
// or taken ahead, and takes the first unread one. In both cases it parks the gated
// entries that the barrier holds back (barrier.go), and looks further.
//
// # Where the entries are
//
// Append adds to memory. Each checkpoint takes a Snapshot, and Directory.Save
// (save.go) decides how much of it goes to files. Oldest first, the entries lie in:
//
//   - Blocks of 170, in the index's own files of 256 blocks each. A number gives
//     the file and the offset by division, so memory needs no table of them.
//   - Extents, which are runs in a file that many indexes share, so that one sync
//     serves them all. Memory lists these.
//   - The tail, which is in memory and is saved inside the checkpoint.
//   - Memory alone. After a crash, the log's replay appends these again.
//
// Entries on disk are read into one of two pages (page.go). What fails its
// checksum is rebuilt from the log (heal.go). Once a published snapshot needs no
// entry of a block or an extent, its space can be freed (free.go).
//
// # Example
//
// Ten entries are appended, of which 3 is gated. The owner takes 0, 1 and 2,
// settles 0, and takes again, which parks 3 and returns 4. It requeues 2, takes 7
// and 8 with TakeAt, and settles 7. The cursor is at 5:
//
//	0        1      2         3       4     | 5       6       7        8      9
//	settled  taken  requeued  parked  taken | unread  unread  removed  taken  unread
//	         '-------- outstanding -------' |                          ahead
//
// Five are Ready and three Taken. A Snapshot holds all but 0 and 7. From here:
//
//   - Take would return 2, 5, 6 and 9. After OpenGate(4) it returns 3 as well.
//   - Purge(5) would move the cursor to 10, and leave 5, 6, 8 and 9 to Sweep.
//   - After a restart, Take would return 1, 2, 4, 5, 6, 8 and 9, and park 3 again.
//
// Another index has 400 unread entries at a first checkpoint, and gets two blocks.
// At the second it has 600. Only the 16 deepest indexes get blocks at one
// checkpoint, and it is not among them, so it gets an extent. At the third it has
// 610, and is among them, so the whole block in that extent moves to its own file.
//
//	         0         170       340    400   510      600    610
//	first    | block 0 | block 1 | tail |
//	second   | block 0 | block 1 | extent              |
//	third    | block 0 | block 1 | block 2    | extent | tail |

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
	aheadBytes int64 // in their bodies
	// removed lies beyond the cursor: entries that were given back before it came to them.
	removed Set
	expiry  expiryIndex
	// past is nil unless entries that have left are kept (past.go).
	past           *past
	forwards       Forwards
	expectsKeeping bool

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

// TakenBytes adds up their bodies.
func (x *Index) TakenBytes() int64 {
	return x.outstanding.bytes + x.aheadBytes - x.readyOutstanding.Bytes
}

// Append adds an entry at the tail.
func (x *Index) Append(e Entry) {
	if invariant.Enabled {
		x.checkAppend(&e)
	}
	if len(x.recent) == cap(x.recent) {
		x.trimRecent(x.lowestNeeded(), len(x.recent)/2)
	}
	x.recent = append(x.recent, Entry{})
	x.recent[len(x.recent)-1].set(&e)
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
	lowest := x.cursor
	if !x.purged.empty() {
		lowest = x.purged.nextIn(0)
	}
	if x.past != nil {
		lowest = min(lowest, x.lowestRetained())
	}
	return lowest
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
	if x.isHole(e, seq) {
		return nil, nil
	}
	return e, nil
}

func (x *Index) isHole(e *Entry, seq uint64) bool {
	return e.Addr == 0 || e.Volatile && seq < x.vanishedBelow
}

// firstUnread moves the cursor to the first unread entry and returns it, if any.
func (x *Index) firstUnread() (*Entry, error) {
	// Nearly always the entry at the cursor is in memory, and is the one.
	if at := x.cursor - x.recentFrom; at < uint64(len(x.recent)) && x.removed.empty() && len(x.takenAhead) == 0 {
		if e := &x.recent[at]; !x.isHole(e, x.cursor) {
			return e, nil
		}
	}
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
