package remote

import (
	"slices"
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
	p := s.directProxy(id, offerID, consumer)
	if p == nil {
		return items, nil, false
	}
	from = p.Consumer.(dispatch.Handout)
	items, more = from.HandOut(items, budget)
	for i := range items {
		p.attachment.own(items[i].Key(), p)
	}
	return items, from, more
}

// directProxy returns nil unless that Offer serves the consumer directly. It needs mu.
func (s *session) directProxy(id, offerID, consumer uint64) *proxy {
	a := s.attachments[s.server.offer(id)]
	if a == nil || a.offerID != offerID {
		return nil
	}
	if p := a.consumers[consumer]; p != nil && p.direct != nil {
		return p
	}
	return nil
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
		q.outstanding.set(c.handed.items[n].Key(), c)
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
	r := q.route
	q.mu.Unlock()
	if n == 0 {
		return more, nil
	}

	visited, err := from.Visit(items, func(d *queue.Delivery) {
		d.ID ^= mask
		q.addDeliveryCount(d)
		visit(d)
	})
	if c.credit.NoAck {
		q.mu.Lock()
		c.settleForClient(queue.Ack, keysOf(items[:visited.Count]), mask)
		q.mu.Unlock()
	}
	if visited.Count < n {
		c.giveBack(items[visited.Count:], r, mask, visited)
	}
	return more, err
}

func keysOf(items []ledger.Item) []uint64 {
	keys := make([]uint64, len(items))
	for i := range items {
		keys[i] = items[i].Key()
	}
	return keys
}

// withdraw ends the client's hold on deliveries that it will not settle, and returns
// those that it still had. They were made outstanding under mask. It needs the lock.
func (c *consumer) withdraw(keys []uint64, mask uint64) []uint64 {
	for i := range keys {
		keys[i] ^= mask
	}
	c.credit.Refund(len(keys))
	return c.queue.takeOutstanding(c, keys)
}

// settleForClient needs the lock.
func (c *consumer) settleForClient(outcome queue.Outcome, keys []uint64, mask uint64) {
	if ids := c.withdraw(keys, mask); len(ids) > 0 {
		c.queue.settleUnawaited(outcome, ids)
	}
}

// giveBack returns the deliveries from a damaged one on, which came by route r. A
// settlement would come too late: the message may be mended, and those behind it
// handed out, before that is applied.
func (c *consumer) giveBack(unread []ledger.Item, r route, mask uint64, why dispatch.Visited) {
	q := c.queue
	q.mu.Lock()
	if q.route != r || !c.isDirect() { // they were claimed, or listed in the cancellation
		c.settleForClient(queue.Unseen, keysOf(unread), mask)
		q.mu.Unlock()
		return
	}
	c.withdraw(keysOf(unread), mask)
	unread = slices.Concat(unread, c.handed.items)
	c.handed.items = nil
	q.mu.Unlock()
	r.link.local.session.takeBack(q.spec.ID, r.offerID, c.id, unread, why)
}

// takeBack undoes handOut.
func (s *session) takeBack(id, offerID, consumer uint64, items []ledger.Item, why dispatch.Visited) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.directProxy(id, offerID, consumer)
	if p == nil {
		return // the Server has taken them back
	}
	owners := &p.attachment.owners
	items = slices.DeleteFunc(items, func(item ledger.Item) bool {
		owner, _ := owners.get(item.Key())
		return owner != p
	})
	for i := range items {
		owners.delete(items[i].Key())
	}
	p.Consumer.(dispatch.Handout).GiveBack(items, why)
}
