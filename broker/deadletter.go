package broker

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// DeadLetter implements queue.Host, for the queue types of other modules.
func (h *host) DeadLetter(letters []queue.Letter, settle queue.Settlement) error {
	return (*Queue)(h).forward(&forward.Round{Letters: letters, Source: settle.Queue, IDs: settle.IDs}, &settle)
}

// Transfers implements forward.Host.
func (h *host) Transfers() *budget.Pool { return h.broker.config.Memory.Transfers }

// Forward implements forward.Host.
func (h *host) Forward(round *forward.Round) error { return (*Queue)(h).forward(round, nil) }

// routeLetter leaves in the router where a dead letter goes, and returns it as it
// arrives there. It needs Broker.mu.
func (f *forwarding) routeLetter(letter *queue.Letter, d *disposition) queue.Message {
	q := f.source
	r := &f.router
	props := &f.properties
	x := q.vhost.exchanges[f.settings.DeadLetterExchange]
	if x == nil || !f.settings.DeadLetters {
		r.queues = r.queues[:0]
		d.drop(drops.DeadLetterUnroutable, 1)
		return queue.Message{}
	}
	departure := message.Departure{Queue: q.def.Name, Exchange: x.def.Name, Key: f.settings.DeadLetterKey, Time: f.now}
	m, history := message.DeadLetter(letter, props, &departure)
	r.setKeys(m.RoutingKey, message.Copies(&m.Content, props), m.HiddenKeys)
	r.route(q.broker, q.vhost, x, props)
	r.applyDelay(&m)
	routed := len(r.queues)
	r.queues = slices.DeleteFunc(r.queues, func(to target) bool { return history.ClosesCycle(to.def.Name) })
	if routed == 0 {
		d.drop(drops.DeadLetterUnroutable, 1)
	} else {
		d.drop(drops.DeadLetterCycle, routed-len(r.queues))
	}
	return m
}
