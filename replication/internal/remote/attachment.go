package remote

import (
	"errors"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// attachment is what one node has of one queue. Its session's lock guards it.
type attachment struct {
	*Offer
	// session changes when a parked attachment is taken over.
	session   atomic.Pointer[session]
	consumers map[uint64]*proxy
	// owners maps each delivery to its consumer, or to nil if it came from Get.
	owners holders[*proxy]
	seals  map[uint64]func()

	// toldTenure is the last tenure that the node was sent.
	toldTenure Tenure
	// evicting is set from an eviction until the node has acknowledged it.
	evicting bool
}

// attachment returns nil unless the queue is served by that Offer. It needs mu.
func (s *session) attachment(id, offerID uint64) *attachment {
	o := s.server.offer(id)
	if o == nil || o.offerID != offerID {
		return nil
	}
	if s.attachments[o] == nil {
		a := &attachment{Offer: o, consumers: map[uint64]*proxy{}, seals: map[uint64]func(){}}
		a.session.Store(s)
		s.attachments[o] = a
	}
	return s.attachments[o]
}

func (a *attachment) tellCancelled(consumer uint64) {
	if consumer != 0 {
		a.session.Load().tell(update{Queue: a.queueID, OfferID: a.offerID, Cancelled: consumer})
	}
}

// subscribe adds a consumer that has no credit yet.
func (a *attachment) subscribe(sub subscription) (err error) {
	p := &proxy{attachment: a, id: sub.ID, direct: sub.sink}
	p.Consumer, err = a.backend.Consume(queue.ConsumerOptions{Sink: p, Exclusive: sub.Exclusive, Priority: sub.Priority, Window: new(queue.Window)})
	resigned := a.term != 0 && a.withdrawn.Load()
	if resigned && errors.Is(err, queue.ErrDeleted) {
		return nil // it will attach to the next leader
	}
	if err != nil {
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
	worthParking := a.tenures != nil && !a.evicting && len(a.consumers)+a.owners.len() > 0
	if mayReturn && worthParking {
		a.park(s.node)
	} else {
		a.release()
	}
}

// release ends an attachment whose consumers have no credit.
func (a *attachment) release() {
	if a.tenures != nil && a.isBeingServed() {
		a.tenures.endTenure()
	}
	a.endConsumers()
}

// isBeingServed reports whether the node has outstanding deliveries or the active consumer.
func (a *attachment) isBeingServed() bool {
	for _, p := range a.consumers {
		if p.Active() {
			return true
		}
	}
	return a.owners.len() > 0
}

// endConsumers returns the deliveries first, so that the next consumer starts with them.
func (a *attachment) endConsumers() {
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

// own notes that the node has a delivery, for a consumer or, given nil, for none.
func (a *attachment) own(id uint64, owner *proxy) {
	if invariant.Enabled {
		if _, owned := a.owners.get(id); owned {
			invariant.Failf("delivery %d of queue %d was handed out twice", id, a.queueID)
		}
	}
	a.owners.set(id, owner)
}

// settleAll gives up some of the node's deliveries, and returns their settlements.
func (a *attachment) settleAll(outcome queue.Outcome, which func(id uint64, owner *proxy) bool) []queue.Settlement {
	var batch queue.Batch
	for id, owner := range a.owners.all {
		if which(id, owner) {
			a.settle(&batch, outcome, id)
		}
	}
	return batch.Settlements
}

// settle moves a delivery that the node owns into a batch.
func (a *attachment) settle(batch *queue.Batch, outcome queue.Outcome, id uint64) {
	owner, owned := a.owners.get(id)
	if !owned {
		return
	}
	a.owners.delete(id)
	var consumer queue.Consumer
	if owner != nil {
		consumer = owner.Consumer
	}
	last := len(batch.Settlements) - 1
	extendsLast := last >= 0 && batch.Settlements[last].Consumer == consumer && batch.Settlements[last].Outcome == outcome
	if !extendsLast {
		batch.Settlements = append(batch.Settlements, queue.Settlement{Consumer: consumer, Outcome: outcome})
		last++
	}
	batch.Settlements[last].IDs = append(batch.Settlements[last].IDs, id)
}
