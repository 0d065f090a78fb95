package ledger

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// model is what the ledger's users were told. Commits are numbered, and a crash
// must leave the state after one of them, no earlier than the last confirmed.
type model struct {
	queues            []*modelQueue
	commits, confirms int
	places            int
	// replicated are the queues that change only by Raft entries.
	replicated []*modelQueue
}

func (m *model) all() []*modelQueue { return slices.Concat(m.queues, m.replicated) }

type modelQueue struct {
	id      uint64
	durable bool
	copies  []*modelCopy // in the order of publishing
}

const never = math.MaxInt

// modelCopy is one message in one queue.
type modelCopy struct {
	id       uint64
	size     int
	priority uint8
	volatile bool
	stay
	// earlier are its stays since the last checkpoint, and seen where the last check found it.
	earlier []stay
	seen    *sighting
	// unlogged removals found the disk full, and may be undone until a checkpoint.
	unlogged         bool
	taken, delivered bool
	key              Key
}

func (m *model) newStay() stay {
	m.places++
	return stay{published: m.commits, removed: never, place: m.places}
}

// violation is the panic that ends a run in which a promise was broken.
type violation string

func require(ok bool, format string, args ...any) {
	if !ok {
		panic(violation(fmt.Sprintf(format, args...)))
	}
}

func must(err error, doing string) {
	if err != nil {
		panic(violation(doing + ": " + err.Error()))
	}
}

// caught runs f and returns what it panicked with, if that is a T.
func caught[T any](f func()) (cause T, ok bool) {
	defer func() {
		if r := recover(); r != nil {
			if cause, ok = r.(T); !ok {
				panic(r)
			}
		}
	}()
	f()
	return cause, false
}

var filler = bytes.Repeat([]byte("the silt settles, layer on layer; "), 4096)

// messageOf gives each id its own content, which compresses.
func messageOf(id uint64, size int) *envelope.Envelope {
	return &envelope.Envelope{
		Exchange: filler[id%7:][:id%3], RoutingKey: filler[id%5:][:id%4],
		Properties: binary.LittleEndian.AppendUint64(nil, id), Body: filler[id%31:][:size],
	}
}

// originOf gives each run of four messages an origin of its own, and some none.
func originOf(id uint64) []byte {
	batch := id / 4
	if batch%5 == 0 {
		return nil
	}
	origin := envelope.Origin{Arrived: time.UnixMilli(int64(batch)), User: string(filler[:batch%3])}
	return origin.Append(nil)
}

// annotated is messageOf with its origin.
func annotated(id uint64, size int) *envelope.Envelope {
	m := messageOf(id, size)
	m.Origin = originOf(id)
	return m
}

// identify returns m's id, having checked the rest of m against it.
func identify(m *envelope.Envelope) uint64 {
	require(len(m.Properties) == 8, "a message has the properties %x", m.Properties)
	id := binary.LittleEndian.Uint64(m.Properties)
	want := messageOf(id, len(m.Body))
	if !bytes.Equal(m.Body, want.Body) || !bytes.Equal(m.Exchange, want.Exchange) || !bytes.Equal(m.RoutingKey, want.RoutingKey) {
		require(false, "message %d was altered", id)
	}
	return id
}

func (q *modelQueue) find(id uint64) *modelCopy {
	if i, ok := slices.BinarySearchFunc(q.copies, id, func(c *modelCopy, id uint64) int { return cmp.Compare(c.id, id) }); ok {
		return q.copies[i]
	}
	return nil
}

// ready returns the copies that wait for a consumer, in the order of delivery.
func (q *modelQueue) ready() []*modelCopy {
	ready := slices.DeleteFunc(slices.Clone(q.copies), func(c *modelCopy) bool { return c.removed != never || c.taken })
	slices.SortStableFunc(ready, func(a, b *modelCopy) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.place, b.place))
	})
	return ready
}

// checkpointed notes that all so far is durable.
func (m *model) checkpointed() {
	m.confirms = m.commits
	for _, q := range m.all() {
		q.copies = slices.DeleteFunc(q.copies, func(c *modelCopy) bool { return c.removed != never && !c.isKept() })
		for _, c := range q.copies {
			c.earlier, c.unlogged = nil, false
		}
	}
}

// check compares a ledger that was just recovered with the model, and returns
// the copies that it holds.
func (m *model) check(l *Ledger) map[*modelCopy]bool {
	found := map[*modelCopy]bool{}
	for _, q := range m.all() {
		if q.durable {
			q.readBack(l, found)
		}
	}
	var mismatch string
	for cut := m.confirms; cut <= m.commits; cut++ {
		if mismatch = m.differsAt(cut, found); mismatch == "" {
			return found
		}
	}
	panic(violation(fmt.Sprintf("the state is that after none of commits %d to %d; first: %s; last: %s",
		m.confirms, m.commits, m.differsAt(m.confirms, found), mismatch)))
}

