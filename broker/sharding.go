package broker

import (
	"slices"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
)

// A sharded queue is a hash exchange whose ring spreads keys over replicated queues,
// its shards. replication/shard/handover.go explains how each key keeps its order
// through a resize. This file is what each node's router does for that.

// shardStage is the stage of a sharded queue's exchange. Each ring is an epoch. It
// stamps a message with that, and as moved if the ring before would have sent it elsewhere.
type shardStage struct {
	current *epoch
	// earlier epochs may still have batches on their way.
	earlier []*epoch
	// previous is the ring before, while a handover is under way.
	previous  route.Matcher[destination]
	entrances map[entranceKey]*entrance
}

type entranceKey struct {
	queue *Queue
	moved bool
}

func (*shardStage) divert(*router, *exchange) bool { return false }

func (*shardStage) hasState() bool { return true }

func (s *shardStage) entrance(r *router, to *Queue) *entrance {
	moved := s.previous != nil && !slices.Contains(s.previous.Match(&r.message, r.scratch[:0]), destination{queue: to})
	return s.entrances[entranceKey{queue: to, moved: moved}]
}

func (*shardStage) fixedBindings(x *exchange) error {
	return errorf(Invalid, "%v belongs to a sharded queue, whose bindings change only by a resize", exchangeIn(x.def.VHost, x.def.Name))
}

func (s *shardStage) follow(b *Broker, x *exchange) (confirms []func()) {
	v := b.vhosts[x.def.VHost]
	h := &Handover{Generation: 1}
	deleted := v == nil || v.exchanges[x.def.Name] != x
	if !deleted && v.handovers[x.def.Name] != nil {
		h = v.handovers[x.def.Name]
	}
	if s.current == nil || s.current.number != h.Generation {
		if s.current != nil {
			confirms = s.current.setHolding(false)
			s.earlier = append(s.earlier, s.current)
		}
		s.current = &epoch{number: h.Generation, exchange: x, entrances: map[queue.Queue]bool{}}
	}
	s.earlier = slices.DeleteFunc(s.earlier, (*epoch).isIdle)
	confirms = append(confirms, s.current.setHolding(h.Stage == Switching)...)
	s.previous = nil
	s.entrances = map[entranceKey]*entrance{}
	if deleted {
		return confirms
	}
	if h.Stage != Steady {
		s.previous = ringOf(x, v, h.Previous)
	}
	s.openEntrances(x, h)
	return confirms
}

// ringOf returns a matcher like x's, for shards of some weights.
func ringOf(x *exchange, v *vhost, weights map[string]int) route.Matcher[destination] {
	ring, _ := route.New[destination](x.def.Type, x.def.Arguments) // it was made from the same before
	for name, weight := range weights {
		if q := v.queues[name]; q != nil {
			ring.Bind(strconv.Itoa(weight), nil, destination{queue: q})
		}
	}
	return ring
}

// openEntrances gives each shard two: for the keys that it had before, and for those that have moved to it.
func (s *shardStage) openEntrances(x *exchange, h *Handover) {
	taking := h.Takers()
	for to := range route.Shares(x.matcher) {
		if to.queue == nil || to.queue.Shard() == nil {
			continue
		}
		for _, moved := range [...]bool{false, true} {
			// Only the barriers of shards that take keys are opened at the end, so no other may hold any back.
			stamp := queue.Stamp{Generation: h.Generation, Moved: moved && slices.Contains(taking, to.queue.def.Name)}
			via := &entrance{queue: to.queue.Shard().Entrance(stamp), epoch: s.current, holdsConfirm: stamp.Moved}
			s.entrances[entranceKey{queue: to.queue, moved: moved}] = via
			s.current.entrances[via.queue] = true
		}
	}
}

// changesBindings reports whether adding or removing a binding would have any effect.
func (b *Broker) changesBindings(def meta.Binding, adding bool) (changes bool) {
	b.View(func(s *meta.State) {
		_, exists := s.Binding(def)
		changes = exists != adding
	})
	return changes
}

// checkKeepsShards refuses a binding or a shard that would change the ring of a
// sharded queue with no handover, as importing an older export would.
func (b *Broker) checkKeepsShards(o meta.Object) (err error) {
	b.View(func(s *meta.State) {
		var vhost, name string
		exists := true
		switch o := o.(type) {
		case meta.Binding:
			_, exists = s.Binding(o)
			vhost = o.VHost
			name = o.Source
		case meta.Queue:
			dot := strings.LastIndexByte(o.Name, '.')
			_, notNumber := strconv.ParseUint(o.Name[dot+1:], 10, 8)
			if dot > 0 && notNumber == nil { // it is named like a shard
				_, exists = s.Queue(o.VHost, o.Name)
				vhost = o.VHost
				name = o.Name[:dot]
			}
		}
		x, _ := s.Exchange(vhost, name)
		if !exists && IsSharded(x) && s.CountBindingsFrom(vhost, name) > 0 {
			err = errorf(Invalid, "sharded queue '%s' exists, and its shards change only by a resize", name)
		}
	})
	return err
}

// HasSwitched reports whether this node routes a sharded queue by an epoch
// or a later one, and all that earlier ones routed here is stored or refused.
func (b *Broker) HasSwitched(vhost, name string, number uint32) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	v := b.vhosts[vhost]
	if v == nil || v.handovers[name] == nil || v.handovers[name].Generation < number {
		return false
	}
	x := v.exchanges[name]
	if x == nil {
		return true
	}
	s, sharded := x.stage.(*shardStage)
	return !sharded || !slices.ContainsFunc(s.earlier, func(e *epoch) bool { return !e.isIdle() })
}

// ShardShares returns each queue's part of a hash exchange's ring.
func (b *Broker) ShardShares(vhost, name string) map[string]float64 {
	b.mu.RLock()
	defer b.mu.RUnlock()
	shares := map[string]float64{}
	if v := b.vhosts[vhost]; v != nil && v.exchanges[name] != nil {
		for to, share := range route.Shares(v.exchanges[name].matcher) {
			if to.queue != nil {
				shares[to.queue.def.Name] = share
			}
		}
	}
	return shares
}

// Shard returns the queue's side that takes part in handovers, or nil if it has none.
func (q *Queue) Shard() queue.Shard {
	if shard, ok := q.queue.(queue.Shard); ok && q.traits.Replicated {
		return shard
	}
	return nil
}
