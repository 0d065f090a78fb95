//go:build simulation

package world

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/wire"
)

// startDelays publishes through a delayed exchange. Nothing may come early.
func startDelays(a *actor) {
	h, name := a.newHistory(), a.subject
	h.replicated = true
	h.vet = func(m *message, d *delivery) error {
		if h.harm.isEarly(m, d.at) {
			return fmt.Errorf("came before its delay of %v was over", m.wait)
		}
		return nil
	}
	a.request("/", quorumQueue(name, nil),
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
