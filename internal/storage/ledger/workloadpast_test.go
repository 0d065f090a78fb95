package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// stay is one spell of a message in its queue. A rewind begins another.
type stay struct {
	published, removed int // commits
	// place orders the stays of a priority.
	place int
	// left says whether it was kept after it. If it was forgotten since, a crash may bring it back.
	left      leaving.Note
	forgotten bool
}

func (c *modelCopy) isKept() bool { return c.removed != never && c.left.Keeps() && !c.forgotten }

// stayAt returns the last one that had begun at a commit, or else the first.
func (c *modelCopy) stayAt(cut int) stay {
	at := c.stay
	for _, earlier := range slices.Backward(c.earlier) {
		if at.published > cut {
			at = earlier
		}
	}
	return at
}

// sighting is where a recovered ledger has a message.
type sighting struct {
	key  Key
	left *qindex.Departure // nil unless it is kept
}

// pastDiffersAt checks a copy that is not queued.
func (c *modelCopy) pastDiffersAt(cut int) string {
	s := c.stayAt(cut)
	mayBeKept := !c.volatile && s.removed <= cut && s.left.Keeps()
	var left *qindex.Departure
	if c.seen != nil {
		left = c.seen.left
	}
	switch {
	case left == nil && mayBeKept && !s.forgotten, left != nil && !mayBeKept:
		return fmt.Sprintf("%+v is kept: %v", *c, left != nil)
	case left != nil && (left.Why != s.left.Why || left.Until != s.left.Until || left.First > s.left.At || left.At < s.left.At):
		return fmt.Sprintf("%+v is kept in %+v", *c, *left)
	}
	return ""
}

// orderDiffersAt checks the order of what is queued or kept. What left with no record may be in any of its places.
func (q *modelQueue) orderDiffersAt(cut int) string {
	var previous *modelCopy
	for _, c := range q.sighted() {
		if c.unlogged {
			continue
		}
		if previous != nil && previous.priority == c.priority && previous.stayAt(cut).place > c.stayAt(cut).place {
			return fmt.Sprintf("queue %d has message %d after %d", q.id, c.id, previous.id)
		}
		previous = c
	}
	return ""
}

func (q *modelQueue) sighted() []*modelCopy {
	sighted := slices.DeleteFunc(slices.Clone(q.copies), func(c *modelCopy) bool { return c.seen == nil })
	slices.SortFunc(sighted, func(a, b *modelCopy) int { return cmp.Compare(a.seen.key, b.seen.key) })
	return sighted
}

// eachKept reads all of a queue's past.
func (q *modelQueue) eachKept(l *Ledger, visit func(*modelCopy, Item, *qindex.Departure)) {
	stored := l.Queue(q.id, q.durable)
	var items []Item
	var departures []qindex.Departure
	stored.Lock()
	err := stored.EachKept(FirstKey, stored.KeptEnds(), func(*qindex.Departure) bool { return true }, func(item *Item, d *qindex.Departure) bool {
		items, departures = append(items, *item), append(departures, *d)
		return true
	})
	stored.Unlock()
	must(err, "listing the past")
	must(l.store.View(func(r *msgstore.Reader) error {
		var m envelope.Envelope
		for i, item := range items {
			if err := stored.Read(r, &item, &m); err != nil {
				return err
			}
			c := q.find(identify(&m))
			require(c != nil, "queue %d keeps message %d, which it had given up for good", q.id, identify(&m))
			visit(c, item, &departures[i])
		}
		return nil
	}), "reading the past")
}

func (w *world) now() int64 { return int64(w.commits+1) * 400 }

// note decides whether what leaves next is kept. Odd queues have a window, and any may have a purge that can be undone.
func (w *world) note(q *modelQueue, why leaving.Why) leaving.Note {
	switch {
	case !w.keeps || q == nil || !w.ledger.AllowsNewFormat():
	case why == leaving.Purged && w.rng.IntN(2) == 0:
		return leaving.Note{At: w.now(), Until: w.now() + 20_000, Why: why}
	case q.id%2 == 1:
		return leaving.Note{At: w.now(), Why: why}
	}
	return leaving.Note{}
}

