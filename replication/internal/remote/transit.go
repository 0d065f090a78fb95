package remote

import (
	"context"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A batch's messages stay in their bundles until all its parts are answered.
// maxUnanswered bounds that for one queue, but not for a hundred. So the bundles are
// charged to a pool that all queues share. A node of release 0.1 needs a copy for each
// part, so such parts leave in groups, and each group is charged until it is answered.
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
	shares, planned := g.bundleUp(batch)
	parts := split(t, batch, shares)
	size := 0
	for _, p := range planned {
		size += p.Size()
	}
	pinned := sizeOfBundles(shares)
	for _, p := range parts {
		p.pinned = p.size
		if len(p.places) > 0 && !p.apart {
			p.pinned = max(p.size, pinned)
		}
	}
	refund := g.chargeTransit(int64(size), batch.Cancel)
	endLoans := g.spread(planned)
	all := queue.NewJoin(1, func(refused []int, err error) {
		refund()
		endLoans()
		done(refused, err)
	})
	for len(parts) > 0 {
		parts = g.submitGroup(parts, batch, all)
	}
	g.flushLocal()
	all.Finish(nil, nil)
}

// submitGroup submits the first of parts, and returns the rest.
func (g *Gateway) submitGroup(parts []*part, batch *queue.Batch, all *queue.Join) []*part {
	var old nodeSet
	for _, l := range *g.links.Load() {
		if l.remote != nil && !l.takesBundles {
			old |= setOf(l.node)
		}
	}
	n := 0
	size := 0
	for ; n < len(parts) && size < transitGroupSize; n++ {
		if q := parts[n].queue; nodeSet(q.serving.Load())&old != 0 {
			size += parts[n].size
		}
	}
	refund := g.chargeTransit(int64(size), batch.Cancel)
	all.Add()
	group := queue.NewJoin(n, func(refused []int, err error) {
		refund()
		all.Finish(refused, err)
	})
	for _, p := range parts[:n] {
		p.outcome = group
		p.queue.submit(p, batch)
	}
	return parts[n:]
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
	return expiring(func() { pool.Release(size) })
}

// expiring returns a function that calls release, unless that was done once transitExpiry had passed.
func expiring(release func()) func() {
	release = sync.OnceFunc(release)
	expiry := time.AfterFunc(transitExpiry, release)
	return func() {
		expiry.Stop()
		release()
	}
}

func (g *Gateway) awaitTransit(size int64, cancel <-chan struct{}) (charged bool) {
	g.signalLocal()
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
