//go:build simulation

package world

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	publishPause = 800 * time.Millisecond
	// maxUnconfirmed is where a publisher waits.
	maxUnconfirmed = 24
	// retryPause is how long a client may wait before it connects again.
	retryPause = time.Second
)

// quorumQueue declares a queue of three replicas with no delivery limit, unless arguments says otherwise.
func quorumQueue(name string, arguments wire.Table) *wire.QueueDeclare {
	all := wire.Table{"x-queue-type": broker.QuorumType, "x-delivery-limit": int64(-1)}
	maps.Copy(all, arguments)
	return &wire.QueueDeclare{Queue: name, Durable: true, Arguments: all}
}

func classicQueue(name string, arguments wire.Table) *wire.QueueDeclare {
	return &wire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments}
}

// eitherQueue declares a queue of either type, and tells h what may befall it.
func (a *actor) eitherQueue(h *history, name string, arguments wire.Table) *wire.QueueDeclare {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.oneIn(3) {
		a.note("%s is a classic queue", name)
		h.expectClassic(name)
		return classicQueue(name, arguments)
	}
	h.replicated = true
	return quorumQueue(name, arguments)
}

// request makes the requests through one node after another, until one has answered them all.
func (a *actor) request(vhost string, requests ...wire.Method) {
	for ; ; a.sleep(retryPause) {
		n := a.anyNode()
		a.announce(n)
		if s := a.connectWith(n, vhost, requests...); s != nil {
			a.note("%s answered %s", n.name, describe(requests[len(requests)-1]))
			s.close()
			return
		}
	}
}

func describe(request wire.Method) string {
	text, _ := json.Marshal(request) // it always encodes
	return fmt.Sprintf("%v %.80s", request.ID(), text)
}

// keepDeclared declares a queue now, and again whenever it has gone with its node.
func (a *actor) keepDeclared(declare *wire.QueueDeclare) {
	a.request("/", declare)
	a.spawn(&a.producers, func(a *actor) {
		for a.pause(2 * time.Second) {
			if !a.exists(declare.Queue) {
				a.request("/", declare)
			}
		}
	})
}

// startPublishers starts so many on different nodes, which later roam. compose returns their next message.
func (a *actor) startPublishers(count int, vhost string, compose func(*actor) *message) {
	for _, i := range a.random.Perm(a.mix.nodes)[:count] {
		a.spawn(&a.producers, func(a *actor) {
			for n := a.member(nodeName(i)); a.pause(retryPause); n = a.anyNode() {
				if s := a.connectWith(n, vhost, &wire.ConfirmSelect{}); s != nil {
					a.publishOn(s, compose)
					s.close()
				}
			}
		})
	}
}

// publishOn returns once all is answered, so a publish that never is keeps its producer from finishing.
func (a *actor) publishOn(s *session, compose func(*actor) *message) {
	hasRoom := func() bool { return len(s.unconfirmed) < maxUnconfirmed }
	for !a.oneIn(100) && s.until(hasRoom) && a.pause(publishPause) && s.alive() {
		batch := make([]*message, 1+a.random.IntN(3))
		for i := range batch {
			batch[i] = compose(a)
		}
		s.publish(batch...)
	}
	s.awaitConfirms()
}

// A consumer describes the clients of one queue.
type consumer struct {
	history      *history
	vhost, queue string
	// paces are those that a subscription may have. Nil means the brisk ones.
	paces []pace
	// decide runs under world.mu. Nil acknowledges all, in order.
	decide func(*actor, *delivery) verdict
}

// A pace is a prefetch, and how long deliveries may lie before they are looked at.
type pace struct {
	prefetch int
	maxDelay time.Duration
}

var (
	fastPaces = []pace{{3, 300 * time.Millisecond}, {10, 500 * time.Millisecond}, {100, 500 * time.Millisecond}}
	// unevenPaces lets one consumer hold many messages while another would race ahead.
	unevenPaces = []pace{{2, 200 * time.Millisecond}, {100, 5 * time.Second}}
)

// shuffle settles deliveries out of order, and requeues some.
func shuffle(a *actor, _ *delivery) verdict {
	return oneOf(a.random, ack, ack, ack, ack, ack, ack, ack, ack, keep, keep, keep, requeue)
}

// startConsumers starts so many on different nodes, which later roam.
func (a *actor) startConsumers(count int, c consumer) {
	c.vhost = cmp.Or(c.vhost, "/")
	if c.paces == nil {
		c.paces = fastPaces
	}
	for _, i := range a.random.Perm(a.mix.nodes)[:count] {
		a.spawn(&a.consumers, func(a *actor) {
			for n := a.member(nodeName(i)); a.pause(retryPause); n = a.anyNode() {
				if !a.exists(c.queue) {
					continue
				}
				if s := a.connect(n, c.vhost); s != nil {
					a.consumeOn(s, c)
					s.close()
				}
			}
		})
	}
}

func (a *actor) consumeOn(s *session, c consumer) {
	p := oneOf(a.random, c.paces...)
	if s.consume(c.history, c.queue, p.prefetch) != nil {
		return
	}
	a.note("a consumer of %s attaches at %s, with prefetch %d", c.queue, s.node.name, p.prefetch)
	defer func() { a.note("the consumer of %s at %s ends: %v", c.queue, s.node.name, answer(s.channel.Err())) }()
	defer context.AfterFunc(a.group.life, s.signal)()
	decide := ackAll
	if c.decide != nil {
		decide = func(d *delivery) verdict { return c.decide(a, d) }
	}
	shouldWake := func() bool { return len(s.inbox) > 0 || s.cancelled || a.group.life.Err() != nil }
	for !a.oneIn(200) && s.until(shouldWake) && s.subscribed() && a.pause(p.maxDelay) {
		s.settle(decide)
	}
}

// collect consumes a queue until nothing of h is owed. If something is lost it never returns, and the audit says why.
func (a *actor) collect(h *history, vhost, queue string) {
	for ; !h.isSettled(); a.sleep(retryPause) {
		if !a.exists(queue) {
			continue
		}
		s := a.connect(a.anyNode(), vhost)
		if s == nil {
			continue
		}
		a.collectOn(s, h, queue)
		s.close()
	}
}

func (a *actor) collectOn(s *session, h *history, queue string) {
	if s.consume(h, queue, 100) != nil {
		return
	}
	for s.subscribed() && !h.isSettled() {
		a.sleep(300 * time.Millisecond)
		s.settle(ackAll)
	}
}

// publishSome sends a few messages straight to a queue through any node, and waits for the answers.
func (a *actor) publishSome(h *history, vhost, queue string) {
	if s := a.connectWith(a.anyNode(), vhost, &wire.ConfirmSelect{}); s != nil {
		a.publishSomeOn(s, h, queue)
		s.close()
	}
}

func (a *actor) publishSomeOn(s *session, h *history, queue string) {
	batch := make([]*message, 2+a.random.IntN(4))
	for i := range batch {
		batch[i] = a.newMessage(h, "", queue)
	}
	s.publish(batch...)
	s.awaitConfirms()
}
