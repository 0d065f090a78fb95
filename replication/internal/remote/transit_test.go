package remote_test

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

func TestAnswerGivesTheTransitChargeBack(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n, pool := r.addNode(), budget.NewPool("transit", 100)
		n.gateway.LimitTransit(pool)
		n.publish(0, 10) // which is more than the whole pool
		if pool.Used() != 0 {
			t.Errorf("%d bytes are still charged", pool.Used())
		}
	})
}

func TestQueueThatDoesNotAnswerHoldsOthersUpOnlyBriefly(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		n.gateway.LimitTransit(budget.NewPool("transit", 1<<20))
		leaderless := n.gateway.Open(remote.Spec{ID: 2, Replicated: true})
		m := n.messages(0, 1)[0]
		m.Body, m.Queues = make([]byte, 1<<20), []queue.Queue{leaderless}
		n.apply(queue.Batch{Messages: []queue.Message{m}})

		began := time.Now()
		n.publish(0, 10)
		if waited := time.Since(began); waited < 500*time.Millisecond || waited > 1500*time.Millisecond {
			t.Errorf("the batch took %v, and should have waited for the other's charge to expire", waited)
		}
		r.wantCounts(10, 0)
	})
}
