package remote

import (
	"github.com/siltmq/siltmq/internal/core/queue"
)

// This is the Server's side of attaching to a replicated queue. reattach.go is the Gateway's.

// attach takes a node's answer to an announcement. It needs mu.
func (s *session) attach(c *call) {
	o := s.server.offer(c.Queue)
	if o == nil || o.offerID != c.OfferID {
		return
	}
	defer o.heardFrom(s)
	var a *attachment
	if o.tenures != nil && s.attachments[o] == nil {
		a = o.tenures.unpark(s.node)
	}
	if a != nil {
		a.session.Store(s)
		s.attachments[o] = a
		a.resume(c.Consumers)
	} else if len(c.Consumers) > 0 {
		a = s.attachment(c.Queue, c.OfferID)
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
	outstanding := map[uint64]bool{}
	for _, sub := range subs {
		listed[sub.ID] = true
		for _, id := range sub.Outstanding {
			outstanding[id] = true
		}
	}
	a.recall(func(id uint64, _ *proxy) bool { return !outstanding[id] })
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
	if a.tenures != nil && !a.tenures.isCurrent(c.Tenure) {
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
		refused := sub.ID != 0 && p == nil
		if refused || sub.claimsNothing() {
			continue
		}
		claimed := a.backend.Claim(holder, sub.Outstanding)
		for _, id := range claimed {
			a.own(id, p)
		}
		// A single active consumer needs all its deliveries back. Those of no consumer
		// may be gone for a harmless reason: their settlement has been applied.
		if a.tenures != nil && p != nil && len(claimed) < len(sub.Outstanding) {
			a.evict(c)
			return
		}
	}
}

// claimsNothing reports whether the consumer has no deliveries, and was not the single active one.
func (sub *subscription) claimsNothing() bool { return len(sub.Outstanding) == 0 && !sub.Served }

// evict refuses all of a node's claims on a queue with a single active consumer.
// Its standbys stay.
func (a *attachment) evict(c *call) {
	if a.withdrawn.Load() {
		return // it will attach to the next leader
	}
	a.recall(func(uint64, *proxy) bool { return true })
	holds := false
	for _, sub := range c.Consumers {
		holds = holds || len(sub.Outstanding) > 0
		if sub.claimsNothing() {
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
		a.session.Load().tell(update{Queue: a.queueID, OfferID: a.offerID, Evicted: true})
	}
}

// rejoin subscribes a consumer that an earlier connection had, or cancels it.
func (a *attachment) rejoin(sub subscription) {
	if sub.ID == 0 || a.consumers[sub.ID] != nil {
		return
	}
	if err := a.subscribe(sub); err != nil {
		a.tellCancelled(sub.ID)
	}
}
