package broker_test

// This file is the recipe for a queue type. It adds "ring", which keeps its
// latest messages in memory and dead-letters those that it overwrites. There are
// four steps, and none of them changes the core:
//
//  1. Write a queue.Type, and describe it by queue.Traits.
//  2. Write its queue.Queue.
//  3. Write its queue.Consumer.
//  4. Register it in Config.Types, as startBroker does.
//
// The core then gives it declarations, permissions, policies, routing and the
// routing of dead letters. To stay short, the ring leaves out length limits, expiry,
// consumer priorities, exclusive consumers, conditional deletion and transactions.
// A real type must honour or refuse each, and should pass internal/core/queuetest.

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/meta"
	"github.com/siltmq/siltmq/broker/queue"
)

// Step 1: the type. The core compares types with ==, so use a pointer.
type ringType struct{ defaultSize int }

// Traits names the ring's own argument. The core checks it at a declaration, and refuses it on other types.
func (t *ringType) Traits() queue.Traits {
	return queue.Traits{NoSharedPrefetch: true, Arguments: []queue.Argument{{Name: "x-ring-size", Check: checkRingSize}}}
}

func checkRingSize(value any) error {
	if size, _ := value.(int32); size < 1 {
		return errors.New("expected a positive 32-bit integer")
	}
	return nil
}

// Open is called for each declaration, and at each start for the queues that exist.
func (t *ringType) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	q := &ring{typ: t, host: host, size: t.defaultSize, settings: settings, unacked: map[uint64]queue.Delivery{}}
	if size, set := def.Arguments["x-ring-size"].(int32); set {
		q.size = int(size)
	}
	return q, nil
}

func (t *ringType) Start() {}

// Apply gets the whole batch, and does the part that concerns its own queues.
// A type that stores messages calls done later, once they are safe.
func (t *ringType) Apply(batch *queue.Batch, done func(refused []int, err error)) {
	var err error
	for _, m := range batch.Messages {
		for _, to := range m.Queues {
			if q, isRing := to.(*ring); isRing && q.typ == t {
				err = errors.Join(err, q.deadLetter(q.add(m.Content), queue.Overflow))
			}
		}
	}
	for _, s := range batch.Settlements {
		if q, isRing := s.Queue.(*ring); isRing && q.typ == t {
			err = errors.Join(err, q.deadLetter(q.settle(s), queue.Rejected))
		}
	}
	done(nil, err)
}

// Step 2: the queue. All of its methods may be called at once.
type ring struct {
	typ  *ringType
	host queue.Host
	size int

	mu        sync.Mutex
	settings  queue.Settings
	lastID    uint64
	ready     []queue.Delivery
	unacked   map[uint64]queue.Delivery
	consumers []*ringConsumer
}

// locked runs change under the lock, and then wakes the consumers that have something to read.
func (r *ring) locked(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
	for _, c := range r.consumers {
		if c.canRead() {
			c.Sink.Wake()
		}
	}
}

// add returns what it overwrote. It copies the message, whose bytes are the publisher's.
func (r *ring) add(m queue.Content) (overwritten []queue.Delivery) {
	for _, part := range []*[]byte{&m.Exchange, &m.RoutingKey, &m.HiddenKeys, &m.Properties, &m.Body} {
		*part = bytes.Clone(*part)
	}
	r.locked(func() {
		r.lastID++
		r.ready = append(r.ready, queue.Delivery{Content: m, ID: r.lastID})
		excess := max(len(r.ready)-r.size, 0)
		overwritten = r.ready[:excess]
		r.ready = r.ready[excess:]
	})
	return overwritten
}

// settle returns what was rejected.
func (r *ring) settle(s queue.Settlement) (rejected []queue.Delivery) {
	r.locked(func() {
		var returned []queue.Delivery
		for _, id := range s.IDs {
			d := r.unacked[id]
			delete(r.unacked, id)
			switch s.Outcome {
			case queue.Reject:
				rejected = append(rejected, d)
			case queue.Requeue, queue.Unseen:
				d.Redelivered = d.Redelivered || s.Outcome == queue.Requeue
				returned = append(returned, d)
			}
		}
		r.ready = append(returned, r.ready...)
		if c, ok := s.Consumer.(*ringConsumer); ok {
			c.unacked -= len(s.IDs)
		}
	})
	return rejected
}

