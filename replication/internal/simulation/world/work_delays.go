//go:build simulation

package world

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// startDelays publishes through a delayed exchange. Nothing may come early, or be lost to a full queue.
func startDelays(a *actor) {
	h := a.newHistory()
	name := a.subject
	h.replicated = true
	h.checkDelivery = func(m *message, d *delivery) error {
		if m.isEarly(d.at) {
			return fmt.Errorf("came before its delay of %v was over", m.wait)
		}
		return nil
	}
	var limits wire.Table
	if a.oneIn(2) { // what is due must then wait for room, and only what has no delay may be refused
		limits = wire.Table{"x-max-length": int64(3), "x-overflow": "reject-publish"}
		h.mayRefuse = func(m *message) bool { return m.wait == 0 }
	}
	a.request("/", quorumQueue(name, limits),
		&wire.ExchangeDeclare{Exchange: name, Type: "x-delayed-message", Durable: true, Arguments: wire.Table{"x-delayed-type": "fanout"}},
		&wire.QueueBind{Queue: name, Exchange: name})
	a.startPublishers(2, "/", func(a *actor) *message {
		m := a.newMessage(h, name, "")
		m.wait = a.between(0, 4*time.Second).Truncate(time.Second)
		m.properties.Flags |= wire.FlagHeaders
		m.properties.Headers = wire.AppendField(nil, "x-delay", m.wait.Milliseconds())
		return m
	})
	a.startConsumers(1, consumer{history: h, queue: name})
}
