package cluster_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	burst    = 20
	bodySize = 200
	// A message's number is its worker's index above its own sequence number.
	workerShift = 32
)

// load publishes to two quorum queues at once. Workers consume from live, which
// shows what consumers see. Nobody touches kept until the end, so it shows just
// what was enqueued, with no redelivery to hide a duplicate behind.
type load struct {
	t                    testing.TB
	exchange, live, kept string
	workers              []*worker
	stopping             atomic.Bool
	history              history

	mu sync.Mutex
	// unflagged counts, for each delivered message, the deliveries that claimed to be its first.
	unflagged map[uint64]int
	altered   int
}

// worker is one connection, with a publisher and a consumer.
type worker struct {
	node                 *harness.Broker
	conn                 *amqp.Connection
	confirmed, delivered atomic.Uint64
	// longestGap is the longest time from one burst's confirms to the next one's, in nanoseconds.
	longestGap atomic.Int64
	// doomed says that the node goes, and the connection with it.
	doomed               bool
	published, consuming chan error
}

// startLoad has the queues led by leader, and a worker on every node.
func startLoad(t testing.TB, c *harness.Cluster, leader *harness.Broker) *load {
	t.Helper()
	name := harness.Name()
	l := &load{t: t, exchange: name, live: name + "-live", kept: name + "-kept", unflagged: map[uint64]int{}}
	client := connect(t, leader)
	check(t, client.ExchangeDeclare(name, "fanout", true, false, false, false, nil))
	for _, queue := range []string{l.live, l.kept} {
		quorumQueue(t, client, queue)
		check(t, client.QueueBind(queue, "", name, false, nil))
	}
	for _, node := range c.Nodes {
		l.addWorker(node)
	}
	l.awaitProgress(c.Nodes...)
	return l
}

func (l *load) addWorker(node *harness.Broker) {
	l.t.Helper()
	client := connect(l.t, node)
	w := &worker{node: node, conn: client.Conn, published: make(chan error, 1), consuming: make(chan error, 1)}
	first, deliveries := uint64(len(l.workers))<<workerShift, client.Sibling().Subscribe(l.live, 50)
	l.workers = append(l.workers, w)
	go func() { w.published <- l.publish(w, client.Channel, first) }()
	go func() { w.consuming <- l.consume(w, deliveries) }()
}

func (l *load) publish(w *worker, ch *amqp.Channel, next uint64) (err error) {
	lastConfirm := time.Now()
	for ; !l.stopping.Load(); time.Sleep(5 * time.Millisecond) {
		var confirms [burst]*amqp.DeferredConfirmation
		first := next
		l.history.sent(first)
		for i := range confirms {
			if confirms[i], err = ch.PublishWithDeferredConfirm(l.exchange, "", false, false, harness.Persistent(harness.Body(next, bodySize))); err != nil {
				return err
			}
			next++
		}
		for _, confirm := range confirms {
			if !confirm.Wait() {
				return fmt.Errorf("message %d was refused (channel closed: %t)", w.confirmed.Load(), ch.IsClosed())
			}
			w.confirmed.Add(1)
		}
		now := time.Now()
		if gap := int64(now.Sub(lastConfirm)); gap > w.longestGap.Load() {
			w.longestGap.Store(gap)
		}
		lastConfirm = now
		l.history.confirmed(first)
	}
	return nil
}

func (l *load) consume(w *worker, deliveries <-chan amqp.Delivery) error {
	for d := range deliveries {
		number, intact := harness.Number(d.Body)
		l.mu.Lock()
		count := l.unflagged[number]
		if !d.Redelivered {
			count++
		}
		if l.unflagged[number] = count; !intact {
			l.altered++
		}
		l.mu.Unlock()
		w.delivered.Add(1)
		if err := d.Ack(false); err != nil {
			return err
		}
	}
	return errors.New("the consumer was cancelled or disconnected")
}

func (l *load) workersOn(nodes ...*harness.Broker) (workers []*worker) {
	for _, node := range nodes {
		for _, w := range l.workers {
			if w.node == node && !w.doomed {
				workers = append(workers, w)
			}
		}
	}
	return workers
}

// doom comes before a node is killed or stopped.
func (l *load) doom(node *harness.Broker) {
	for _, w := range l.workersOn(node) {
		w.doomed = true
	}
}

