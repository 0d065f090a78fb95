package link

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/client"
	"github.com/siltmq/siltmq/internal/wire"
)

// AckMode says when a message is given up at its source.
type AckMode string

// The modes. Only OnConfirm loses nothing.
const (
	OnConfirm AckMode = "on-confirm"
	OnPublish AckMode = "on-publish"
	NoAck     AckMode = "no-ack"
)

const (
	// writeSize is how much is gathered for one write to the destination.
	writeSize = 256 << 10
	// backlogPeriod is how often the source is asked for its depth.
	backlogPeriod = 2 * time.Second
)

// Flow describes what a Pump moves.
type Flow struct {
	Source, Destination *client.Conn
	// Queue is at the source, and must exist.
	Queue   string
	AckMode AckMode
	// Prefetch is from 1 to 65535.
	Prefetch int
	// Mandatory keeps at the source what the destination cannot route.
	Mandatory bool
	// Limit, unless it is zero, finishes the link after so many messages.
	Limit int64
	// Address points the message's Exchange and Key at the destination, and may
	// replace its Properties. What it sets need last only until its next call.
	Address func(*client.Delivery)
	// Permit, if set, sees each addressed message. An error ends the pump.
	Permit func(*client.Delivery) error
}

// Pump moves the messages of one queue over one pair of connections.
type Pump struct {
	flow    Flow
	link    *Link
	from    *client.Channel
	to      *client.Channel
	life    context.Context // its cause is Err
	end     context.CancelCauseFunc
	running sync.WaitGroup

	// The source reader's own.
	outgoing  *client.Batch
	earlyAcks *client.Batch
	staged    []inFlight
	surplus   []uint64
	// allowance is what Limit leaves to be sent.
	allowance atomic.Int64
	draining  atomic.Bool
	// gathering is set from a batch's first delivery until it is written.
	gathering atomic.Bool

	// settling is held while verdicts are sent to the source, to keep their order.
	settling sync.Mutex
	verdicts *client.Batch

	mu      sync.Mutex
	window  window
	moved   int64
	backoff time.Duration
	// These are signalled when messages were refused, and when none is in flight.
	refusals, emptied chan struct{}
}

// Pump opens the channels of a flow, and marks the link as running. Nothing
// moves until Consume.
func (a *Attempt) Pump(ctx context.Context, flow Flow) (p *Pump, err error) {
	p = &Pump{flow: flow, link: a.link, refusals: make(chan struct{}, 1), emptied: make(chan struct{}, 1)}
	p.life, p.end = context.WithCancelCause(context.Background())
	p.allowance.Store(flow.Limit)
	p.to, err = flow.Destination.Channel(ctx, client.Handler{Confirm: p.confirmed, Return: p.returned, EndOfRead: p.settle})
	if err == nil && flow.AckMode == OnConfirm {
		_, err = p.to.Call(ctx, &wire.ConfirmSelect{})
	}
	if err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	p.from, err = flow.Source.Channel(ctx, client.Handler{Deliver: p.deliver, EndOfRead: p.send, Cancel: func(string) {
		p.end(fmt.Errorf("source: the broker cancelled the consumer; queue %q may have been deleted", flow.Queue))
	}})
	if err == nil {
		_, err = p.from.Call(ctx, &wire.BasicQos{PrefetchCount: uint16(flow.Prefetch)})
	}
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	p.outgoing, p.earlyAcks, p.verdicts = p.to.NewBatch(), p.from.NewBatch(), p.from.NewBatch()
	a.pumps = append(a.pumps, p)
	p.running.Go(p.supervise)
	p.running.Go(p.watchBacklog)
	a.link.enter(broker.LinkRunning, nil)
	return p, nil
}

// Consume starts the flow, and returns the consumer's tag.
func (p *Pump) Consume(ctx context.Context, tag string, arguments wire.Table) (string, error) {
	answer, err := p.from.Call(ctx, &wire.BasicConsume{Queue: p.flow.Queue, ConsumerTag: tag, NoAck: p.flow.AckMode == NoAck, Arguments: arguments})
	if err != nil {
		return "", fmt.Errorf("source: %w", err)
	}
	return answer.(*wire.BasicConsumeOk).ConsumerTag, nil
}

// Cancel pauses the flow. What was already delivered still crosses.
func (p *Pump) Cancel(ctx context.Context, tag string) error {
	if _, err := p.from.Call(ctx, &wire.BasicCancel{ConsumerTag: tag}); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	return nil
}

// Done is closed when the pump has failed or finished.
func (p *Pump) Done() <-chan struct{} { return p.life.Done() }

// Err returns why Done is closed.
func (p *Pump) Err() error { return context.Cause(p.life) }

