//go:build simulation

package world

import (
	"strconv"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startBindings binds and unbinds, while publishers on every node use the newest binding at once.
func startBindings(a *actor) {
	h := a.newHistory()
	name := a.subject
	h.replicated = true
	// These are the bindings that were answered. Each has its index for a key.
	type binding struct{ unbinding, unbound moment }
	var bindings []*binding
	bind := func(a *actor) {
		a.request("/", &wire.QueueBind{Queue: name, Exchange: name, RoutingKey: strconv.Itoa(len(bindings))})
		a.locked(func() { bindings = append(bindings, new(binding)) })
	}
	bindingOf := func(m *message) *binding {
		i, _ := strconv.Atoi(m.key) // it is one of ours
		return bindings[i]
	}
	h.mayReturn = func(m *message) bool { return bindingOf(m).unbinding != 0 && bindingOf(m).unbinding < m.answered }

	a.request("/", quorumQueue(name, nil), &wire.ExchangeDeclare{Exchange: name, Type: oneOf(a.random, "direct", "topic"), Durable: true})
	bind(a)
	a.spawn(&a.producers, func(a *actor) {
		for oldest := 0; a.pause(2 * time.Second); {
			bind(a)
			if b := bindings[oldest]; len(bindings)-oldest > 2 {
				a.locked(func() { b.unbinding = a.now() })
				a.request("/", &wire.QueueUnbind{Queue: name, Exchange: name, RoutingKey: strconv.Itoa(oldest)})
				a.locked(func() { b.unbound = a.now() })
				oldest++
			}
		}
	})
	a.startPublishers(a.mix.nodes, "/", func(a *actor) *message {
		var newest int
		a.locked(func() { newest = len(bindings) - 1 })
		return a.newMessage(h, name, strconv.Itoa(max(0, newest-oneOf(a.random, 0, 0, 0, 1, 2, 3))))
	})
	a.startConsumers(1, consumer{history: h, queue: name})
	a.audits = append(a.audits, func() {
		for _, m := range h.messages {
			if b := bindingOf(m); m.outcome == confirmed && b.unbound != 0 && b.unbound < m.sent {
				m.violated("was routed by a binding whose removal was answered at %.3f", b.unbound.Seconds())
			}
		}
	})
}
