package remote

import (
	"log/slog"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/queuetest"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// distant is the type of classic queues that are reached only through a Gateway.
type distant struct {
	*classic.Type
	server  *Server
	gateway *Gateway
}

func (d *distant) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	q, err := d.Type.Open(def, settings, host)
	if err != nil {
		return nil, err
	}
	offer := d.server.Offer(def.ID, 0, Plain(q), host)
	return d.gateway.Open(Spec{
		ID: def.ID, Type: d, SingleActive: settings.SingleActiveConsumer, Configured: q.Configure,
		Deleted: func() { q.Delete(); offer.Withdraw() },
	}), nil
}

func (d *distant) Apply(batch *queue.Batch, done func([]int, error)) { d.gateway.Apply(d, batch, done) }

func newGateway(server *Server) *Gateway {
	return NewGateway(1, server, nil, func(uint64) string { return "n1" })
}

func start(t *testing.T) queue.Type {
	l, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 64 << 10}})
	if err != nil {
		t.Fatal(err)
	}
	d := &distant{Type: classic.New(l, slog.New(slog.DiscardHandler)), server: NewServer(nil)}
	d.gateway = newGateway(d.server)
	t.Cleanup(func() {
		d.gateway.Close()
		d.server.Close()
		d.Close()
		if err := l.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func TestContract(t *testing.T) {
	queuetest.Run(t, start, queuetest.AtomicTransactions, queuetest.Nearness)
}

func TestCloseRefusesWhatWaitsForALeader(t *testing.T) {
	server := NewServer(nil)
	defer server.Close()
	g := newGateway(server)
	batch := queue.Batch{Messages: []queue.Message{{Queues: []queue.Queue{g.Open(Spec{ID: 1, Replicated: true})}}}}
	refusals := 0
	count := func(refused []int, _ error) { refusals += len(refused) }
	g.Apply(nil, &batch, count)
	if refusals != 0 {
		t.Fatal("a publish did not wait for a leader")
	}
	g.Close()
	if g.Apply(nil, &batch, count); refusals != 2 {
		t.Fatalf("%d of the publishes before and after Close were refused, want both", refusals)
	}
}

type idleHost struct{}

func (idleHost) DeadLetter([]queue.Letter, queue.Settlement) error { return nil }
func (idleHost) Use(int)                                           {}

func TestSettlementFromBeforeALostConnectionIsIgnored(t *testing.T) {
	typ := start(t)
	typ.Start()
	q, err := typ.Open(meta.Queue{ID: 1}, queue.NoLimits(), idleHost{})
	if err != nil {
		t.Fatal(err)
	}
	get := func() (id uint64) {
		t.Helper()
		for found, deadline := false, time.Now().Add(10*time.Second); !found; time.Sleep(time.Millisecond) {
			found, err = q.Get(false, func(d *queue.Delivery, _ int64) { id = d.ID })
			if time.Now().After(deadline) {
				t.Fatalf("the message is not in the queue: %v", err)
			}
		}
		return id
	}
	settle := func(outcome queue.Outcome, id uint64) {
		typ.Apply(&queue.Batch{Settlements: []queue.Settlement{{Queue: q, Outcome: outcome, IDs: []uint64{id}}}}, func([]int, error) {})
	}
	typ.Apply(&queue.Batch{Messages: []queue.Message{{Queues: []queue.Queue{q}, TTL: queue.Unlimited}}}, func([]int, error) {})
	stale := get()
	standIn := q.(*Queue)
	standIn.mu.Lock()
	pipe := standIn.route.link.pipe
	standIn.mu.Unlock()
	pipe.Close()
	fresh := get()
	settle(queue.Ack, stale)
	settle(queue.Requeue, fresh)
	get()
}

func TestAnswerThatIsCutShortConfirmsNothing(t *testing.T) {
	server := NewServer(nil)
	defer server.Close()
	g := newGateway(server)
	defer g.Close()
	batch := queue.Batch{Messages: []queue.Message{{Queues: []queue.Queue{g.Open(Spec{ID: 1, Replicated: true})}}}}
	g.Apply(nil, &batch, func(refused []int, err error) {
		if len(refused) == 0 && err == nil {
			t.Error("the publish was confirmed")
		}
	})
	if g.receive(new(link), kindStored, []byte{1, 1, 1, 9, 'f'}) == nil {
		t.Error("the answer was taken")
	}
}