// Wait returns when the pump or ctx has ended.
func (p *Pump) Wait(ctx context.Context) error {
	select {
	case <-p.Done():
		return p.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *Pump) deliver(d *client.Delivery) {
	if len(p.staged)+len(p.surplus) == 0 {
		p.gathering.Store(true)
	}
	if p.flow.AckMode != NoAck && (p.draining.Load() || p.flow.Limit > 0 && p.allowance.Load() <= 0) {
		p.surplus = append(p.surplus, d.Tag)
		return
	}
	p.flow.Address(d)
	mandatory := p.flow.Mandatory && p.flow.AckMode == OnConfirm
	var err error
	if p.flow.Permit != nil {
		err = p.flow.Permit(d)
	}
	if err == nil {
		err = p.outgoing.Publish(d.Exchange, d.Key, mandatory, d.Properties, d.Body)
	}
	if err != nil {
		p.draining.Store(true) // so that no later acknowledgement covers this message
		p.surplus = append(p.surplus, d.Tag)
		p.end(fmt.Errorf("destination: %w", err))
		return
	}
	p.allowance.Add(-1)
	m := inFlight{sourceTag: d.Tag}
	if mandatory {
		m.print = fingerprintOf(d.Key, d.Properties, d.Body)
	}
	if p.staged = append(p.staged, m); p.outgoing.Size() >= writeSize {
		p.send()
	}
}

// send writes what deliver has gathered. It blocks while the destination does
// not read, which holds the source back.
func (p *Pump) send() {
	staged := p.staged
	if len(staged)+len(p.surplus) == 0 {
		return
	}
	defer signal(p.emptied)
	defer p.gathering.Store(false)
	p.mu.Lock()
	p.window.held = append(p.window.held, p.surplus...)
	if p.flow.AckMode == OnConfirm {
		p.window.sent = append(p.window.sent, staged...)
		p.report(0)
	}
	p.mu.Unlock()
	p.staged, p.surplus = p.staged[:0], p.surplus[:0]
	if p.outgoing.Flush() != nil || p.flow.AckMode == OnConfirm || len(staged) == 0 {
		return // supervise reports a failure
	}
	if p.flow.AckMode == OnPublish {
		p.earlyAcks.Ack(staged[len(staged)-1].sourceTag, true)
		if p.earlyAcks.Flush() != nil {
			return
		}
	}
	p.countMoved(len(staged))
}

func (p *Pump) countMoved(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.moved += int64(n)
	if p.report(n); p.flow.Limit > 0 && p.moved >= p.flow.Limit {
		p.end(ErrFinished)
	}
}

// report needs mu.
func (p *Pump) report(moved int) {
	p.link.update(func(h *broker.LinkHealth) {
		if h.InFlight = int64(len(p.window.sent) + len(p.window.held)); moved > 0 {
			h.Forwarded, h.LastMessage = h.Forwarded+int64(moved), time.Now()
		}
	})
}

// supervise ends the pump with its channels, and retries refused messages.
func (p *Pump) supervise() {
	var retry <-chan time.Time
	blocked := time.NewTicker(time.Second)
	defer blocked.Stop()
	for wasBlocked := false; ; {
		select {
		case <-p.from.Done():
			p.end(fmt.Errorf("source: %w", p.from.Err()))
			return
		case <-p.to.Done():
			p.end(fmt.Errorf("destination: %w", p.to.Err()))
			return
		case <-p.Done():
			return
		case <-p.refusals:
			if retry == nil {
				retry = time.After(p.nextBackoff())
			}
		case <-retry:
			retry = nil
			p.running.Go(p.requeueHeld) // the write may stall, and this loop must not
		case <-blocked.C:
			reason, isBlocked := p.flow.Destination.Blocked()
			if isBlocked {
				p.link.enter(broker.LinkBlocked, fmt.Errorf("the destination blocks publishers: %q", reason))
			} else if wasBlocked {
				p.link.enter(broker.LinkRunning, nil)
			}
			wasBlocked = isBlocked
		}
	}
}

func (p *Pump) watchBacklog() {
	// Ending a call early would end the connection, so only closing it does.
	ctx := context.Background()
	ch, err := p.flow.Source.Channel(ctx, client.Handler{})
	for err == nil {
		var answer wire.Method
		if answer, err = ch.Call(ctx, &wire.QueueDeclare{Queue: p.flow.Queue, Passive: true}); err == nil {
			p.link.update(func(h *broker.LinkHealth) { h.Backlog = int64(answer.(*wire.QueueDeclareOk).MessageCount) })
		}
		select {
		case <-time.After(backlogPeriod):
		case <-p.Done():
			return
		}
	}
}

// drain gives the messages in flight a moment to be confirmed, so that a clean
// stop causes no duplicates.
func (p *Pump) drain() {
	p.draining.Store(true)
	for timeout := time.After(closeTimeout); ; {
		gathering := p.gathering.Load() // first, since a batch goes from there into the window
		p.mu.Lock()
		empty := !gathering && len(p.window.sent) == 0 && p.window.unsent == 0
		p.mu.Unlock()
		if empty {
			return
		}
		select {
		case <-p.emptied:
		case <-p.from.Done():
			return
		case <-p.to.Done():
			return
		case <-timeout:
			return
		}
	}
}
