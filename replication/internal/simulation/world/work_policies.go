//go:build simulation

package world

import (
	"math"
	"regexp"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// setFull has a policy make a queue refuse all messages, or takes that policy away.
func (a *actor) setFull(vhost, queue string, full bool) {
	policy := meta.Policy{
		VHost: vhost, Name: queue, Pattern: "^" + regexp.QuoteMeta(queue) + "$", ApplyTo: "queues",
		Definition: []byte(`{"max-length": 0, "overflow": "reject-publish"}`),
	}
	if full {
		a.administer("making "+queue+" refuse messages", func(b *broker.Broker) error { return b.Put(policy) })
		return
	}
	a.administer("making "+queue+" take messages", func(b *broker.Broker) error {
		_, err := b.Remove(policy)
		return err
	})
}

// startPolicies opens and closes a queue by a policy, which must hold on every node once it is answered.
func startPolicies(a *actor) {
	h := a.newHistory()
	name := a.subject
	h.replicated = true
	// A period lasts from the answer to one change until the next begins.
	type period struct {
		from, to moment
		full     bool
	}
	periods := []*period{{to: math.MaxInt64}}
	periodOf := func(m *message) *period {
		for _, p := range periods {
			if p.from < m.sent && m.answered < p.to {
				return p
			}
		}
		return nil
	}
	h.mayRefuse = func(m *message) bool { return periodOf(m) == nil || periodOf(m).full }

	a.request("/", quorumQueue(name, nil))
	a.spawn(&a.producers, func(a *actor) {
		for full := true; a.pause(4 * time.Second); full = !full {
			a.locked(func() { periods[len(periods)-1].to = a.now() })
			a.setFull("/", name, full)
			a.locked(func() { periods = append(periods, &period{from: a.now(), to: math.MaxInt64, full: full}) })
		}
	})
	a.startPublishers(2, "/", func(a *actor) *message { return a.newMessage(h, "", name) })
	a.startConsumers(1, consumer{history: h, queue: name})
	a.audits = append(a.audits, func() {
		for _, m := range h.messages {
			if p := periodOf(m); m.outcome == confirmed && p != nil && p.full {
				m.violated("was taken against a policy that was answered at %.3f", p.from.Seconds())
			}
		}
	})
}
