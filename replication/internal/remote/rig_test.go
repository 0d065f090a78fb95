package remote_test

import (
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/replication/internal/remote"
	"github.com/siltmq/siltmq/replication/multiraft"
	"github.com/siltmq/siltmq/replication/quorum"
)

// rig is a quorum queue whose one replica is on node 1, and other nodes that
// reach it over connections that a test makes and breaks. It runs on a fake clock.
type rig struct {
	t        *testing.T
	settings queue.Settings
	disk     *fakedisk.Disk
	ledger   *ledger.Ledger
	nodes    []*node
	// homed says that the queue is a classic one after all.
	homed bool

	// Of the present leader.
	server *remote.Server
	local  queue.Queue
	stop   func()
}

func unlimited() queue.Settings {
	return queue.NoLimits()
}

func onRig(t *testing.T, settings queue.Settings, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, settings: settings, disk: fakedisk.New(1)}
		var err error
		r.ledger, err = ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: r.disk, SegmentSize: 1 << 20}})
		r.check(err)
		r.lead()
		defer func() {
			for _, n := range r.nodes {
				n.cut()
				n.stop()
			}
			r.stop()
			r.check(r.ledger.Close())
		}()
		test(r)
	})
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// pass lets time go by, and everything come to rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// rest is pass for as long as anything takes that does not wait for a time-out.
func rest() { pass(100 * time.Millisecond) }

type quietHost struct{}

func (quietHost) DeadLetter([]queue.Letter, queue.Settlement) error { return nil }
func (quietHost) Use(int)                                           {}

func nameOf(node uint64) string { return fmt.Sprint("n", node) }

// lead starts a leader that knows only what is in the replica. These nodes are
// connected to it before it announces the queue.
func (r *rig) lead(present ...*node) {
	log, server := slog.New(slog.DiscardHandler), remote.NewServer(nil)
	config := quorum.Config{
		Self: 1, Ledger: r.ledger, Logger: log, Server: server, Gateway: remote.NewGateway(1, server, nil, nameOf),
		Engine: multiraft.New(multiraft.Config{ID: 1, Ledger: r.ledger, Logger: log}), Classic: classic.New(r.ledger, log),
		Nodes: func() []quorum.Node { return []quorum.Node{{ID: 1, Name: "n1"}} }, LastNodeID: func() uint64 { return 1 },
	}
	r.server = server
	for _, n := range present {
		n.connect()
	}
	typ := quorum.New(config)
	var err error
	r.local, err = typ.Open(meta.Queue{ID: 1, Members: []uint64{1}}, r.settings, quietHost{})
	r.check(err)
	config.Classic.Start()
	r.stop = func() {
		config.Gateway.Close()
		config.Engine.Close()
		server.Close()
		typ.Close()
		config.Classic.Close()
	}
	rest()
}

// useClassic has node 1 serve a classic queue in place of the quorum queue.
func (r *rig) useClassic() {
	r.stop()
	typ, server := classic.New(r.ledger, slog.New(slog.DiscardHandler)), remote.NewServer(nil)
	var err error
	r.local, err = typ.Open(meta.Queue{ID: 2, Durable: true}, r.settings, quietHost{})
	r.check(err)
	typ.Start()
	server.Offer(1, 0, remote.Plain(r.local), quietHost{})
	r.homed, r.server = true, server
	r.stop = func() {
		server.Close()
		typ.Close()
	}
}

// changeLeader replaces the leader. Only these nodes reach the new one.
func (r *rig) changeLeader(present ...*node) {
	r.stop()
	for _, n := range r.nodes {
		n.cut()
	}
	r.lead(present...)
}

func (r *rig) wantCounts(ready, unacked int64) {
	r.t.Helper()
	rest()
	if s := r.local.Status(); s.Ready != ready || s.Unacked != unacked {
		r.t.Fatalf("the queue has %d ready and %d unacknowledged, want %d and %d", s.Ready, s.Unacked, ready, unacked)
	}
}

// node has clients and no replica.
type node struct {
	rig     *rig
	id      uint64
	gateway *remote.Gateway
	queue   *remote.Queue
	stop    func()

	// Of the present connection.
	near, far *lossyConn
	ends      sync.WaitGroup
}

// lossyConn drops what is written to it once it is told to.
type lossyConn struct {
	net.Conn
	losing atomic.Bool
	// onlyOnce has it start losing after the first write.
	onlyOnce bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if c.losing.Load() {
		return len(p), nil
	}
	if c.onlyOnce {
		c.losing.Store(true)
	}
	return c.Conn.Write(p)
}

func (r *rig) addNode() *node {
	n := &node{rig: r, id: uint64(len(r.nodes) + 2)}
	n.start()
	r.nodes = append(r.nodes, n)
	return n
}

func (n *node) start() {
	n.startUnconnected()
	n.connect()
}

func (n *node) startUnconnected() {
	server := remote.NewServer(nil)
	gateway := remote.NewGateway(n.id, server, nil, nameOf)
	n.gateway = gateway
	n.queue = gateway.Open(remote.Spec{ID: 1, Replicated: !n.rig.homed, SingleActive: n.rig.settings.SingleActiveConsumer})
	n.stop = sync.OnceFunc(func() {
		gateway.Close()
		server.Close()
	})
}