// pastStep reports whether it has done something to a queue's past.
func (w *world) pastStep(q *modelQueue) bool {
	w.stored(q).ExpectPast(q.id%4 == 1 && w.ledger.AllowsPast())
	switch n := w.rng.IntN(100); {
	case n < 6:
		share := []float64{1, 0.5, 0.02}[w.rng.IntN(3)]
		w.tally.rewound += w.rewind(q, func(*modelCopy) bool { return w.rng.Float64() < share })
	case n < 10:
		w.tally.undone += w.rewind(q, func(c *modelCopy) bool { return c.left.Until != 0 })
	case n < 13:
		w.purge(q)
	case n < 18:
		w.take(q, len(q.copies))
		w.commit(nil, q, w.someTaken(q, 0.9))
	case n < 21:
		w.forget(q, Retention{Now: w.now(), Window: w.rng.Int64N(20_000), Yield: float64(w.rng.IntN(2)) / 4})
	default:
		return false
	}
	return true
}

// rewind queues some of the past again, in one commit for each priority.
func (w *world) rewind(q *modelQueue, choose func(*modelCopy) bool) (count int) {
	var chosen [3][]*modelCopy
	var items [3][]Item
	listed := 0
	q.eachKept(w.ledger, func(c *modelCopy, item Item, _ *qindex.Departure) {
		require(c.isKept(), "%+v is kept", *c)
		if listed++; choose(c) {
			chosen[c.priority], items[c.priority] = append(chosen[c.priority], c), append(items[c.priority], item)
		}
	})
	require(listed == len(slices.DeleteFunc(slices.Clone(q.copies), func(c *modelCopy) bool { return !c.isKept() })), "queue %d keeps only %d", q.id, listed)
	for priority, copies := range chosen {
		if len(copies) == 0 {
			continue
		}
		require(slices.IsSortedFunc(copies, func(a, b *modelCopy) int { return cmp.Compare(a.place, b.place) }), "the past is out of order")
		w.commits++
		for _, c := range copies {
			c.earlier, c.stay = append(c.earlier, c.stay), w.newStay()
			c.taken = false
		}
		n, position, err := w.ledger.Rewind(w.stored(q), items[priority], func() bool { return true })
		if !w.succeeded(err) {
			if w.ledger.store.Err() == nil {
				for _, c := range copies {
					c.stay, c.earlier = c.earlier[len(c.earlier)-1], c.earlier[:len(c.earlier)-1]
				}
			}
			return count
		}
		require(n == len(copies) && (position != 0) == q.durable, "%d of %d were rewound, at %v", n, len(copies), position)
		w.await(position, nil)
		count += n
	}
	return count
}

func (w *world) forget(q *modelQueue, r Retention) {
	stored := w.stored(q)
	stored.Lock()
	overdue := stored.Overdue(r)
	stored.Unlock()
	q.eachKept(w.ledger, func(c *modelCopy, item Item, d *qindex.Departure) {
		c.forgotten = overdue[item.Priority] != nil && overdue[item.Priority].Has(item.Seq)
		isDue := c.left.Until <= r.Now && (r.Window == 0 || c.left.At+r.Window <= r.Now)
		require(!c.forgotten || isDue || r.Yield > 0, "%+v is overdue under %+v", *c, r)
		require(c.forgotten || max(d.At+r.Window, d.Until) > r.Now, "%+v is not overdue under %+v", *c, r)
		if c.forgotten {
			w.tally.forgotten++
		}
	})
	w.ledger.ForgetKept(stored, overdue)
}

func (w *world) purge(q *modelQueue) {
	left := w.note(q, leaving.Purged)
	w.commits++
	ready := q.ready()
	gone := slices.Clone(ready)
	for _, c := range q.copies {
		if _, seq := splitKey(c.key); c.taken && c.removed == never && seq >= w.stored(q).lane(c.priority).Cursor() {
			gone = append(gone, c)
		}
	}
	for _, c := range gone {
		c.removed, c.left = w.commits, left
	}
	count, position, err := w.ledger.PurgeNoting(w.stored(q), left)
	if count == 0 { // nothing is logged, since those that were taken ahead are on their way out
		for _, c := range gone {
			c.unlogged = true
		}
		return
	}
	require(!w.succeeded(err) || count == int64(len(ready)), "purged %d messages of %d", count, len(ready))
	w.await(position, gone)
}