// deadLetter must not have the lock, since the letters may be routed back to this queue.
func (r *ring) deadLetter(dead []queue.Delivery, reason queue.Reason) error {
	var letters []queue.Letter
	for _, d := range dead {
		letters = append(letters, queue.Letter{Content: d.Content, Reason: reason})
	}
	r.mu.Lock()
	wanted := r.settings.DeadLetters
	r.mu.Unlock()
	if !wanted || len(letters) == 0 {
		return nil
	}
	return r.host.DeadLetter(letters, queue.Settlement{})
}

func (r *ring) Type() queue.Type { return r.typ }

// Configure follows a change of policy.
func (r *ring) Configure(settings queue.Settings) { r.locked(func() { r.settings = settings }) }

func (r *ring) Status() queue.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return queue.Status{Ready: int64(len(r.ready)), Unacked: int64(len(r.unacked)), Consumers: len(r.consumers)}
}

func (r *ring) Consume(options queue.ConsumerOptions) (queue.Consumer, error) {
	c := &ringConsumer{ConsumerOptions: options, ring: r}
	r.locked(func() { r.consumers = append(r.consumers, c) })
	return c, nil
}

func (r *ring) Purge() (count int64, _ error) {
	r.locked(func() {
		count = int64(len(r.ready))
		r.ready = nil
	})
	return count, nil
}

func (r *ring) Delete() int64 {
	count, _ := r.Purge()
	r.locked(func() {
		for _, c := range r.consumers {
			c.Sink.Cancelled()
		}
	})
	return count
}

// What a type does not offer, it refuses with an Error that the client is shown.
var errNotOffered = &broker.Error{Kind: broker.Unsupported, Text: "ring queues do not offer that"}

func (r *ring) Get(bool, func(*queue.Delivery, int64)) (bool, error) { return false, errNotOffered }
func (r *ring) Search(queue.Search) (queue.Page, error)              { return queue.Page{}, errNotOffered }
func (r *ring) Starved() bool                                        { return false }

func (r *ring) Seal(ifUnused, ifEmpty bool) (unseal func(), err error) {
	if ifUnused || ifEmpty {
		return nil, errNotOffered
	}
	return func() {}, nil
}

// Step 3: the consumer. The queue wakes its Sink, and the front end then calls Read.
type ringConsumer struct {
	queue.ConsumerOptions
	ring    *ring
	unacked int
}

func (c *ringConsumer) canRead() bool { return len(c.ring.ready) > 0 && c.unacked < c.Prefetch }

func (c *ringConsumer) Read(_ int, visit func(*queue.Delivery)) (more bool, err error) {
	q := c.ring
	q.mu.Lock()
	if !c.canRead() {
		q.mu.Unlock()
		return false, nil
	}
	d := q.ready[0]
	q.ready = q.ready[1:]
	if !c.NoAck {
		q.unacked[d.ID] = d
		c.unacked++
	}
	more = c.canRead()
	q.mu.Unlock()
	visit(&d) // which may wait for a socket, and so must not have the lock
	return more, nil
}

func (c *ringConsumer) SetPrefetch(n int) { c.ring.locked(func() { c.Prefetch = n }) }
func (c *ringConsumer) Resume()           {}
func (c *ringConsumer) Active() bool      { return true }

func (c *ringConsumer) Cancel() {
	q := c.ring
	q.locked(func() {
		q.consumers = slices.DeleteFunc(q.consumers, func(other *ringConsumer) bool { return other == c })
	})
}

// Step 4: register the type under its x-queue-type. Policies select it as "ring_queues".
func startBroker(t *testing.T) *broker.Broker {
	b, err := broker.New(broker.Config{
		Definitions: meta.NewMemory(),
		Types:       map[string]queue.Type{broker.ClassicType: newClassicType(t), "ring": &ringType{defaultSize: 100}},
	})
	must(t, err)
	t.Cleanup(b.Close)
	must(t, b.Put(meta.VHost{Name: "/"}))
	return b
}

