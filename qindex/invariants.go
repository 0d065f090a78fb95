package qindex

import "github.com/siltmq/siltmq/internal/base/invariant"

// check asserts, in test builds, what can be told of an index without reading it.
func (x *Index) check() {
	var live int
	var ready Tally
	for i := range x.outstanding.entries {
		e := &x.outstanding.entries[i]
		if e.seq >= x.cursor || i > 0 && e.seq <= x.outstanding.entries[i-1].seq {
			invariant.Failf("index %d has outstanding entry %d out of order, with its cursor at %d", x.id, e.seq, x.cursor)
		}
		if e.state != settled {
			live++
		}
		if e.ready() {
			ready.add(&e.Entry, 1)
		}
	}
	if live != x.outstanding.live || ready != x.readyOutstanding {
		invariant.Failf("index %d has %d outstanding entries, %+v of them ready, and counts %d and %+v", x.id, live, ready, x.outstanding.live, x.readyOutstanding)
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
