package remote_test

import (
	"log/slog"
	"testing"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

func TestMessagesThatWaitForALeaseHoldUpOnlyTheirOwnQueue(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		typ := classic.New(r.ledger, slog.New(slog.DiscardHandler))
		defer typ.Close()
		served, err := typ.Open(meta.Queue{ID: 2, Durable: true}, unlimited(), quietHost{})
		r.check(err)
		typ.Start()
		typ.Apply(&queue.Batch{Messages: []queue.Message{{Queues: []queue.Queue{served}, TTL: queue.Unlimited}}}, func([]int, error) {})
		r.server.Offer(2, 0, remote.Plain(served), quietHost{})
		leased := make(chan struct{})
		r.server.RequireLease(func(cancel <-chan struct{}) bool {
			select {
			case <-leased:
			case <-cancel:
			}
			select {
			case <-leased:
				return true
			default:
				return false
			}
		})
		n := r.addNode()
		other := n.gateway.Open(remote.Spec{ID: 2})

		first, second := n.send(0, 2), n.send(2, 3)
		found, err := other.Get(true, func(*queue.Delivery, int64) {})
		rest()
		if status := served.Status(); !found || err != nil || status.Ready+status.Unacked != 0 {
			t.Errorf("another queue gave a message: %t (error: %v), and has %+v left", found, err, status)
		}
		if len(first)+len(second) > 0 {
			t.Fatal("messages were taken without a lease")
		}
		close(leased)
		r.wantStored(first)
		r.wantStored(second)
		n.consume(10).want(0, 3)
	})
}
