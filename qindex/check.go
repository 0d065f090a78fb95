package qindex

import "github.com/siltmq/siltmq/internal/base/invariant"

// check asserts, in test builds, what can be told of an index without reading it.
func (x *Index) check() {
	var live int
	var waiting Tally
	for i := range x.held.entries {
		e := &x.held.entries[i]
		if e.seq >= x.cursor || i > 0 && e.seq <= x.held.entries[i-1].seq {
			invariant.Failf("index %d holds entry %d out of order, with its cursor at %d", x.id, e.seq, x.cursor)
		}
		if e.state != settled {
			live++
		}
		if e.ready() {
			waiting.add(&e.Entry, 1)
		}
	}
	if live != x.held.live || waiting != x.waiting {
		invariant.Failf("index %d holds %d entries, %+v of them ready, and counts %d and %+v", x.id, live, waiting, x.held.live, x.waiting)
	}
	if x.unreadVolatile.Count < 0 || x.unread.Count < x.unreadVolatile.Count {
		invariant.Failf("index %d has %+v unread, of which %+v are volatile", x.id, x.unread, x.unreadVolatile)
	}
	if x.removed.nextIn(0) < x.cursor || x.purged.End() > x.cursor || x.cursor > x.Next() {
		invariant.Failf("index %d has its cursor at %d, on the wrong side of its end or of what is removed or purged", x.id, x.cursor)
	}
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