func (l *load) wantUnharmed(w *worker) {
	l.t.Helper()
	select {
	case err := <-w.published:
		l.t.Fatalf("the publisher on %s: %v", w.node.Name, err)
	case err := <-w.consuming:
		l.t.Fatalf("the consumer on %s: %v", w.node.Name, err)
	default:
	}
}

// awaitProgress waits until the workers on these nodes have had confirms for
// messages that they had not yet sent, and then deliveries. It returns when the
// confirms had come.
func (l *load) awaitProgress(nodes ...*harness.Broker) time.Time {
	l.t.Helper()
	workers := l.workersOn(nodes...)
	await := func(what string, counter func(*worker) *atomic.Uint64, more uint64) {
		l.t.Helper()
		var before []uint64
		for _, w := range workers {
			before = append(before, counter(w).Load())
		}
		harness.Eventually(l.t, func() error {
			for i, w := range workers {
				if l.wantUnharmed(w); counter(w).Load() <= before[i]+more {
					return fmt.Errorf("%s on %s have stopped at %d", what, w.node.Name, counter(w).Load())
				}
			}
			return nil
		})
	}
	await("confirms", func(w *worker) *atomic.Uint64 { return &w.confirmed }, burst)
	confirmed := time.Now()
	await("deliveries", func(w *worker) *atomic.Uint64 { return &w.delivered }, 0)
	return confirmed
}

// finish ends the load, checks both queues through node, and deletes them.
func (l *load) finish(node *harness.Broker) {
	t := l.t
	t.Helper()
	l.stopping.Store(true)
	for _, w := range l.workers {
		if err := harness.Receive(t, w.published); err != nil && !w.doomed {
			t.Fatalf("the publisher on %s: %v", w.node.Name, err)
		}
	}
	client := connect(t, node)
	l.checkKept(client)
	l.checkLive(client)
	for _, queue := range []string{l.live, l.kept} {
		_, err := client.QueueDelete(queue, false, false, false)
		check(t, err)
	}
	check(t, client.Conn.Close())
}

func (l *load) checkKept(client *harness.Client) {
	t := l.t
	t.Helper()
	client.SendText("", l.kept, "end")
	next := make([]uint64, len(l.workers))
	var stored []uint64
	for deliveries := client.Subscribe(l.kept, 0); ; {
		d := harness.Receive(t, deliveries)
		if string(d.Body) == "end" {
			break
		}
		number, intact := harness.Number(d.Body)
		if !intact {
			t.Fatalf("message %#x was altered", number)
		}
		i, sequence := number>>workerShift, number&(1<<workerShift-1)
		if sequence != next[i] {
			t.Fatalf("the queue holds message %d from %s where %d belongs", sequence, l.workers[i].node.Name, next[i])
		}
		next[i]++
		stored = append(stored, number)
	}
	if !l.history.explains(stored) {
		t.Fatal("the order of the queue is not linearizable")
	}
	for i, w := range l.workers {
		if confirmed := w.confirmed.Load(); next[i] < confirmed || next[i] > confirmed && !w.doomed {
			t.Fatalf("the queue holds %d messages from %s, which had %d confirmed", next[i], w.node.Name, confirmed)
		}
	}
}

func (l *load) checkLive(client *harness.Client) {
	t := l.t
	t.Helper()
	harness.Eventually(t, func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		for i, w := range l.workers {
			for sequence := range w.confirmed.Load() {
				if count, delivered := l.unflagged[uint64(i)<<workerShift|sequence]; !delivered {
					return fmt.Errorf("message %d from %s was confirmed and never delivered", sequence, w.node.Name)
				} else if count > 1 {
					t.Fatalf("message %d from %s was delivered %d times without the redelivered flag", sequence, w.node.Name, count)
				}
			}
		}
		if l.altered > 0 {
			t.Fatalf("%d deliveries were altered", l.altered)
		}
		return nil
	})
	var survivors []*worker
	for _, w := range l.workers {
		if !w.doomed {
			survivors = append(survivors, w)
		}
	}
	client.AwaitCounts(l.live, 0, len(survivors))
	for _, w := range survivors {
		l.wantUnharmed(w)
		check(t, w.conn.Close())
	}
}
