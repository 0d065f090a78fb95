//go:build simulation

package world

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
)

const (
	maxShards = 4
	shardKeys = 8
)

// startShards resizes a sharded queue up and down, while each key must keep its order.
func startShards(a *actor) {
	h := a.newHistory()
	name := a.subject
	h.replicated = true
	h.mayRefuse = always // a node that missed a resize nacks what it routed by the old ring
	trusted := func(change func(broker.Shards, *broker.Session) error) func(*broker.Broker) error {
		return func(b *broker.Broker) error {
			session, err := b.ConnectTrusted("/", nil)
			if err != nil {
				return err
			}
			defer session.Close()
			return change(b.Shards(), session)
		}
	}
	a.administer("creating", trusted(func(shards broker.Shards, s *broker.Session) error {
		_, err := shards.Create(s, name, broker.ShardSpec{Shards: 2})
		return err
	}))
	a.spawn(&a.producers, func(a *actor) {
		for a.pause(8 * time.Second) {
			size := 1 + a.random.IntN(maxShards)
			a.administer(fmt.Sprint("resizing to ", size), trusted(func(shards broker.Shards, s *broker.Session) error {
				if status, err := shards.Status("/", name); err != nil || status.Resize != nil {
					return err // one is enough for now
				}
				return shards.Resize(s, name, size, 0)
			}))
		}
	})
	a.startPublishers(3, "/", func(a *actor) *message { return a.newMessage(h, name, strconv.Itoa(a.random.IntN(shardKeys))) })
	for i := range maxShards {
		a.startConsumers(1+i%2, consumer{history: h, queue: fmt.Sprint(name, ".", i), paces: unevenPaces})
	}
	a.atEnd("the resize to end", func() error {
		return a.onEach(func(n *node) error {
			status, err := n.broker.Shards().Status("/", name)
			if err == nil && status.Resize != nil {
				err = errors.New(strings.Join(status.Resize.WaitsFor, "; "))
			}
			return err
		})
	})
	a.audits = append(a.audits, h.auditKeyOrder)
}
