package remote

import (
	"errors"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// attachment is what one node has of one queue. Its session's lock guards it.
type attachment struct {
	*Offer
	// session changes when a parked attachment is taken over.
	session   atomic.Pointer[session]
	consumers map[uint64]*proxy
	// owners maps each delivery to its consumer, or to nil if it came from Get.
	owners map[uint64]*proxy
	seals  map[uint64]func()

	toldTenure Tenure
	// evicting is set from an eviction until the node has acknowledged it.
	evicting bool
}

// attachment returns nil unless the queue is served under that epoch. It needs mu.
func (s *session) attachment(id, epoch uint64) *attachment {
	o := s.server.offer(id)
	if o == nil || o.epoch != epoch {
		return nil
	}
	if s.attachments[o] == nil {
		a := &attachment{Offer: o, consumers: map[uint64]*proxy{}, owners: map[uint64]*proxy{}, seals: map[uint64]func(){}}
		a.session.Store(s)
		s.attachments[o] = a
	}
	return s.attachments[o]
}

// attach takes a node's answer to an announcement. It needs mu.
func (s *session) attach(c *call) {
	o := s.server.offer(c.Queue)
	if o == nil || o.epoch != c.Epoch {
		return
	}
	defer o.heardFrom(s)
	var a *attachment
	if o.succession != nil && s.attachments[o] == nil {
		a = o.succession.unpark(s.node)
	}
	if a != nil {
		a.session.Store(s)
		s.attachments[o] = a
		a.resume(c.Consumers)
	} else if len(c.Consumers) > 0 {
		a = s.attachment(c.Queue, c.Epoch)
		if a != nil {
			a.claim(c)
		}
	}
	if a == nil {
		return
	}
	// Credit comes last, so that nothing overtakes what was claimed or given back.
	a.tellTenure()
	for _, sub := range c.Consumers {
		if p := a.consumers[sub.ID]; p != nil {
			p.SetPrefetch(sub.Prefetch)
		}
	}
}

// resume brings a parked attachment in line with what its node still has.
func (a *attachment) resume(subs []subscription) {
	listed := map[uint64]bool{}
	held := map[uint64]bool{}
	for _, sub := range subs {
		listed[sub.ID] = true
		for _, id := range sub.Held {
			held[id] = true
		}
	}
	a.recall(func(id uint64, _ *proxy) bool { return !held[id] })
	for _, p := range a.consumers {
		if listed[p.id] {
			p.unread = 0
			p.Wake() // any earlier call went to a session that had ended
		} else {
			p.end()
		}
	}
	for _, sub := range subs {
		a.rejoin(sub)
	}
	a.toldTenure = Tenure{}
}

// claim subscribes a node's consumers, and gives them back the deliveries that
// they hold, as far as the queue still has those ready.
func (a *attachment) claim(c *call) {
	if a.succession != nil && !a.succession.isCurrent(c.Tenure) {
		a.evict(c)
		return
	}
	for _, sub := range c.Consumers {
		a.rejoin(sub)
		p := a.consumers[sub.ID]
		var holder queue.Consumer
		if p != nil {
			holder = p.Consumer
		}
		if sub.ID != 0 && p == nil || len(sub.Held) == 0 && !sub.Served {
			continue
		}
		claimed := a.backend.Claim(holder, sub.Held)
		for _, id := range claimed {
			a.owners[id] = p
		}
		// Those of no consumer may be gone because their settlement was applied.
		if a.succession != nil && p != nil && len(claimed) < len(sub.Held) {
			a.evict(c)
			return
		}
	}
}

// evict refuses all of a node's claims on a queue with a single active consumer.
// Its standbys stay.
func (a *attachment) evict(c *call) {
	if a.withdrawn.Load() {
		return // it will attach to the next leader
	}
	a.recall(func(uint64, *proxy) bool { return true })
	holds := false
	for _, sub := range c.Consumers {
		holds = holds || len(sub.Held) > 0
		if len(sub.Held) == 0 && !sub.Served {
			a.rejoin(sub)
			continue
		}
		if p := a.consumers[sub.ID]; p != nil {
			p.end()
		}
		a.tellCancelled(sub.ID)
	}
	if holds && c.Tenure != nil { // release 0.1 would never acknowledge it
		a.evicting = true
		a.session.Load().tell(news{Queue: a.id, Epoch: a.epoch, Evicted: true})
	}
}

// rejoin subscribes a consumer that an earlier connection had, or cancels it.
func (a *attachment) rejoin(sub subscription) {
	if sub.ID != 0 && a.consumers[sub.ID] == nil && a.subscribe(sub) != nil {
		a.tellCancelled(sub.ID)
	}
}

func (a *attachment) tellCancelled(consumer uint64) {
	if consumer != 0 {
		a.session.Load().tell(news{Queue: a.id, Epoch: a.epoch, Cancelled: consumer})
	}
}

// subscribe adds a consumer that has no credit yet.
func (a *attachment) subscribe(sub subscription) (err error) {
	p := &proxy{attachment: a, id: sub.ID}
	p.Consumer, err = a.backend.Consume(queue.ConsumerOptions{Sink: p, Exclusive: sub.Exclusive, Priority: sub.Priority, Window: new(queue.Window)})
	if errors.Is(err, queue.ErrDeleted) && a.term != 0 && a.withdrawn.Load() {
		return nil // it will attach to the next leader
	} else if err != nil {
		return err
	}
	a.consumers[sub.ID] = p
	a.host.Use(1)
	return nil
}

// detach gives up all that the node has of a queue. If the node may be back
// soon, a single active consumer is parked instead. It needs mu.
func (s *session) detach(o *Offer, mayReturn bool) {
	a := s.attachments[o]
	if a == nil {
		return
	}
	delete(s.attachments, o)
	for _, p := range a.consumers {
		p.SetPrefetch(0)
	}
	for _, unseal := range a.seals {
		unseal()
	}
	clear(a.seals)
	// A node that has not heard of its eviction would return with stale deliveries.
	if mayReturn && a.succession != nil && !a.evicting && len(a.consumers)+len(a.owners) > 0 {
		a.park(s.node)
	} else {
		a.release()
	}
}

// release ends an attachment whose consumers have no credit.
func (a *attachment) release() {
	if a.succession != nil && a.isInCharge() {
		a.succession.lapse()
	}
	a.dissolve()
}

// isInCharge reports whether the node holds deliveries or has the active consumer.
func (a *attachment) isInCharge() bool {
	for _, p := range a.consumers {
		if p.Active() {
			return true
		}
	}
	return len(a.owners) > 0
}

// dissolve returns the deliveries first, so that the next consumer starts with them.
func (a *attachment) dissolve() {
	a.recall(func(uint64, *proxy) bool { return true })
	for _, p := range a.consumers {
		p.end()
	}
}

// recall returns deliveries that were lost with a connection.
func (a *attachment) recall(which func(id uint64, owner *proxy) bool) {
	settlements := a.settleAll(queue.Requeue, which)
	if len(settlements) > 0 && !a.withdrawn.Load() {
		a.backend.Recall(settlements)
	}
}

// settleAll gives up some of the node's deliveries, and returns their settlements.
func (a *attachment) settleAll(outcome queue.Outcome, which func(id uint64, owner *proxy) bool) []queue.Settlement {
	var batch queue.Batch
	for id, owner := range a.owners {
		if which(id, owner) {
			a.settle(&batch, outcome, id)
		}
	}
	return batch.Settlements
}

// settle moves a delivery that the node owns into a batch.
func (a *attachment) settle(batch *queue.Batch, outcome queue.Outcome, id uint64) {
	owner, owned := a.owners[id]
	if !owned {
		return
	}
	delete(a.owners, id)
	var consumer queue.Consumer
	if owner != nil {
		consumer = owner.Consumer
	}
	last := len(batch.Settlements) - 1
	if last < 0 || batch.Settlements[last].Consumer != consumer || batch.Settlements[last].Outcome != outcome {
		batch.Settlements = append(batch.Settlements, queue.Settlement{Consumer: consumer, Outcome: outcome})
		last++
	}
	batch.Settlements[last].IDs = append(batch.Settlements[last].IDs, id)
}
