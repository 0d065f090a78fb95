//go:build simulation

package world

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// startVHosts makes a vhost, uses it and deletes it, again and again.
func startVHosts(a *actor) {
	name := a.subject
	a.spawn(&a.producers, func(a *actor) {
		for a.pause(300 * time.Millisecond) {
			a.administer("making the vhost and its queue", func(b *broker.Broker) error {
				if err := defineVHost(b, name); err != nil {
					return err
				}
				return b.Put(meta.Queue{VHost: name, Name: name, Durable: true, Arguments: wire.Table{"x-queue-type": broker.QuorumType}})
			})
			var q *incarnation
			h := a.newHistory()
			a.locked(func() {
				q = a.journal.latest(name)
				h.replicated = true
			})
			a.publishSome(h, name, name)
			a.sleep(2 * time.Second)
			a.requireAlive(q)
			a.collect(h, name, name)
			n := a.awaitFault(10 * time.Second)
			a.requireAlive(q)
			a.deleteVHost(n, q)
		}
	})
}

func defineVHost(b *broker.Broker, name string) error {
	refusals, err := b.Define(meta.VHost{Name: name}, fullPermission(user, name))
	return errors.Join(append(refusals, err)...)
}

// deleteVHost goes on as soon as its one request has had its effect, whether or not it has its answer.
func (a *actor) deleteVHost(n *node, q *incarnation) {
	remove := func(b *broker.Broker) error {
		_, err := b.Remove(meta.VHost{Name: q.VHost})
		return err
	}
	returned := make(chan struct{})
	a.announce(n)
	a.note("deleting the vhost through %s", n.name)
	go func() {
		defer close(returned)
		a.note("deleting the vhost through %s: %v", n.name, answer(n.ask(func() error { return remove(n.broker) })))
	}()
	for a.exists(q.Name) {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-returned:
			if a.exists(q.Name) {
				a.administer("deleting the vhost", remove)
			}
			a.requireDeleted(q)
			return
		}
	}
}
