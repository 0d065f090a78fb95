package federation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/replication/link"
)

// A queue does not announce that a consumer is idle, and it may be on another node.
// So it is sampled: often while messages move, and with backoff while none does.
const (
	minPoll = time.Millisecond
	maxPoll = 200 * time.Millisecond
	// lookEvery is the most messages that arrive before it is looked at regardless.
	lookEvery = 64
)

// runQueue consumes from the upstream for as long as a local consumer is idle.
func (l *federatedLink) runQueue(ctx context.Context, a *link.Attempt, e ends) error {
	q := l.broker.Queue(l.vhost, l.name)
	if q == nil {
		return errors.New("the local queue is gone")
	}
	def := q.Definition()
	likeLocal := &wire.QueueDeclare{Queue: l.remote, Durable: def.Durable, AutoDelete: def.AutoDelete, Arguments: def.Arguments}
	if _, err := link.Ensure(ctx, e.up, &wire.QueueDeclare{Queue: l.remote, Passive: true}, likeLocal); err != nil {
		return fmt.Errorf("upstream: %w", err)
	}
	recorder := newQueueRecorder(&l.plan, e.uri)
	arrived := make(chan struct{}, 1)
	count := 0
	flow := l.flow(e, l.remote, nil)
	every := min(flow.Prefetch, lookEvery)
	flow.Mandatory = true
	flow.Address = func(d *client.Delivery) {
		recorder.address(d)
		count++
		if count%every == 0 {
			signal(arrived)
		}
	}
	pump, err := a.Pump(ctx, flow)
	if err != nil {
		return err
	}
	tag := ""
	pause := minPoll
	poll := time.NewTimer(0)
	defer poll.Stop()
	for err == nil {
		select {
		case <-poll.C:
			pause = min(2*pause, maxPoll)
		case <-arrived:
			pause = minPoll
		case <-pump.Done():
			return pump.Err()
		case <-ctx.Done():
			return ctx.Err()
		}
		if starved := q.Starved(); starved && tag == "" {
			// The upstream's own consumers come first, and it does not pull on our behalf.
			tag, err = pump.Consume(ctx, l.consumerTag, wire.Table{"x-priority": int64(-1)})
			pause = minPoll
		} else if !starved && tag != "" {
			err = pump.Cancel(ctx, tag)
			tag = ""
			pause = minPoll
		}
		poll.Reset(pause)
	}
	return err
}
