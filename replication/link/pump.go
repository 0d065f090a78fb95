package link

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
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
	// backlogPeriod is how often the source is asked for its depth.
	backlogPeriod = 2 * time.Second
	// consumerTimeout is how long the source is asked to wait for an acknowledgement.
	consumerTimeout = 365 * 24 * time.Hour
)

// Flow describes what a Pump moves. Its functions are called on one goroutine.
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
	// It sees a message anew for each retry.
	Address func(*client.Delivery)
	// Permit, if set, sees each addressed message. An error parks that
	// message, or with NoAck ends the pump.
	Permit func(*client.Delivery) error

	// Redial, if set, replaces a Destination that has failed, while the source
	// stays connected. Without it such a failure ends the pump.
	Redial func(context.Context, *Attempt) (*client.Conn, error)
	// Recheck, if set, is told why the destination closed the channel. It returns
	// an error if the fault is the whole destination's and not one message's.
	Recheck func(ctx context.Context, destination *client.Conn, cause *client.CloseError) error
	// Temporary says that Queue exists only for this pump, and should not go on
	// filling for a destination that cannot be reached.
	Temporary bool
}

// Pump moves the messages of one queue, for the life of one source connection.
type Pump struct {
	flow    Flow
	link    *Link
	from    *client.Channel
	life    context.Context // its cause is Err
	end     context.CancelCauseFunc
	running sync.WaitGroup

	intake intake // the source reader's own

	// settling is held while acknowledgements are sent to the source, to keep their order.
	settling sync.Mutex
	acks     *client.Batch

	mu sync.Mutex
	to *destination
	// outage is why there is no usable destination, or nil.
	outage error
	// waiting is what is to be sent next, in the order of delivery.
	waiting []message
	// window is how many messages may await their confirms at once.
	window int
	parked parkingLot
	// unacked counts the messages that the pump has, copied their cost, and moved those that it has forwarded.
	unacked, copied int
	moved           int64
	// encoding is set while the sender has messages that are neither waiting nor
	// sent, and acking while acknowledgements are on their way to the source.
	encoding, acking bool
	// draining stops the sending, for a clean stop.
	draining bool

	// sendable wakes the sender, room the source's reader, and progress drain.
	sendable, room, progress chan struct{}
}

// Pump opens the channels of a flow, and marks the link as running. Nothing
// moves until Consume.
func (a *Attempt) Pump(ctx context.Context, flow Flow) (p *Pump, err error) {
	p = &Pump{
		flow:     flow,
		link:     a.link,
		window:   flow.Prefetch,
		sendable: make(chan struct{}, 1),
		room:     make(chan struct{}, 1),
		progress: make(chan struct{}, 1),
	}
	p.life, p.end = context.WithCancelCause(context.Background())
	if err := p.openDestination(ctx, flow.Destination); err != nil {
		return nil, fmt.Errorf("destination: %w", err)
	}
	p.from, err = flow.Source.Channel(ctx, client.Handler{
		Deliver:   p.deliver,
		EndOfRead: p.flushIntake,
		Cancel: func(string) {
			p.end(fmt.Errorf("source: the broker cancelled the consumer; queue %q may have been deleted", flow.Queue))
		},
	})
	if err == nil {
		_, err = p.from.Call(ctx, &wire.BasicQos{PrefetchCount: uint16(flow.Prefetch)})
	}
	if err != nil {
		return nil, fmt.Errorf("source: %w", err)
	}
	p.acks = p.from.NewBatch()
	a.pumps = append(a.pumps, p)
	a.link.enter(broker.LinkRunning, nil)
	p.running.Go(p.send)
	p.running.Go(p.supervise)
	p.running.Go(p.watchBacklog)
	return p, nil
}

// Consume starts the flow, and returns the consumer's tag.
func (p *Pump) Consume(ctx context.Context, tag string, arguments wire.Table) (string, error) {
	if isSiltMQ(p.flow.Source) {
		// Its timeout would take back the parked messages. RabbitMQ has no way to waive that.
		patient := wire.Table{"x-consumer-timeout": consumerTimeout.Milliseconds()}
		maps.Copy(patient, arguments)
		arguments = patient
	}
	answer, err := p.from.Call(ctx, &wire.BasicConsume{Queue: p.flow.Queue, ConsumerTag: tag, NoAck: p.flow.AckMode == NoAck, Arguments: arguments})
	if err != nil {
		return "", fmt.Errorf("source: %w", err)
	}
	return answer.(*wire.BasicConsumeOk).ConsumerTag, nil
}

// Cancel pauses the flow. What was already delivered is still forwarded.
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

// drain stops the sending, and gives the messages in flight a moment to be
// confirmed, so that a clean stop causes no duplicates.
func (p *Pump) drain() {
	timeout := time.NewTimer(closeTimeout)
	defer timeout.Stop()
	for {
		p.mu.Lock()
		p.draining = true
		to := p.to
		inFlight := p.encoding || p.acking || len(to.sent) > 0
		// With NoAck the source has given up the waiting messages too.
		wouldBeLost := p.flow.AckMode == NoAck && len(p.waiting) > 0
		p.mu.Unlock()
		if !inFlight && !wouldBeLost {
			return
		}
		select {
		case <-p.progress:
		case <-p.from.Done():
			return
		case <-to.conn.Done():
			return
		case <-timeout.C:
			return
		}
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
