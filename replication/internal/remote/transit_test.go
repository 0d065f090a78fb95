package remote_test

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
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

// otherType stands for a second type of queue that is reached through the Gateway.
type otherType struct{ queue.Type }

func TestStalledQueueStopsSharingBundlesThatWereMadeForAnotherType(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		n := r.addNode()
		stalled := n.gateway.Open(remote.Spec{ID: 2, Replicated: true})
		other := n.gateway.Open(remote.Spec{ID: 3, Replicated: true, Type: otherType{}})
		batch := queue.Batch{Messages: n.messages(0, 2), Shares: make([]bundle.Share, 2)}
		batch.Messages[0].Queues = []queue.Queue{stalled}
		batch.Messages[1].Queues = []queue.Queue{other}
		batch.Messages[1].Body = make([]byte, 17<<20)
		for _, typ := range []queue.Type{otherType{}, nil} {
			n.gateway.Apply(typ, &batch, func([]int, error) {})
		}
		if !stalled.IsLagging() {
			t.Error("a queue whose one small message keeps 17 MiB in memory may go on sharing bundles")
		}
	})
}
