//go:build simulation

package world

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// startShovel moves messages from a queue with the default delivery limit to another vhost, which is at times full or forbidden.
func startShovel(a *actor) {
	const far = "shovel"
	const author = "mover"
	h := a.newHistory()
	source := a.subject + ".source"
	destination := a.subject + ".destination"
	h.replicated = true
	a.administer("making a vhost and a user", func(b *broker.Broker) error {
		if err := defineVHost(b, far); err != nil {
			return err
		}
		refusals, err := b.Define(meta.User{Name: author}, fullPermission(author, "/"), fullPermission(author, far))
		return errors.Join(append(refusals, err)...)
	})
	a.request("/", quorumQueue(source, wire.Table{"x-delivery-limit": int64(20)}))
	a.request(far, quorumQueue(destination, nil))
	definition := fmt.Appendf(nil, `{"src-uri": "amqp://", "src-queue": %q, "src-predeclared": true, "src-prefetch-count": %d,
		"dest-uri": "amqp:///%s", "dest-queue": %q, "dest-predeclared": true, "reconnect-delay": 0.2}`, source, oneOf(a.random, 5, 100), far, destination)
	a.administer("setting the shovel", func(b *broker.Broker) error {
		return b.Put(meta.Parameter{VHost: "/", Component: broker.Shovels, Name: a.subject, Value: definition, Author: author})
	})
	forbid := func(a *actor, forbidden bool) {
		permission := fullPermission(author, far)
		if forbidden {
			permission.Write = "^$"
		}
		a.administer("letting the shovel write to "+permission.Write, func(b *broker.Broker) error { return b.Put(permission) })
	}
	a.obstruct(forbid, func(a *actor, full bool) { a.setFull(far, destination, full) })
	a.startPublishers(1, "/", func(a *actor) *message { return a.newMessage(h, "", source) })
	a.startConsumers(1, consumer{history: h, vhost: far, queue: destination})
	a.watchRunners(broker.Shovels)
}
