package link

import (
	"context"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// supervise ends the pump when its source ends. It also samples whether the
// destination blocks publishers, which the sender cannot: it is stuck in a write then.
func (p *Pump) supervise() {
	tick := time.NewTicker(blockedCheckPeriod)
	defer tick.Stop()
	for {
		select {
		case <-p.from.Done():
			p.end(fmt.Errorf("source: %w", p.from.Err()))
			return
		case <-p.Done():
			return
		case <-tick.C:
			p.mu.Lock()
			p.reportState()
			p.mu.Unlock()
		}
	}
}

// reportState shows the worst of the pump's troubles. It needs mu.
func (p *Pump) reportState() {
	blocked := blocksPublishers(p.to.conn)
	switch {
	case p.outage != nil:
		p.link.enter(broker.LinkFailed, p.outage)
	case blocked != nil:
		p.link.enter(broker.LinkBlocked, blocked)
	case len(p.parked.list) > 0:
		p.link.enterWith(broker.LinkBlocked, p.parked.list[0].cause, p.parked.describe())
	default:
		p.link.enter(broker.LinkRunning, nil)
	}
}

// reportCounts adds to the link's counts. It needs mu.
func (p *Pump) reportCounts(moved, refused int) {
	p.link.update(func(h *broker.LinkHealth) {
		h.InFlight = int64(p.unacked)
		h.Refused += int64(refused)
		if moved > 0 {
			h.Forwarded += int64(moved)
			h.LastMessage = time.Now()
		}
	})
}

// watchBacklog samples the depth of the source's queue, which AMQP tells only when asked.
func (p *Pump) watchBacklog() {
	// Cancelling a call would end the whole connection, so these last until that is closed.
	ctx := context.Background()
	ch, err := p.flow.Source.Channel(ctx, client.Handler{})
	for err == nil {
		var answer wire.Method
		answer, err = ch.Call(ctx, &wire.QueueDeclare{Queue: p.flow.Queue, Passive: true})
		if err == nil {
			p.link.update(func(h *broker.LinkHealth) { h.Backlog = int64(answer.(*wire.QueueDeclareOk).MessageCount) })
		}
		select {
		case <-time.After(backlogPeriod):
		case <-p.Done():
			return
		}
	}
}
