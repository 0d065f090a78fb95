package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// checkedConsumers keeps the checks cheap in a queue that has thousands.
const checkedConsumers = 16

// checkEvictedAreNowhereElse asserts the first invariant for the evictions of a round.
func (d *Dispatcher) checkEvictedAreNowhereElse(evictions []eviction) {
	evicted := make(map[ledger.Key]bool, len(evictions))
	for _, e := range evictions {
		if evicted[e.key] {
			invariant.Failf("message %d of queue %s is evicted twice", e.key, d.name)
		}
		evicted[e.key] = true
	}
	for _, c := range d.consumers[:min(len(d.consumers), checkedConsumers)] {
		for i := range c.mailbox {
			if key := c.mailbox[i].Key(); evicted[key] {
				invariant.Failf("message %d of queue %s is evicted and in a mailbox", key, d.name)
			}
		}
	}
}

// checkNoCreditIsIdle asserts the second invariant, once a dispatch has handed messages out.
func (d *Dispatcher) checkNoCreditIsIdle() {
	hasDeliverable := d.store.Ready().Count > d.store.Parked().Count
	if !hasDeliverable || d.yielding || d.store.WantsPage() || d.evictionRoom() <= 0 {
		return
	}
	for _, c := range d.consumers[:min(len(d.consumers), checkedConsumers)] {
		if c.isActive() && c.room() > 0 && !c.inRotation && !c.awaitsResume {
			invariant.Failf("queue %s has ready messages and a consumer with room for %d", d.name, c.room())
		}
	}
}

// checkLocked asserts that somebody, who should be the caller, holds the queue's lock.
func (d *Dispatcher) checkLocked() {
	if d.store.TryLock() {
		invariant.Failf("queue %s is dispatched without its lock", d.name)
	}
}
