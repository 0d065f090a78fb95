package qindex

import (
	"math"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// These checks are called only under invariant.Enabled. The numbers are those of the invariants in doc.go.

// check asserts what can be told of an index without reading it: that each entry
// is in one state, so that it will be given back once (1), and that the counts agree.
func (x *Index) check() {
	var live int
	var ready, passedOver Tally
	var takenBytes int64
	for i := range x.outstanding.entries {
		e := &x.outstanding.entries[i]
		if e.seq >= x.cursor || i > 0 && e.seq <= x.outstanding.entries[i-1].seq {
			invariant.Failf("index %d has outstanding entry %d out of order, with its cursor at %d", x.id, e.seq, x.cursor)
		}
		if e.state != settled {
			live++
			if x.purged.Has(e.seq) {
				invariant.Failf("index %d has entry %d both outstanding and purged", x.id, e.seq)
			}
		}
		if e.state == taken {
			takenBytes += int64(e.BodySize)
		}
		if e.state == parked {
			passedOver.add(&e.Entry, 1)
		}
		if e.ready() {
			ready.add(&e.Entry, 1)
		}
	}
	if live != x.outstanding.live || ready != x.readyOutstanding {
		invariant.Failf("index %d has %d outstanding entries, %+v of them ready, and counts %d and %+v", x.id, live, ready, x.outstanding.live, x.readyOutstanding)
	}
	if passedOver != x.parked {
		invariant.Failf("index %d has %+v parked, and counts %+v", x.id, passedOver, x.parked)
	}
	for seq, e := range x.takenAhead {
		takenBytes += int64(e.BodySize)
		if seq < x.cursor || seq >= x.Next() || x.removed.Has(seq) {
			invariant.Failf("index %d has entry %d taken ahead, which is removed or not between %d and %d", x.id, seq, x.cursor, x.Next())
		}
	}
	if takenBytes != x.TakenBytes() {
		invariant.Failf("index %d has %d bytes taken, and counts %d", x.id, takenBytes, x.TakenBytes())
	}
	if x.unreadVolatile.Count < 0 || x.unread.Count < x.unreadVolatile.Count {
		invariant.Failf("index %d has %+v unread, of which %+v are volatile", x.id, x.unread, x.unreadVolatile)
	}
	if x.removed.nextIn(0) < x.cursor || x.purged.End() > x.cursor || x.cursor > x.Next() {
		invariant.Failf("index %d has its cursor at %d, on the wrong side of its end or of what is removed or purged", x.id, x.cursor)
	}
	x.checkPast()
	end := x.recentFrom
	if len(x.unsavedRuns) > 0 {
		end = x.unsavedRuns[0].from
	}
	for i := len(x.extents) - 1; i >= 0; i-- {
		if x.extents[i].end() != end {
			invariant.Failf("index %d has an extent that ends at %d and not at %d", x.id, x.extents[i].end(), end)
		}
		end = x.extents[i].from
	}
}

// checkPast asserts the invariants of past.go that need no reading.
func (x *Index) checkPast() {
	p := x.past
	if p == nil {
		return
	}
	parts := p.forgotten.clone()
	total := parts.count(0, noSeq)
	for _, d := range p.departures {
		parts.addAll(d.members())
		total += d.members().count(0, noSeq)
	}
	if held := p.held.count(0, noSeq); total != held || p.held.CountOutside(&parts) != 0 {
		invariant.Failf("index %d holds %d entries of its past, and has %d in its departures or forgotten", x.id, held, total)
	}
	for from, to := range p.held.Runs() {
		if x.removed.nextOut(max(from, x.cursor)) < to || x.purged.nextIn(from) < to {
			invariant.Failf("index %d has some of entries %d to %d in its past, and unread or purged too", x.id, from, to)
		}
	}
}

// checkOrder holds before Take takes the unread entry e (2).
func (x *Index) checkOrder(e *Entry) {
	if waiting := x.readyOutstanding.Count - x.parked.Count; waiting != 0 {
		invariant.Failf("index %d gives out entry %d before %d requeued ones", x.id, x.cursor, waiting)
	}
	if x.behindBarrier(e, x.cursor) {
		invariant.Failf("index %d gives out entry %d, with its barrier at %d", x.id, x.cursor, x.barrier)
	}
}

// checkPublished holds when after replaces before, which has made some blocks dead (3).
func checkPublished(before, after *Snapshot, dead []deadBlocks) {
	for _, b := range dead {
		if after.liveness().anyIn(b.from, b.to) {
			invariant.Failf("index %d frees entries %d to %d, of which its snapshot needs some", b.id, b.from, b.to)
		}
	}
	if after == nil {
		return
	}
	for _, written := range after.written {
		from := written.from - written.from%blockEntries
		if before.liveness().anyIn(from, written.to) {
			invariant.Failf("index %d wrote over entries %d to %d, of which its published snapshot needed some", after.id, from, written.to)
		}
	}
}

// checkAppend holds before e is appended (4).
func (x *Index) checkAppend(e *Entry) {
	replaying := x.vanishedBelow == math.MaxUint64
	if replaying && e.Volatile {
		invariant.Failf("index %d is given volatile entry %d during replay", x.id, x.Next())
	}
}
