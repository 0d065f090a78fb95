package shard

import (
	"cmp"
	"maps"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

const (
	maxShards       = 256
	maxTotalWeight  = 1024
	maxReplicas     = 9
	defaultReplicas = 3
	// maxName leaves room for the number of any shard.
	maxName = wire.MaxShortString - len(".255")
)

func checkRange(what string, n, most int) error {
	if n < 1 || n > most {
		return invalidf("%s must be from 1 to %d, not %d", what, most, n)
	}
	return nil
}

// ringOf returns the weights of so many shards, by name. A shard in kept keeps its weight, and any other gets weight.
func ringOf(name string, shards, weight int, kept map[string]int) (map[string]int, error) {
	if err := cmp.Or(checkRange("the number of shards", shards, maxShards), checkRange("a shard's weight", weight, route.MaxWeight)); err != nil {
		return nil, err
	}
	weights := map[string]int{}
	total := 0
	for i := range shards {
		shard := shardName(name, i)
		weights[shard] = cmp.Or(kept[shard], weight)
		total += weights[shard]
	}
	return weights, checkRange("the sum of the shards' weights", total, maxTotalWeight)
}

// Create implements broker.Shards.
func (s *Shards) Create(session *broker.Session, name string, spec broker.ShardSpec) (bool, error) {
	replicas := cmp.Or(spec.Replicas, defaultReplicas)
	weights, err := ringOf(name, spec.Shards, cmp.Or(spec.Weight, 1), nil)
	err = cmp.Or(err,
		checkRange("the number of replicas", replicas, maxReplicas),
		checkRange("the name's length in bytes", len(name), maxName))
	if err != nil {
		return false, err
	}
	want := meta.Exchange{VHost: session.VHost(), Name: name, Type: route.RingKind, Durable: true, Arguments: wire.Table{broker.ReplicasArgument: int64(replicas)}}
	for argument, value := range map[string]string{"hash-header": spec.HashHeader, "hash-property": spec.HashProperty} {
		if value != "" {
			want.Arguments[argument] = value
		}
	}
	d := s.read(want.VHost, name)
	exists := d.exchange.Type != ""
	switch {
	case exists && !broker.IsSharded(d.exchange):
		return false, invalidf("exchange '%s' exists, and is not that of a sharded queue", name)
	case exists && wire.Equal(d.exchange.Arguments, want.Arguments) && maps.Equal(d.weights, weights):
		return false, session.Change(meta.Put(want)) // this changes nothing, but checks the permission
	case exists:
		return false, invalidf("sharded queue '%s' exists with %d shards of %d replicas, and differs; resize or delete it", name, len(d.weights), d.replicas())
	case d.handover.Stage != broker.Steady:
		return false, invalidf("the shards of an earlier '%s' are still being resized", name)
	}
	d.exchange = want
	additions, err := s.additions(&d, weights)
	if err != nil {
		return false, err
	}
	commands := append(d.update(broker.Handover{Generation: d.handover.Generation + 1}), meta.Put(want))
	if err := session.Change(append(commands, additions...)...); err != nil {
		return false, err
	}
	// Like a declaration it waits for the leaders. One that does not come shows in the status.
	inParallel(inOrder(weights), func(shard string) error {
		_, err := session.CheckQueue(shard)
		return err
	})
	return true, nil
}

// additions returns the commands that make and bind the shards that d lacks.
func (s *Shards) additions(d *definition, weights map[string]int) (commands []meta.Command, err error) {
	vhost := d.exchange.VHost
	placer := s.placerOf(d)
	for _, name := range inOrder(weights) {
		if d.weights[name] != 0 {
			continue
		}
		if s.broker.Queue(vhost, name) != nil {
			return nil, invalidf("queue '%s' exists, and a new shard needs its name", name)
		}
		shard := meta.Queue{
			VHost:   vhost,
			Name:    name,
			Type:    broker.QuorumType,
			Durable: true,
			Members: placer.place(d.replicas()),
			Arguments: wire.Table{
				"x-queue-type":                broker.QuorumType,
				"x-single-active-consumer":    true,
				"x-quorum-initial-group-size": int64(d.replicas()),
			},
		}
		binding := meta.Binding{VHost: vhost, Source: d.exchange.Name, Destination: name, Key: strconv.Itoa(weights[name])}
		commands = append(commands, meta.Put(shard), meta.Put(binding))
	}
	return commands, nil
}

// Resize implements broker.Shards.
func (s *Shards) Resize(session *broker.Session, name string, shards, weight int) error {
	d, err := s.find(session.VHost(), name)
	if err != nil {
		return err
	}
	next, err := ringOf(name, shards, cmp.Or(weight, 1), d.weights)
	if err != nil {
		return err
	}
	if h := &d.handover; h.Stage != broker.Steady {
		return invalidf("sharded queue '%s' is still being resized from %d to %d shards; its status says what that waits for", name, len(h.Previous), len(h.Next))
	}
	h := broker.Handover{Generation: d.handover.Generation + 1, Stage: broker.Switching, Since: time.Now().UTC(), Previous: d.weights, Next: next}
	additions, err := s.additions(&d, next)
	switch leavers := h.Leavers(); {
	case err != nil:
		return err
	case len(additions) > 0 && len(leavers) > 0:
		return invalidf("a resize either adds or removes shards, and this one would add some while it removes %s; a shard was deleted or bound by other means", strings.Join(leavers, ", "))
	case len(additions) == 0 && len(leavers) == 0:
		return session.Change(meta.Put(d.exchange))
	}
	commands := append(d.update(h), meta.Put(d.exchange))
	commands = append(commands, additions...)
	for _, b := range d.bindings {
		q := s.broker.Queue(b.VHost, b.Destination)
		isOtherType := q != nil && q.Shard() == nil
		if b.ToExchange || isOtherType {
			return invalidf("'%s' is bound to sharded queue '%s', and is not a quorum queue", b.Destination, name)
		}
		if next[b.Destination] == 0 {
			commands = append(commands, meta.Delete(b))
		}
	}
	return session.Change(commands...)
}

// Delete implements broker.Shards.
func (s *Shards) Delete(session *broker.Session, name string) error {
	d, err := s.find(session.VHost(), name)
	if err != nil {
		return err
	}
	commands := []meta.Command{meta.IfUnchanged(d.stored), meta.Delete(d.stored), meta.Delete(d.exchange)}
	for _, shard := range inOrder(d.all()) {
		commands = append(commands, meta.Delete(meta.Queue{VHost: session.VHost(), Name: shard}))
	}
	return session.Change(commands...)
}