func TestAQueueTypeHasAnArgumentOfItsOwn(t *testing.T) {
	s, err := startBroker(t).ConnectTrusted("/", nil)
	must(t, err)
	for _, c := range []struct {
		queueType string
		argument  string
		value     int32
		want      string
	}{
		{"ring", "x-ring-size", 0, "invalid arg 'x-ring-size' for queue 'q' in vhost '/': expected a positive 32-bit integer"},
		{"ring", "x-max-priority", 3, "invalid arg 'x-max-priority' for queue 'q' in vhost '/': ring queues do not take it"},
		{"classic", "x-ring-size", 3, "invalid arg 'x-ring-size' for queue 'q' in vhost '/': classic queues do not take it"},
		{"ring", "x-ring-size", 3, "<nil>"},
		{"ring", "x-ring-size", 4, "inequivalent arg 'x-ring-size' for queue 'q' in vhost '/': received '4' but current is '3'"},
	} {
		_, err := s.DeclareQueue(meta.Queue{Name: "q", Arguments: map[string]any{"x-queue-type": c.queueType, c.argument: c.value}}, false)
		if fmt.Sprint(err) != c.want {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
}

func TestAQueueTypeWorksBesideClassicQueues(t *testing.T) {
	b := startBroker(t)
	s, err := b.ConnectTrusted("/", nil)
	must(t, err)
	for name, arguments := range map[string]map[string]any{"latest": {"x-queue-type": "ring", "x-ring-size": int32(3)}, "all": nil, "dead": nil} {
		_, err := s.DeclareQueue(meta.Queue{Name: name, Arguments: arguments}, false)
		must(t, err)
	}
	must(t, s.Bind(meta.Binding{Source: "amq.fanout", Destination: "latest"}))
	must(t, s.Bind(meta.Binding{Source: "amq.fanout", Destination: "all"}))
	must(t, b.Put(meta.Policy{
		VHost: "/", Name: "rings", ApplyTo: "ring_queues",
		Definition: []byte(`{"dead-letter-exchange": "", "dead-letter-routing-key": "dead"}`),
	}))
	if ring, classic := b.Queue("/", "latest").Policy(), b.Queue("/", "all").Policy(); ring.Policy != "rings" || classic.Policy != "" {
		t.Fatalf("the ring has %+v, and the classic queue %+v", ring, classic)
	}

	// The fourth message overwrites the first.
	p := s.NewPublisher(nil, nil)
	for _, body := range strings.Fields("a b c d") {
		_, err := p.Add([]broker.Publishing{{Exchange: []byte("amq.fanout"), Properties: []byte{0, 0}, Body: []byte(body)}})
		must(t, err)
	}
	send(t, p)

	// Credit lets two through. One is acknowledged and one rejected, which makes room for the last.
	channel, err := s.OpenChannel(1)
	must(t, err)
	sink := make(wakeups, 1)
	consumer, err := channel.Consume(broker.Subscription{Queue: "latest", Prefetch: 2}, sink)
	must(t, err)
	ids := receive(t, consumer, sink, "bc")
	p.Settle(&consumer.Source, queue.Ack, ids[:1])
	p.Settle(&consumer.Source, queue.Reject, ids[1:])
	send(t, p)
	p.Settle(&consumer.Source, queue.Ack, receive(t, consumer, sink, "d"))
	send(t, p)
	consumer.Cancel()

	if status := b.Queue("/", "latest").Status(); status != (queue.Status{}) {
		t.Errorf("the ring is left with %+v", status)
	}
	wantBodies(t, s, "all", "abcd")
	dead := wantBodies(t, s, "dead", "ac")
	for i, reason := range []queue.Reason{queue.Overflow, queue.Rejected} {
		filter := queue.Filter{Header: "x-first-death-reason", HeaderValue: new(string(reason))}
		if !filter.Matches(&dead[i].Content) {
			t.Errorf("dead letter %d did not die of %s", i, reason)
		}
	}
}
