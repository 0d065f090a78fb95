package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// checkedConsumers keeps the checks cheap in a queue that has thousands.
const checkedConsumers = 16

// checkDyingAreNowhereElse asserts the first invariant for the deaths of a round.
func (q *Dispatcher) checkDyingAreNowhereElse(deaths []death) {
	dying := make(map[ledger.Key]bool, len(deaths))
	for _, d := range deaths {
		if dying[d.key] {
			invariant.Failf("message %d of queue %s dies twice", d.key, q.name)
		}
		dying[d.key] = true
	}
	for _, c := range q.consumers[:min(len(q.consumers), checkedConsumers)] {
		for i := range c.mailbox {
			if key := c.mailbox[i].Key(); dying[key] {
				invariant.Failf("message %d of queue %s is dying and in a mailbox", key, q.name)
			}
		}
	}
}

// checkNoCreditIsIdle asserts the second invariant, once pump has handed messages out.
func (q *Dispatcher) checkNoCreditIsIdle() {
	if q.yielding || q.store.WantsPage() || q.dyingRoom() <= 0 || q.store.Ready().Count <= q.store.Parked().Count {
		return
	}
	for _, c := range q.consumers[:min(len(q.consumers), checkedConsumers)] {
		if c.isActive() && c.room() > 0 && !c.inLine && !c.awaitsResume {
			invariant.Failf("queue %s has ready messages and a consumer with room for %d", q.name, c.room())
		}
	}
}
