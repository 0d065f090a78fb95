//go:build simulation

package world

import (
	"context"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// transients is the state of a workload whose short-lived queues are used through other nodes at once.
type transients struct {
	history  *history
	exchange string
	// tenancies holds the latest of each name. world.mu guards it.
	tenancies map[string]*tenancy
}

// A tenancy is one client's hold on an exclusive queue, from its declaration until it asks for the deletion.
type tenancy struct {
	ended bool
	// broken says how the cluster showed that it no longer has the queue.
	broken string
}

// startTransient has clients declare, bind and delete exclusive queues. Some race for one name.
func startTransient(a *actor) {
	w := &transients{history: a.newHistory(), exchange: a.subject, tenancies: map[string]*tenancy{}}
	w.history.mayRefuse = always
	w.history.mayReturn = always // cycle checks that
	w.history.excuse = func(*message) string { return "its queue was deleted unread" }
	a.request("/", &wire.ExchangeDeclare{Exchange: w.exchange, Type: "direct", Durable: true})
	for _, name := range []string{"", "", a.subject + ".contested", a.subject + ".contested"} {
		a.spawn(&a.producers, func(a *actor) {
			for a.pause(retryPause) {
				owner := a.connect(a.anyNode(), "/")
				if owner == nil {
					continue
				}
				for w.cycle(a, owner, name) && !a.oneIn(10) {
					if !a.pause(time.Second) {
						break
					}
				}
				owner.close()
			}
		})
	}
	a.atEnd("the exclusive queues to be deleted", func() error {
		for name := range w.tenancies {
			if a.exists(name) {
				return fmt.Errorf("%s is still there", name)
			}
		}
		return nil
	})
}

// cycle takes one queue through its life, and reports whether its owner can go on.
func (w *transients) cycle(a *actor, owner *session, name string) bool {
	a.announce(owner.node)
	reply, err := owner.channel.Call(context.Background(), &wire.QueueDeclare{Queue: name, Exclusive: true})
	if err != nil {
		return false
	}
	name = reply.(*wire.QueueDeclareOk).Queue
	mine := new(tenancy)
	var key string
	a.locked(func() {
		if earlier := w.tenancies[name]; earlier != nil && !earlier.ended {
			earlier.broken = "it was declared again at " + owner.node.name
		}
		w.tenancies[name] = mine
		key = fmt.Sprint(name, int64(a.now()), owner.node.name)
	})
	a.note("%s is declared at %s", name, owner.node.name)

	// The second publish may go through a node that has started since the binding.
	bound := owner.call(&wire.QueueBind{Queue: name, Exchange: w.exchange, RoutingKey: key}) == nil
	for round := 0; bound && round < 2; round++ {
		if m := w.publish(a, key); m != nil && m.outcome == returned {
			a.locked(func() { mine.broken = fmt.Sprint(m) })
		}
		a.sleep(oneOf(a.random, time.Millisecond, time.Second, 6*time.Second))
	}
	var broken string
	a.locked(func() {
		mine.ended = true
		broken = mine.broken
	})
	if broken != "" {
		select {
		case <-owner.channel.Done():
		case <-time.After(evictionTime):
			a.fail("%s was taken from its owner at %s, whose connection stays open: %s", name, owner.node.name, broken)
		}
	}
	if !bound || owner.call(&wire.QueueDelete{Queue: name}) != nil {
		return false
	}
	if m := w.publish(a, key); m != nil && m.outcome == confirmed {
		a.locked(func() { m.violated("was routed to %s, whose deletion had been answered", name) })
	}
	return true
}

// publish sends a message through any node, and returns it once it is answered. It returns nil if it is not.
func (w *transients) publish(a *actor, key string) *message {
	s := a.connectWith(a.anyNode(), "/", &wire.ConfirmSelect{})
	if s == nil {
		return nil
	}
	defer s.close()
	m := a.newMessage(w.history, w.exchange, key)
	s.publish(m)
	if !s.awaitConfirms() {
		return nil
	}
	return m
}