func (n *node) connect() { n.dial(false) }

// connectDeaf connects, and loses all that follows the announcement.
func (n *node) connectDeaf() { n.dial(true) }

func (n *node) dial(deaf bool) {
	a, b := net.Pipe()
	near, far, server, gateway := &lossyConn{Conn: a}, &lossyConn{Conn: b}, n.rig.server, n.gateway
	n.near, n.far = near, far
	far.onlyOnce = deaf
	n.ends.Go(func() { server.Serve(far, n.id) })
	n.ends.Go(func() { gateway.Run(near, 1) })
	rest()
}

// cut ends the connection, and none follows until connect.
func (n *node) cut() {
	_ = n.near.Close()
	n.ends.Wait()
}

func (n *node) reset() {
	n.cut()
	rest()
	n.connect()
}

// loseRequests and loseAnswers drop one direction's traffic until the connection ends.
func (n *node) loseRequests() { n.near.losing.Store(true) }
func (n *node) loseAnswers()  { n.far.losing.Store(true) }

// outcome is that of a batch.
type outcome struct {
	refused []int
	err     error
}

// apply returns where the batch's outcome will be.
func (n *node) apply(batch queue.Batch) chan outcome {
	done := make(chan outcome, 1)
	n.gateway.Apply(nil, &batch, func(refused []int, err error) { done <- outcome{refused, err} })
	rest()
	return done
}

// messages returns those whose bodies are the numbers from..to-1.
func (n *node) messages(from, to int) (messages []queue.Message) {
	for i := from; i < to; i++ {
		content := queue.Content{Properties: []byte{0, 0}, Body: []byte(strconv.Itoa(i))}
		messages = append(messages, queue.Message{Content: content, Queues: []queue.Queue{n.queue}, TTL: queue.Unlimited})
	}
	return messages
}

func (n *node) send(from, to int) chan outcome {
	return n.apply(queue.Batch{Messages: n.messages(from, to)})
}

func (n *node) publish(from, to int) {
	n.rig.t.Helper()
	n.rig.wantStored(n.send(from, to))
}

func (r *rig) wantStored(done chan outcome, refused ...int) {
	r.t.Helper()
	if o := r.outcomeOf(done); o.err != nil || !slices.Equal(o.refused, refused) {
		r.t.Fatalf("the batch ended with error %v and refusals %v, want only refusals %v", o.err, o.refused, refused)
	}
}

func (r *rig) outcomeOf(done chan outcome) outcome {
	r.t.Helper()
	rest()
	if len(done) == 0 {
		r.t.Fatal("the batch has no answer")
	}
	return <-done
}

// worker is a client's consumer. It reads only when it is told to.
type worker struct {
	queue.Consumer
	node      *node
	cancelled atomic.Bool
	// got holds its deliveries, by the number in their body.
	got map[int]queue.Delivery
}

func (w *worker) Wake()      {}
func (w *worker) Cancelled() { w.cancelled.Store(true) }

func (n *node) consume(prefetch int) *worker { return n.consumeAt(prefetch, 0) }

func (n *node) consumeAt(prefetch int, priority int64) *worker {
	w := &worker{node: n, got: map[int]queue.Delivery{}}
	var err error
	w.Consumer, err = n.queue.Consume(queue.ConsumerOptions{Sink: w, Prefetch: prefetch, Priority: priority, Window: new(queue.Window)})
	n.rig.check(err)
	rest()
	return w
}

// read takes about budget bytes from the mailbox.
func (w *worker) read(budget int) (numbers []int) {
	rest()
	_, err := w.Read(budget, func(d *queue.Delivery) {
		number, _ := strconv.Atoi(string(d.Body))
		numbers = append(numbers, number)
		w.got[number] = *d
	})
	w.node.rig.check(err)
	return numbers
}

// want reads the mailbox, which must hold just the messages from..to-1, in order.
func (w *worker) want(from, to int) {
	t := w.node.rig.t
	t.Helper()
	var want []int
	for i := from; i < to; i++ {
		want = append(want, i)
	}
	if got := w.read(1 << 20); !slices.Equal(got, want) {
		t.Fatalf("the consumer on node %d got %v, want %v", w.node.id, got, want)
	}
}

func (w *worker) wantNothing() {
	w.node.rig.t.Helper()
	w.want(0, 0)
}

func (w *worker) wantCancelled(want bool) {
	t := w.node.rig.t
	t.Helper()
	rest()
	if got := w.cancelled.Load(); got != want {
		t.Fatalf("the consumer on node %d is cancelled: %t, want %t", w.node.id, got, want)
	}
}

func (w *worker) settlement(outcome queue.Outcome, from, to int) []queue.Settlement {
	s := queue.Settlement{Queue: w.node.queue, Consumer: w.Consumer, Outcome: outcome}
	for i := from; i < to; i++ {
		s.IDs = append(s.IDs, w.got[i].ID)
	}
	return []queue.Settlement{s}
}

func (w *worker) settle(outcome queue.Outcome, from, to int) {
	w.node.apply(queue.Batch{Settlements: w.settlement(outcome, from, to)})
}

func (w *worker) ack(from, to int) { w.settle(queue.Ack, from, to) }
