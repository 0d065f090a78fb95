package remote

import (
	"context"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Each queue gets a copy of its own of a batch's messages, which is copied again
// in the connection and in its leader's log. maxUnanswered bounds that for one
// queue, but not for a hundred. So a batch leaves in groups of parts, and each
// group is charged to a pool that all queues share until it is answered.
//
// A queue without a leader or without disk space may not answer for long, and must
// not hold up the others. So a charge also expires after a while, and whatever
// lingers beyond that is left to maxUnanswered and the memory alarm. A sender may
// wait for the pool while it has a charge, since that ends without its help.
const (
	transitGroupSize = 1 << 20
	transitExpiry    = time.Second
)

// LimitTransit has pool pay for the messages that are on their way to their queues.
// It comes before the first Apply.
func (g *Gateway) LimitTransit(pool *budget.Pool) { g.transit = pool }

// Apply is queue.Type's, for the queues that were opened with t.
func (g *Gateway) Apply(t queue.Type, batch *queue.Batch, done func(refused []int, err error)) {
	parts := split(t, batch)
	all := queue.NewJoin(1, done)
	for len(parts) > 0 {
		n := 0
		size := 0
		for ; n < len(parts) && size < transitGroupSize; n++ {
			size += parts[n].size
		}
		refund := g.chargeTransit(int64(size), batch.Cancel)
		all.Add()
		group := queue.NewJoin(n, func(refused []int, err error) {
			refund()
			all.Finish(refused, err)
		})
		for i, p := range parts[:n] {
			parts[i] = nil // or its copy would outlive its answer
			p.outcome = group
			p.queue.submit(p, batch)
		}
		parts = parts[n:]
	}
	all.Finish(nil, nil)
}

// chargeTransit waits until the pool has room. A batch that is cancelled meanwhile goes
// unpaid, and its queues decide what becomes of it.
func (g *Gateway) chargeTransit(size int64, cancel <-chan struct{}) (refund func()) {
	pool := g.transit
	size = min(size, pool.Limit())
	if pool == nil || size == 0 {
		return func() {}
	}
	charged := pool.TryAcquire(size)
	if !charged {
		charged = g.awaitTransit(size, cancel)
	}
	if !charged {
		return func() {}
	}
	release := sync.OnceFunc(func() { pool.Release(size) })
	expiry := time.AfterFunc(transitExpiry, release)
	return func() {
		expiry.Stop()
		release()
	}
}

func (g *Gateway) awaitTransit(size int64, cancel <-chan struct{}) (charged bool) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		select {
		case <-cancel:
		case <-g.closing:
		case <-ctx.Done():
		}
		stop()
	}()
	return g.transit.Acquire(ctx, size) == nil
}
