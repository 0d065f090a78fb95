package remote

import (
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A consumer on its leader's own node gets no copies. The leader wakes its client
// itself, and the client's writer then
//
//  1. has the session hand out a batch, of which that notes the owner,
//  2. notes the deliveries as outstanding here, as far as its credit goes,
//  3. and reads them from the log, with no lock held.
//
// What is between the first two steps is as a delivery on its way between two nodes:
// the Server takes it back if the consumer is cancelled, and so does the next leader.
//
// A single active consumer gets copies, since those come in order with its tenures.

// handed is the deliveries that have been through step 1. The queue's lock guards it.
type handed struct {
	from  dispatch.Handout
	items []ledger.Item
	// reading holds those of step 3, and belongs to the caller of Read.
	reading []ledger.Item
	// due says that the leader has more to hand out, and needs no lock.
	due atomic.Bool
}

// directSink is a consumer as its leader wakes it. A cancellation comes as an update.
type directSink consumer

func (s *directSink) Cancelled() {}

func (s *directSink) Wake() {
	s.handed.due.Store(true)
	s.sink.Wake()
}

// handOut is step 1. It returns no source unless the consumer is served directly.
func (s *session) handOut(id, offerID, consumer uint64, items []ledger.Item, budget int) (_ []ledger.Item, from dispatch.Handout, more bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.attachments[s.server.offer(id)]
	if a == nil || a.offerID != offerID {
		return items, nil, false
	}
	p := a.consumers[consumer]
	if p == nil || p.direct == nil {
		return items, nil, false
	}
	from = p.Consumer.(dispatch.Handout)
	items, more = from.HandOut(items, budget)
	for i := range items {
		a.own(items[i].Key(), p)
	}
	return items, from, more
}

// isDirect reports whether the consumer's deliveries are to be fetched, and needs the lock.
func (c *consumer) isDirect() bool {
	q := c.queue
	isLocal := q.route.link != nil && q.route.link.local != nil
	return isLocal && !q.spec.SingleActive && !c.cancelled
}

// fetch is step 1 as the Gateway sees it. It needs the lock, and releases it meanwhile.
func (c *consumer) fetch(budget int) {
	q := c.queue
	r := q.route
	room := c.handed.reading[:0]
	c.handed.reading = nil
	c.handed.due.Store(false)
	q.mu.Unlock()
	items, from, more := r.link.local.session.handOut(q.spec.ID, r.offerID, c.id, room, budget)
	q.mu.Lock()
	if q.route != r || c.cancelled {
		return
	}
	c.handed.from = from
	c.handed.items = items
	if more {
		c.handed.due.Store(true)
	}
}

// readDirect is Read for such a consumer. It is called with the lock, and releases it.
func (c *consumer) readDirect(budget int, visit func(*queue.Delivery)) (more bool, err error) {
	q := c.queue
	if len(c.handed.items) == 0 {
		c.fetch(budget)
	}
	n := 0
	for n < len(c.handed.items) && c.credit.Take() {
		q.outstanding[c.handed.items[n].Key()] = c
		n++
	}
	items := c.handed.items[:n]
	c.handed.items = c.handed.items[n:]
	if len(c.handed.items) == 0 { // or else they wait for Resume
		more = c.handed.due.Load() && c.isDirect()
		c.handed.items = nil
		c.handed.reading = items
	}
	from := c.handed.from
	mask := q.idMask
	q.mu.Unlock()
	if n == 0 {
		return more, nil
	}

	visited, lost, err := from.Visit(items, func(d *queue.Delivery) {
		d.ID ^= mask
		q.addDeliveryCount(d)
		visit(d)
	})
	if visited < n || c.credit.NoAck {
		c.settleUnseen(items, visited, lost, mask)
	}
	return more, err
}

// settleUnseen ends those of items that the client never will: all that a NoAck
// consumer has visited, one that is lost, and the rest, which go back.
func (c *consumer) settleUnseen(items []ledger.Item, visited int, lost bool, mask uint64) {
	q := c.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	end := func(outcome queue.Outcome, items []ledger.Item) {
		ids := make([]uint64, len(items))
		for i := range items {
			ids[i] = items[i].Key() ^ mask
		}
		c.credit.Refund(len(ids))
		if ids = q.takeOutstanding(c, ids); len(ids) > 0 {
			q.settleUnawaited(outcome, ids)
		}
	}
	if c.credit.NoAck {
		end(queue.Ack, items[:visited])
	}
	rest := items[visited:]
	if lost {
		end(queue.Ack, rest[:1])
		rest = rest[1:]
	}
	end(queue.Unseen, rest)
	if visited < len(items) { // these must not overtake what goes back
		c.returnHanded()
	}
}

// returnHanded gives back the deliveries that wait for credit, and needs the lock.
func (c *consumer) returnHanded() {
	var ids []uint64
	for i := range c.handed.items {
		ids = append(ids, c.handed.items[i].Key())
	}
	c.handed.items = nil
	if len(ids) > 0 {
		c.queue.settleUnawaited(queue.Unseen, ids)
	}
}
