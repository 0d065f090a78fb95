package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

var (
	errInterrupted = errors.New("interrupted")
	errRateNotKept = errors.New("the rate was not kept")
)

// run is the state that the connections of one Run share.
type run struct {
	cfg    Config
	ctx    context.Context // done when the run fails or is over
	fail   context.CancelCauseFunc
	report printer
	tally  tally
	series series
	api    *managementAPI // set if the load goes through a shovel

	operations *operations // set if they take the place of producers and consumers

	// These are fixed before the first message moves.
	topology
	origin          time.Time
	began, deadline time.Duration // since origin
	firstID         uint32        // producer ids are random, to tell runs apart
	stride          uint64
	target          int64 // the deliveries that end a drain
	noise           []byte
	properties      []byte

	conns      []session
	running    sync.WaitGroup
	publishing atomic.Int32  // producers that have not finished
	taken      atomic.Int64  // deliveries claimed against target
	unsent     atomic.Uint64 // messages that were due and that overtime did not clear
}

// Run performs one run and writes a line a second and a summary to out. If it
// fails or ctx is cancelled, the Result holds what was measured until then.
func Run(ctx context.Context, cfg Config, out io.Writer) (Result, error) {
	if err := cfg.validate(); err != nil {
		return Result{}, err
	}
	r := newRun(cfg, out)
	result, err := r.execute(ctx)
	return result, errors.Join(err, r.remove(ctx))
}

// execute is a run without its clean-up.
func (r *run) execute(ctx context.Context) (Result, error) {
	if ctx.Err() != nil {
		return r.result(), errInterrupted
	}
	// Only the load stops at an interrupt: closing must still happen.
	uninterrupted := context.WithoutCancel(ctx)
	r.ctx, r.fail = context.WithCancelCause(uninterrupted)
	defer context.AfterFunc(ctx, func() { r.fail(errInterrupted) })()

	err := r.start()
	started := err == nil
	if started {
		err = r.supervise()
	}
	_, blocked := r.blocked()
	ended := r.now() - r.began
	err = r.stop(uninterrupted, err)
	if c := r.tally.snapshot(); started && (err != nil || c != r.series.previous) {
		if err == nil {
			ended = c.last - r.began
		}
		r.cut(max(ended, r.series.cutAt+time.Millisecond), blocked)
	}
	result := r.result()
	if started && r.operations != nil {
		r.report.operationsSummary(result, err)
	} else if started {
		r.report.summary(result, err)
	}
	return result, err
}

func newRun(cfg Config, out io.Writer) *run {
	properties := wire.Properties{Flags: wire.FlagDeliveryMode, DeliveryMode: wire.Persistent}
	if cfg.Transient {
		properties.DeliveryMode = 1
	}
	if cfg.Producers > 0 && cfg.Messages == 0 {
		cfg.Duration = cmp.Or(cfg.Duration, defaultDuration)
	}
	ring := noise
	if cfg.Body == jsonBody {
		ring = jsonNoise
	}
	return &run{
		cfg: cfg, report: printer{out: out}, origin: time.Now(), firstID: rand.Uint32(), stride: cfg.stride(),
		series: series{spare: [2]*hdr.Histogram{newHistogram(), newHistogram()}},
		noise:  ring(), properties: properties.Append(nil),
		tally: tally{confirm: newLatency(), delivery: newLatency(), seen: map[stream]*spanSet{}},
	}
}

func (r *run) now() time.Duration { return time.Since(r.origin) }

// start declares, connects and sets the load going.
func (r *run) start() error {
	if r.operations != nil {
		return r.operations.start()
	}
	if err := r.administer(r.ctx, r.declare); err != nil {
		return err
	}
	r.target = cmp.Or(r.cfg.Messages*r.cfg.copies(), r.backlog)
	if r.cfg.Producers == 0 && r.target == 0 {
		return fmt.Errorf("nothing to drain: %q holds no messages", r.cfg.Queue)
	}
	producers := make([]*producer, r.cfg.Producers)
	consumers := make([]*consumer, r.cfg.Consumers)
	for i := range producers {
		producers[i] = newProducer(r, i)
		if err := producers[i].connect(fmt.Sprint("producer ", i+1)); err != nil {
			return err
		}
	}
	for i := range consumers {
		consumers[i] = newConsumer(r, i)
		if err := consumers[i].connect(fmt.Sprint("consumer ", i+1)); err != nil {
			return err
		}
	}
	r.series.first = r.series.probe.read()
	r.series.latest = r.series.first
	r.began = r.now() // a drain is under way from its first subscription
	for _, c := range consumers {
		if err := c.subscribe(); err != nil {
			return err
		}
	}
	if len(producers) > 0 {
		r.began = r.now()
	}
	r.setDeadline()
	r.publishing.Store(int32(len(producers)))
	for i, p := range producers {
		r.running.Go(func() {
			if err := p.publish(); err != nil {
				r.fail(fmt.Errorf("producer %d: %w", i+1, err))
			}
			r.publishing.Add(-1)
		})
	}
	return nil
}

