//go:build simulation

package world

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	upstream           = "upstream"
	downstream         = "downstream"
	federatedExchanges = 3
	// mirrorTime is how long a binding may take to reach the upstream, with a move of its link before that.
	mirrorTime = 2 * recoveryTime
)

// federated is the bindings downstream that were answered. Each has its index for a key. world.mu guards it.
type federated struct {
	history  *history
	answered []moment
	// due has the messages that were sent when their binding had had its time.
	due map[*message]bool
}

func (f *federated) exchange(binding int) string {
	return fmt.Sprint(f.history.subject, ".", binding%federatedExchanges)
}

// startFederation federates exchanges between two vhosts through quorum buffers, and keeps adding bindings.
func startFederation(a *actor) {
	h := a.newHistory()
	sink := a.subject
	f := &federated{history: h, due: map[*message]bool{}}
	h.replicated = true
	h.mayReturn = f.mayReturn
	a.administer("making the vhosts", func(b *broker.Broker) error { return errors.Join(defineVHost(b, upstream), defineVHost(b, downstream)) })
	for i := range federatedExchanges {
		declare := &wire.ExchangeDeclare{Exchange: f.exchange(i), Type: "direct", Durable: true}
		a.request(upstream, declare)
		a.request(downstream, declare, quorumQueue(sink, nil))
	}
	a.administer("setting the upstream and the policy", func(b *broker.Broker) error {
		return errors.Join(
			b.Put(meta.Parameter{VHost: downstream, Component: "federation-upstream", Name: upstream,
				Value: fmt.Appendf(nil, `{"uri": "amqp:///%s", "queue-type": "quorum", "reconnect-delay": 0}`, upstream)}),
			b.Put(meta.Policy{VHost: downstream, Name: "federate", Pattern: "^" + sink, ApplyTo: "exchanges", Definition: []byte(`{"federation-upstream-set": "all"}`)}))
	})
	f.bind(a)
	a.spawn(&a.producers, func(a *actor) {
		for a.pause(6 * time.Second) {
			f.bind(a)
		}
		for binding := max(0, len(f.answered)-federatedExchanges); binding < len(f.answered); binding++ {
			f.awaitRoute(a, binding)
		}
	})
	a.obstruct(func(a *actor, full bool) { a.setFull(downstream, sink, full) })
	a.startPublishers(2, upstream, func(a *actor) *message {
		var newest int
		a.locked(func() { newest = len(f.answered) - 1 })
		return f.compose(a, max(0, newest-a.random.IntN(5)))
	})
	a.startConsumers(1, consumer{history: h, vhost: downstream, queue: sink})
	a.watchRunners(broker.FederationLinks)
}

func (f *federated) bind(a *actor) {
	next := len(f.answered)
	a.request(downstream, &wire.QueueBind{Queue: f.history.subject, Exchange: f.exchange(next), RoutingKey: strconv.Itoa(next)})
	a.locked(func() { f.answered = append(f.answered, a.now()) })
}

func (f *federated) compose(a *actor, binding int) *message {
	m := a.newMessage(f.history, f.exchange(binding), strconv.Itoa(binding))
	a.locked(func() {
		steady := a.harm.steadySince
		f.due[m] = steady != 0 && a.now() > max(steady, f.answered[binding])+mirrorTime
	})
	return m
}

// awaitRoute returns once a binding has reached the upstream.
func (f *federated) awaitRoute(a *actor, binding int) {
	for routed := false; !routed; a.sleep(retryPause) {
		if s := a.connectWith(a.anyNode(), upstream, &wire.ConfirmSelect{}); s != nil {
			m := f.compose(a, binding)
			s.publish(m)
			s.awaitConfirms()
			s.close()
			a.locked(func() { routed = m.outcome == confirmed })
		}
	}
}

// mayReturn holds until a binding has had its time, or has been seen upstream.
func (f *federated) mayReturn(m *message) bool {
	for _, other := range f.history.messages {
		if other.key == m.key && other.outcome == confirmed && other.answered+spreadTime < m.sent {
			return false
		}
	}
	return !f.due[m]
}
