package qindex

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// Rewinding
//
// # Goal
//
// A kept entry is to be queued again without its record being written again.
//
// It gets a new number, at the tail. Its old one cannot serve: the cursor never falls,
// and a late settlement of the first delivery must not remove the second. The new
// entry takes over the old one's reference, so no count in the log changes.
//
// But the record still names the old number, and that is what GC asks a Snapshot
// about, and what healing looks for. So the index keeps forwards, which say by how
// much a range of numbers was shifted. To keep them few, entries that are rewound
// together keep their distances, with holes between them.
//
// # Invariants
//
//   - A Snapshot holds a number for as long as it holds any that this was shifted to.
//   - Forwards are in the order of their targets, which do not overlap, and each
//     target lies beyond its source. Sources may overlap, since only one of
//     the places that a number is shifted to is not a hole.
//
// # Example
//
// Entries 10, 11 and 14 are rewound when Next is 50, and 51 is rewound again at 90.
//
//	entries    50 is 10, 51 is 11, 52 and 53 are holes, 54 is 14; 90 is 51
//	forwards   [10, 15) by 40; [51, 52) by 39
//
// With only 90 left, a Snapshot holds 90, 51 and 11. The record says 11.

// maxGap is the most holes between two entries of a Plan. It is part of the format.
const maxGap = 64

// Run is kept entries that are to be rewound, and when they then expire.
type Run struct {
	From, Count uint64
	Expires     int64
}

// Plan lists runs in rising order.
type Plan []Run

// Add appends one entry.
func (p *Plan) Add(seq uint64, expires int64) {
	if n := len(*p); n > 0 {
		if last := &(*p)[n-1]; last.From+last.Count == seq && last.Expires == expires {
			last.Count++
			return
		}
	}
	*p = append(*p, Run{From: seq, Count: 1, Expires: expires})
}

// Places yields each run after how far from the first of them it goes.
func (p Plan) Places(yield func(offset uint64, run Run) bool) {
	var offset uint64
	for i, run := range p {
		if i > 0 {
			if gap := run.From - (p[i-1].From + p[i-1].Count); gap <= maxGap {
				offset += gap
			}
		}
		if !yield(offset, run) {
			return
		}
		offset += run.Count
	}
}

// Span returns how many numbers the plan takes up, with its holes.
func (p Plan) Span() (span uint64) {
	for offset, run := range p.Places {
		span = offset + run.Count
	}
	return span
}

// Append encodes p.
func (p Plan) Append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(p)))
	var end uint64
	for _, run := range p {
		dst = varint.Append(dst, run.From-end, run.Count, uint64(run.Expires))
		end = run.From + run.Count
	}
	return dst
}

// ReadPlan reverses Append, and reports whether the input was well formed.
func ReadPlan(r *varint.Reader) (p Plan, ok bool) {
	const maxSpan = 1 << 24
	var end uint64
	for range r.Count(3) {
		gap := r.Uint()
		count := r.Uint()
		if gap > noSeq-end || count > min(maxSpan, noSeq-end-gap) {
			return nil, false
		}
		p = append(p, Run{From: end + gap, Count: count, Expires: r.Int()})
		end += gap + count
	}
	if r.Failed() || p.Span() > maxSpan {
		return nil, false
	}
	return p, true
}

// Rewind queues a plan's entries again, with the numbers from first on. Those that are
// not kept leave holes, as do those that their block has lost, which it counts. Where the index has the number already,
// it only forgets the kept entry, so after an error it can be called again.
//
// known is nil, or has the entries of the plan in order. Then nothing is read.
func (x *Index) Rewind(first uint64, plan Plan, known []Entry) (missing int64, err error) {
	var moved, stale Set
	defer func() {
		x.takeFromPast(&moved)
		x.Forget(&stale)
	}()
	for offset, run := range plan.Places {
		for i := range run.Count {
			seq := run.From + i
			to := first + offset + i
			var e *Entry
			switch {
			case to < x.Next() || !x.IsKept(seq):
			case known != nil:
				e = &known[i]
			default:
				if e, err = x.pastEntry(seq, &x.past.page); err != nil {
					return missing, err
				}
			}
			if e != nil {
				x.appendRewound(*e, to, run.Expires)
				x.forwards.add(seq, to, 1, !moved.empty())
				moved.Add(seq, seq+1)
				continue
			}
			stale.Add(seq, seq+1)
			if to >= x.Next() && x.IsKept(seq) {
				missing++
			}
			if to >= x.Next() {
				x.appendHoles(to + 1)
			}
		}
		if known != nil {
			known = known[run.Count:]
		}
	}
	return missing, nil
}

func (x *Index) appendRewound(e Entry, to uint64, expires int64) {
	e.Expires = expires
	e.Gated = false
	e.Rewound = true
	x.appendHoles(to)
	x.Append(e)
}

func (x *Index) takeFromPast(moved *Set) {
	if moved.empty() {
		return
	}
	x.past.subtract(moved)
	for from, to := range moved.Runs() {
		x.past.letGo(from, to)
	}
	x.dir.setForwards(x.id, x.forwards)
}

// RecordedAs returns the number that an entry's record has for it, which differs from seq if it was rewound.
func (x *Index) RecordedAs(seq uint64) uint64 { return x.forwards.source(seq) }

// QueuedRewound returns the numbers of the rewound entries that are ready or taken. It reads no block.
func (x *Index) QueuedRewound() (queued Set) {
	for from, to := range x.forwards.Targets {
		for seq := from; seq < to; seq++ {
			if x.Queued(seq) {
				queued.Add(seq, seq+1)
			}
		}
	}
	return queued
}

// Forwards returns a copy of the index's.
func (x *Index) Forwards() Forwards { return slices.Clone(x.forwards) }
