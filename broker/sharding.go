package broker

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
)

// sharding is how a sharded queue's exchange stamps what it routes, so that the
// shards can keep each key's order through a Handover. Broker.mu guards it.
type sharding struct {
	current *generation
	// earlier generations may still have batches on their way.
	earlier []*generation
	// previous is the ring before, while a handover is under way.
	previous route.Matcher[destination]
	gates    map[gateKey]*gate
}

type gateKey struct {
	queue *Queue
	moved bool
}

// gate is a way into a shard. It never changes.
type gate struct {
	entrance   queue.Queue
	generation *generation
	moved      bool
}

// strictness ranks the ways by which one message reaches one queue.
func (g *gate) strictness() int {
	switch {
	case g == nil:
		return 0
	case g.moved:
		return 2
	}
	return 1
}

// generation is one ring's time on this node.
type generation struct {
	number   uint32
	exchange *exchange
	// entrances are all that it has had. Broker.mu guards them.
	entrances map[queue.Queue]bool
	// inFlight counts the batches that it routed and that are not stored yet.
	inFlight atomic.Int64

	mu sync.Mutex
	// While other nodes may be switching, moved keys' confirms wait here, one
	// for each batch. Otherwise a message that is sent through such a node after
	// the confirm could take the previous ring, and overtake.
	switching bool
	confirms  []func()
}

// setSwitching returns the confirms that may go now.
func (g *generation) setSwitching(switching bool) (confirms []func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.switching = switching
	if !switching {
		confirms = g.confirms
		g.confirms = nil
	}
	return confirms
}

func (g *generation) afterSwitch(confirm func()) {
	g.mu.Lock()
	wait := g.switching
	if wait {
		g.confirms = append(g.confirms, confirm)
	}
	g.mu.Unlock()
	if !wait {
		confirm()
	}
}

// reshard follows a change to a sharded queue, and returns the confirms that
// it ends the wait of. It needs Broker.mu.
func (b *Broker) reshard(x *exchange) (confirms []func()) {
	s := x.sharding
	v := b.vhosts[x.def.VHost]
	h := &Handover{Generation: 1}
	deleted := v == nil || v.exchanges[x.def.Name] != x
	if !deleted && v.handovers[x.def.Name] != nil {
		h = v.handovers[x.def.Name]
	}
	if s.current == nil || s.current.number != h.Generation {
		if s.current != nil {
			confirms = s.current.setSwitching(false)
			s.earlier = append(s.earlier, s.current)
		}
		s.current = &generation{number: h.Generation, exchange: x, entrances: map[queue.Queue]bool{}}
	}
	s.earlier = slices.DeleteFunc(s.earlier, (*generation).isIdle)
	confirms = append(confirms, s.current.setSwitching(h.Stage == Switching)...)
	s.previous = nil
	s.gates = map[gateKey]*gate{}
	if deleted {
		return confirms
	}
	if h.Stage != Steady {
		s.previous, _ = route.New[destination](x.def.Type, x.def.Arguments) // it was made from the same before
		for name, weight := range h.Previous {
			if q := v.queues[name]; q != nil {
				s.previous.Bind(strconv.Itoa(weight), nil, destination{queue: q})
			}
		}
	}
	takers := h.Takers()
	for to := range route.Shares(x.matcher) {
		if to.queue == nil || to.queue.Shard() == nil {
			continue
		}
		for _, moved := range [...]bool{false, true} {
			// Only shards that take keys are turned at the end, so no other may hold any back.
			stamp := queue.Stamp{Generation: h.Generation, Moved: moved && slices.Contains(takers, to.queue.def.Name)}
			entrance := to.queue.Shard().Entrance(stamp)
			s.gates[gateKey{queue: to.queue, moved: moved}] = &gate{entrance: entrance, generation: s.current, moved: stamp.Moved}
			s.current.entrances[entrance] = true
		}
	}
	return confirms
}

func (g *generation) isIdle() bool { return g.inFlight.Load() == 0 }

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
			if _, err := strconv.ParseUint(o.Name[dot+1:], 10, 8); dot > 0 && err == nil {
				_, exists = s.Queue(o.VHost, o.Name)
				vhost = o.VHost
				name = o.Name[:dot]
			}
		}
		if x, _ := s.Exchange(vhost, name); !exists && IsSharded(x) && s.CountBindingsFrom(vhost, name) > 0 {
			err = errorf(Invalid, "sharded queue '%s' exists, and its shards change only by a resize", name)
		}
	})
	return err
}

// HasSwitched reports whether this node routes a sharded queue by a generation
// or a later one, and all that earlier ones routed here is stored or refused.
func (b *Broker) HasSwitched(vhost, name string, number uint32) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	v := b.vhosts[vhost]
	if v == nil || v.handovers[name] == nil || v.handovers[name].Generation < number {
		return false
	}
	x := v.exchanges[name]
	return x == nil || x.sharding == nil || !slices.ContainsFunc(x.sharding.earlier, func(g *generation) bool { return !g.isIdle() })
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
