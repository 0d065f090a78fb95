package remote

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// attach answers the announcement of a replicated queue with all that this node
// has of it, and needs the lock.
func (q *Queue) attach() {
	// The deliveries of no consumer are claimed together. Those that were settled
	// without an answer are among them, or another consumer could get them before
	// the settlement is sent again.
	unowned := subscription{}
	for _, p := range q.unanswered {
		readSettlements(p.ending, func(_ queue.Outcome, id uint64) { unowned.Outstanding = append(unowned.Outstanding, id) })
	}
	outstanding := map[*consumer][]uint64{}
	for id, c := range q.outstanding.all {
		if c == nil || c.cancelled {
			unowned.Outstanding = append(unowned.Outstanding, id)
		} else {
			outstanding[c] = append(outstanding[c], id)
		}
	}
	attach := call{Op: opAttach}
	if q.spec.SingleActive {
		attach.Tenure = new(q.tenure)
	}
	if len(unowned.Outstanding) > 0 {
		attach.Consumers = append(attach.Consumers, unowned)
	}
	for _, id := range slices.Sorted(maps.Keys(q.consumers)) { // in order of arrival
		c := q.consumers[id]
		c.emptyMailbox() // the new leader sends these again, in order
		if c.confirmed {
			sub := c.subscription(outstanding[c])
			sub.Served = q.spec.SingleActive && id == q.lastServed
			attach.Consumers = append(attach.Consumers, sub)
		}
	}
	q.tell(attach)
	for _, p := range q.unanswered {
		q.send(p, false)
	}
}

// suspendDeliveries follows the loss of the route, and needs the lock. A single
// active consumer gets no more, since a standby may be about to take over.
func (q *Queue) suspendDeliveries() {
	if q.spec.SingleActive {
		for _, c := range q.consumers {
			c.mailbox = nil
		}
	}
}

// evicted forgets the deliveries that the leader has given to another consumer,
// with their settlements. It needs the lock.
func (q *Queue) evicted() {
	q.forgetDeliveries()
	for _, p := range q.unanswered {
		p.ending = nil
	}
	q.tell(call{Op: opEvicted})
}

// forgetDeliveries cancels the consumers that hold any, and needs the lock.
func (q *Queue) forgetDeliveries() {
	for _, c := range q.outstanding.all {
		if c != nil && !c.cancelled {
			c.drop()
		}
	}
	q.outstanding.clear()
	q.idMask = rand.Uint64()
	q.lastServed = 0
}

// sayGoodbye tells the leaders of queues with a single active consumer that
// this node will not be back, so that their standbys need not wait.
func (g *Gateway) sayGoodbye() {
	links := map[*link]bool{}
	g.mu.Lock()
	for id, q := range g.queues {
		l := g.routes[id].link
		if l != nil && l.node != g.self && q.spec.Replicated && q.spec.SingleActive {
			links[l] = true
		}
	}
	g.mu.Unlock()
	var sending sync.WaitGroup
	for l := range links {
		l.pipe.Send(kindGoodbye)
		sending.Go(l.remote.CloseAfterSend)
	}
	sending.Wait()
}