func (m *model) differsAt(cut int, found map[*modelCopy]bool) string {
	for _, q := range m.all() {
		for _, c := range q.copies {
			s := c.stayAt(cut)
			want := !c.volatile && s.published <= cut && (cut < s.removed || c.unlogged && found[c])
			if want != found[c] {
				return fmt.Sprintf("queue %d holds %+v: %v", q.id, *c, found[c])
			}
			if q.durable && !found[c] && c.pastDiffersAt(cut) != "" {
				return c.pastDiffersAt(cut)
			}
		}
		if mismatch := q.orderDiffersAt(cut); mismatch != "" {
			return mismatch
		}
	}
	return ""
}

func (q *modelQueue) readBack(l *Ledger, found map[*modelCopy]bool) {
	stored := l.Queue(q.id, true)
	for _, c := range q.copies {
		c.seen = nil
	}
	q.eachKept(l, func(c *modelCopy, item Item, left *qindex.Departure) {
		require(c.seen == nil, "queue %d keeps message %d twice", q.id, c.id)
		c.seen = &sighting{key: item.Key(), left: left}
	})
	var items []Item
	must(stored.EachLocked(func(item *Item, _ bool) bool { items = append(items, *item); return true }), "listing")
	must(l.store.View(func(r *msgstore.Reader) error {
		var previous *modelCopy
		var m envelope.Envelope
		var origins Origins
		for i := range items {
			item := &items[i]
			if err := stored.ReadWithOrigin(r, item, &m, &origins); err != nil {
				return err
			}
			id := identify(&m)
			c := q.find(id)
			switch {
			case c == nil:
				require(false, "queue %d holds message %d, which was never in it or left it for good", q.id, id)
			case c.size != len(m.Body) || c.priority != item.Priority || item.Expires != expiryOf(id):
				require(false, "%+v came back as %+v", *c, *item)
			case !bytes.Equal(m.Origin, originOf(id)):
				require(false, "message %d came back with the origin %x", id, m.Origin)
			case c.delivered && !item.Redelivered:
				require(false, "message %d of queue %d is not flagged as redelivered", id, q.id)
			case c.seen != nil:
				require(false, "queue %d has message %d twice", q.id, id)
			case previous != nil && previous.priority < c.priority:
				require(false, "queue %d has message %d after %d", q.id, id, previous.id)
			}
			found[c], previous, c.seen = true, c, &sighting{key: item.Key()}
		}
		return nil
	}), "reading")
}

func expiryOf(id uint64) int64 { return int64(id%2*id) << 20 }

// adopt makes what a restart found the new truth.
func (m *model) adopt(found map[*modelCopy]bool) {
	m.confirms = m.commits
	m.queues = slices.DeleteFunc(m.queues, func(q *modelQueue) bool { return !q.durable })
	for _, q := range m.all() {
		q.copies = slices.DeleteFunc(q.copies, func(c *modelCopy) bool { return c.seen == nil })
		for _, c := range q.sighted() {
			stays := append(c.earlier, c.stay)
			c.stay, c.earlier, c.unlogged, c.taken = m.newStay(), nil, false, false
			c.published = 0
			for _, s := range stays {
				if left := c.seen.left; !found[c] && s.left.Why == left.Why && s.left.Until == left.Until && left.First <= s.left.At && s.left.At <= left.At {
					c.removed, c.left = 0, s.left
				}
			}
		}
	}
}

// recount checks the segment summaries and the queues' tallies against the indexes.
func recount(l *Ledger) {
	segments := l.store.Segments()
	discount := func(loc msgstore.Location) {
		id := loc.Addr.Segment()
		i, _ := slices.BinarySearchFunc(segments, id, func(s msgstore.SegmentInfo, id uint64) int { return cmp.Compare(s.Last, id) })
		if i == len(segments) || segments[i].First > id {
			require(false, "segment %d is referred to, and gone", id)
		}
		segments[i].Refs--
		segments[i].ReferencedBytes -= int64(loc.Size)
	}
	count := func(item *Item) {
		discount(locate(&item.Entry))
		if mended, found := l.CopyOf(item); found {
			discount(mended)
		}
	}
	for _, q := range l.Queues() {
		ready, taken := q.Ready(), q.Taken()
		must(q.EachLocked(func(item *Item, isTaken bool) bool {
			if count(item); isTaken {
				taken--
			} else {
				ready.Count--
				ready.Bytes -= int64(item.BodySize)
			}
			return true
		}), "recounting")
		must(q.EachPurged(count), "recounting")
		require(ready.Count == 0 && ready.Bytes == 0 && taken == 0, "queue %d is off by %+v ready and %d taken", q.id, ready, taken)
	}
	for _, s := range segments {
		if s.Refs != 0 || s.ReferencedBytes != 0 {
			require(false, "the summary of %s is off by %d references and %d bytes", s.FileName(), s.Refs, s.ReferencedBytes)
		}
	}
}
