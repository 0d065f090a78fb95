//go:build linux && (tools || soak)

package stress

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// quiet is how long publishers may stand still before the run moves on without
// them. It decides when things happen, and never whether a seed passes.
const quiet = 700 * time.Millisecond

// run is one seed's.
type run struct {
	t     *testing.T
	shape shape
	began time.Time

	broker      *harness.Broker
	disk        string // where it is mounted
	ballastSize int64
	filled      bool // the ballast took all that was free
	life        atomic.Pointer[life]
	killed      atomic.Bool  // at any time so far
	floods      atomic.Int64 // odd while idle sockets are held

	flows      []*flow // with the bystander's last
	bystander  *bystander
	publishers []*publisher // without the bystander's
	received   atomic.Int64 // copies, without the bystander's

	// ctx ends with the first fault, or with the run. Before that, draining is
	// done when the drain begins, and ending when the bystander is to finish.
	ctx, draining, ending context.Context
	cancel                context.CancelCauseFunc
	drain, end            context.CancelFunc
	clients, httpClients  sync.WaitGroup

	mu         sync.Mutex
	reached    map[milestone]bool
	peakMemory int64
	story      []string
}

func newRun(t *testing.T, seed uint64) *run {
	d := dice{rand.New(rand.NewPCG(seed, 0))}
	r := &run{t: t, shape: drawShape(d), began: time.Now(), reached: map[milestone]bool{}}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	r.draining, r.drain = context.WithCancel(r.ctx)
	r.ending, r.end = context.WithCancel(r.ctx)
	for id, s := range r.shape.Flows {
		r.flows = append(r.flows, newFlow(id, s, d))
	}
	r.bystander = newBystander(r, len(r.flows), d)
	r.flows = append(r.flows, r.bystander.flow)
	return r
}

// direct takes the run through its phases.
func (r *run) direct() {
	r.newBroker()
	defer r.stop()
	r.startBroker()
	if status, answer := harness.NewAdmin(r.t, r.broker.HTTPURL).Do(http.MethodPost, definitions(r.flows), "definitions"); status/100 != 2 {
		r.t.Fatalf("declaring the queues: %d %s", status, answer)
	}
	r.startBystander()
	r.logf("publishing")
	r.startWorkload()

	early := slices.DeleteFunc(slices.Clone(r.shape.Events), func(e event) bool { return e.At > 1 })
	for _, e := range early {
		r.awaitPublished(e.At)
		r.perform(e)
	}
	r.awaitPublished(1)
	r.sleep(r.shape.Hold)
	r.awaitBystander("beside the backlog")

	r.logf("draining, with %d messages sent and %d copies received", r.sent(), r.received.Load())
	r.drain()
	for _, e := range r.shape.Events[len(early):] {
		r.sleep(time.Duration((e.At - 1) * float64(time.Second)))
		r.perform(e)
	}
	r.awaitBystander("during the drain")
	r.finish()
}

func (r *run) startWorkload() {
	for _, f := range r.flows[:len(r.shape.Flows)] {
		r.startConsumers(f, func() { r.received.Add(1) })
		for i := range f.Publishers {
			p := &publisher{run: r, flow: f, next: i, nextBurst: func() int { return f.Burst }}
			r.publishers = append(r.publishers, p)
			r.clients.Go(p.work)
		}
	}
	r.clients.Go(r.watchBudgets)
	for i := range r.shape.HTTPClients {
		r.httpClients.Go(func() { r.useHTTP(uint64(i + r.shape.Flows[0].Messages)) })
	}
}

func (r *run) startConsumers(f *flow, progress func()) {
	for stage, queues := range f.stages {
		s := &f.Stages[stage]
		for share := range slices.Chunk(queues, (len(queues)+s.Connections-1)/s.Connections) {
			c := &consumer{stageShape: s, run: r, flow: f, queues: share, progress: progress}
			r.clients.Go(c.work)
		}
	}
}

func (r *run) sent() (messages int64) {
	for _, p := range r.publishers {
		messages += p.sent.Load()
	}
	return messages
}

func (r *run) published() bool {
	return !slices.ContainsFunc(r.publishers, func(p *publisher) bool { return !p.done.Load() })
}

// awaitPublished waits for a share of all messages, or until publishers cannot go on.
func (r *run) awaitPublished(share float64) {
	total := 0
	for _, f := range r.shape.Flows {
		total += f.Messages
	}
	last, since := r.sent(), time.Now()
	for r.ctx.Err() == nil && time.Since(since) < quiet {
		sent := r.sent()
		if r.published() || share < 1 && float64(sent) >= share*float64(total) {
			return
		}
		if sent != last {
			last, since = sent, time.Now()
		}
		r.sleep(2 * time.Millisecond)
	}
}

// await polls a condition, and ends the test at any client's fault. Its patience
// starts anew whenever progress, which may be nil, returns a new value.
func (r *run) await(complaint string, progress func() int64, condition func() error) {
	r.t.Helper()
	var last int64
	for since := time.Now(); ; {
		began := time.Now()
		err := condition()
		if r.ctx.Err() != nil {
			r.t.Fatal(context.Cause(r.ctx))
		}
		if err == nil {
			return
		}
		if progress != nil && progress() != last {
			last, since = progress(), time.Now()
		}
		if began.Sub(since) > harness.Patience {
			r.saveGoroutines()
			r.t.Fatalf("%s: after %v, %v", complaint, harness.Patience, err)
		}
		r.sleep(5*time.Millisecond + 3*time.Since(began)) // a costly condition must leave the broker time
	}
}

func (r *run) awaitDrain() { <-r.draining.Done() }

func (r *run) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-r.ctx.Done():
	}
}

// failf ends the run, from any goroutine. Only the first fault counts.
func (r *run) failf(format string, args ...any) { r.cancel(fmt.Errorf(format, args...)) }

// stop ends all clients.
func (r *run) stop() {
	r.cancel(nil)
	r.httpClients.Wait()
	r.clients.Wait()
	r.noteAlarms()
}