func (r *run) setDeadline() {
	r.deadline = r.began + min(cmp.Or(r.cfg.Duration, math.MaxInt64), math.MaxInt64-r.began)
}

// stop closes the connections and returns the run's verdict. After a failure it
// waits only briefly for a broker that may be stuck.
func (r *run) stop(ctx context.Context, err error) error {
	if cause := context.Cause(r.ctx); cause != nil {
		err = cause // what made the step in hand give up
	}
	if err != nil {
		r.fail(err)
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(r.cfg.Timeout, time.Second))
		defer cancel()
	}
	for _, conn := range r.conns {
		if err := r.hangUp(ctx, conn); err != nil {
			r.fail(fmt.Errorf("closing: %w", err))
		}
	}
	err = context.Cause(r.ctx)
	r.fail(nil)
	r.running.Wait()
	return err
}

// withTimeout bounds one exchange with the broker.
func (r *run) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, r.cfg.Timeout, fmt.Errorf("timed out after %v", r.cfg.Timeout))
}

func (r *run) dial(ctx context.Context, name string, h client.Handler) (*client.Conn, *client.Channel, error) {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	conn, err := client.Dial(ctx, r.cfg.URL, client.Config{Name: "siltmq bench " + name})
	if err != nil {
		return nil, nil, err
	}
	ch, err := conn.Channel(ctx, h)
	if err != nil {
		_ = conn.Close(ctx) // err says more
		return nil, nil, err
	}
	return conn, ch, nil
}

// open dials a connection that lasts until stop, and whose failure fails the run.
func (r *run) open(name string, h client.Handler) (s session, err error) {
	if r.cfg.Driver == libraryDriver {
		ctx, cancel := r.withTimeout(r.ctx)
		defer cancel()
		s, err = dialLibrary(ctx, r.cfg, "siltmq bench "+name, h)
	} else {
		var own codecSession
		own.Conn, own.channel, err = r.dial(r.ctx, name, h)
		s = own
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	r.conns = append(r.conns, s)
	r.running.Go(func() {
		if err := s.wait(); err != nil {
			r.fail(fmt.Errorf("%s: %w", name, err))
		}
	})
	return s, nil
}

func (r *run) request(s session, m wire.Method) error {
	ctx, cancel := r.withTimeout(r.ctx)
	defer cancel()
	if err := s.request(ctx, m); err != nil {
		return fmt.Errorf("%v: %w", m.ID(), err)
	}
	return nil
}

func (r *run) call(ctx context.Context, ch *client.Channel, request wire.Method) (wire.Method, error) {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	answer, err := ch.Call(ctx, request)
	if err != nil {
		return nil, fmt.Errorf("%v: %w", request.ID(), err)
	}
	return answer, nil
}

func (r *run) hangUp(ctx context.Context, conn interface{ Close(context.Context) error }) error {
	ctx, cancel := r.withTimeout(ctx)
	defer cancel()
	return conn.Close(ctx)
}

// Result is what a run measured.
type Result struct {
	// Rate is first arrivals a second of the run's own messages. A drain counts
	// all deliveries, and a run with no consumers what the broker took.
	Rate float64
	// ConfirmLatency is in microseconds from the send or, at a fixed rate, from
	// the time it was due.
	ConfirmLatency  *hdr.Histogram
	deliveryLatency *hdr.Histogram // the same; messages of an earlier run have none

	published, confirmed int64
	delivered            int64         // with fanout, once for each queue
	redelivered          int64         // those of delivered that carried the flag
	elapsed              time.Duration // from the first publish to the last confirm or delivery

	product, durability string // empty if the run never reached its queues
	series              *series
}

// result must wait until the connections have stopped.
func (r *run) result() Result {
	c := r.tally.snapshot()
	result := Result{
		published: c.published, delivered: c.delivered, redelivered: c.redelivered, elapsed: max(c.last-r.began, 0),
		ConfirmLatency: r.tally.confirm.total, deliveryLatency: r.tally.delivery.total,
		product: r.product, durability: r.durability, series: &r.series,
	}
	if r.cfg.ConfirmWindow > 0 {
		result.confirmed = c.settled
	}
	counted := c.arrived
	if r.cfg.Consumers == 0 {
		counted = c.settled
	} else if r.cfg.Producers == 0 {
		counted = c.delivered
	}
	result.Rate = perSecond(counted, result.elapsed)
	return result
}

func perSecond(n int64, d time.Duration) float64 {
	if d <= 0 {
		return 0
	}
	return float64(n) / d.Seconds()
}
