package remote_test

import (
	"testing"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// bundlesOf returns those that a Gateway makes of one batch with so many bodies of 100 KB.
func bundlesOf(r *rig, count int) (bundles bundle.Table) {
	n := r.addNode()
	queues := []queue.Queue{n.gateway.Open(remote.Spec{ID: 2, Replicated: true})}
	batch := queue.Batch{Messages: n.messages(0, count), Shares: make([]bundle.Share, count)}
	body := make([]byte, 100_000)
	for i := range batch.Messages {
		batch.Messages[i].Queues = queues
		batch.Messages[i].Body = body
	}
	n.gateway.Apply(nil, &batch, func([]int, error) {})
	for _, share := range batch.Shares {
		bundles.Include(share.Bundle)
	}
	return bundles
}

func TestBundlesOfAnOrdinaryBatchFitAReceiveBuffer(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		for _, b := range bundlesOf(r, 10) {
			if b.Size() > 256<<10 {
				t.Errorf("a bundle has %d bytes", b.Size())
			}
		}
	})
}

func TestBundlesOfALargeBatchStayInACacheTogether(t *testing.T) {
	onRig(t, unlimited(), func(r *rig) {
		var cache bundle.Cache
		bundles := bundlesOf(r, 200)
		for _, b := range bundles {
			cache.Add(b)
		}
		if cache.Find(bundles[0].ID) == nil {
			t.Errorf("the first of %d bundles was pushed out by the others", len(bundles))
		}
	})
}
