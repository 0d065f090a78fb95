package amqp

import (
	"fmt"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// patience is how long a test waits for something that must happen.
const patience = 15 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a whole broker in this process.
type rig struct {
	testing.TB
	disk        *fakedisk.Disk
	definitions *meta.Memory
	ledger      *ledger.Ledger
	broker      *broker.Broker
	server      *Server
	admin       *broker.Session
	stop        func()
	// address opens a port when first called.
	address func() string
}

func newRig(t testing.TB) *rig { return startOnFake(t, fakedisk.New(1), nil) }

func startOnFake(t testing.TB, d *fakedisk.Disk, definitions *meta.Memory) *rig {
	r := start(t, "/messages", msgstore.Options{FS: d, SegmentSize: 64 << 10}, definitions)
	r.disk = d
	return r
}

// start takes nil definitions for those of a new node.
func start(t testing.TB, dir string, options msgstore.Options, definitions *meta.Memory) *rig {
	r := &rig{TB: t, definitions: definitions}
	if definitions == nil {
		r.definitions = meta.NewMemory()
		_, err := r.definitions.Submit(
			meta.Put(meta.VHost{Name: "/"}),
			meta.Put(meta.User{Name: "guest", PasswordHash: password.Hash("guest"), Algorithm: password.SHA256}),
			meta.Put(meta.Permission{User: "guest", VHost: "/", Configure: ".*", Write: ".*", Read: ".*"}),
		)
		r.ok(err)
	}
	var err error
	r.ledger, err = ledger.Open(dir, ledger.Options{Store: options})
	r.ok(err)
	classics := classic.New(r.ledger, slog.New(slog.DiscardHandler))
	memory := budget.NewMemory(1 << 30)
	r.broker, err = broker.New(broker.Config{Memory: memory, Definitions: r.definitions, Types: map[string]queue.Type{broker.ClassicType: classics}})
	r.ok(err)
	r.admin, err = r.broker.ConnectTrusted("/", nil)
	r.ok(err)
	r.server = NewServer(r.broker, Config{Memory: memory, Spill: &budget.Spill{FS: fakedisk.New(2), Dir: "/"}})
	r.address = sync.OnceValue(func() string {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		r.ok(err)
		r.server.Serve(listener)
		return listener.Addr().String()
	})
	r.stop = sync.OnceFunc(func() {
		r.server.Close()
		r.broker.Close()
		classics.Close()
		failed := r.ledger.Store().Err() != nil
		if err := r.ledger.Close(); err != nil && !failed {
			t.Error(err)
		}
		s := r.server.front
		r.is([]int64{s.PartialBytes(), s.Spill.Bytes(), s.Memory.Blocked.Used()}, []int{0, 0, 0})
		for _, part := range s.Memory.Usage() {
			if part.Used != 0 {
				t.Errorf("%d bytes are still charged for %s", part.Used, part.Name)
			}
		}
	})
	t.Cleanup(r.stop)
	return r
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// is compares by printed form.
func (r *rig) is(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Fatalf("got %.300s, want %.300s", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (r *rig) await(what string, holds func() bool) {
	r.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("gave up waiting for %s", what)
		}
	}
}

func (r *rig) declare(name string, arguments wire.Table) {
	r.Helper()
	_, err := r.admin.DeclareQueue(meta.Queue{Name: name, Durable: true, Arguments: arguments}, false)
	r.ok(err)
}

func (r *rig) status(name string) queue.Status {
	q, err := r.admin.CheckQueue(name)
	r.ok(err)
	return q.Status
}

// holds waits for a queue's counts.
func (r *rig) holds(name string, ready, unacked int64) {
	r.Helper()
	r.await(fmt.Sprintf("%d ready and %d unacknowledged in %s", ready, unacked, name), func() bool {
		status := r.status(name)
		return status.Ready == ready && status.Unacked == unacked
	})
}

// drain takes the bodies of a queue's ready messages.
func (r *rig) drain(name string) (bodies []string) {
	for found := true; found; {
		var err error
		found, err = r.admin.Get(name, true, func(d *queue.Delivery, _ *broker.Source, _ int64) { bodies = append(bodies, string(d.Body)) })
		r.ok(err)
	}
	return bodies
}

func (r *rig) awaitNoClients() {
	r.Helper()
	r.await("the connections to end", func() bool { return len(r.broker.Sessions()) == 0 })
}

// stockChannel opens a channel of amqp091-go on a connection of its own.
func (r *rig) stockChannel() *amqp091.Channel {
	conn, err := amqp091.Dial("amqp://guest:guest@" + r.address())
	r.ok(err)
	r.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	r.ok(err)
	return ch
}
