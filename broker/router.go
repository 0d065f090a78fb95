package broker

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/route"
)

// router follows a message through exchanges to its queues. It is one
// goroutine's scratch space, and its methods need Broker.mu or a pass.
type router struct {
	// pass is zero under Broker.mu, which guards the primary side.
	pass pass
	// keys are the routing key, and those of the CC and BCC headers.
	keys      [][]byte
	message   route.Message
	found     []destination
	scratch   [1]destination // for a stage that matches too
	exchanges []*exchange
	visited   map[*exchange]struct{}
	// places is a hash table, by queue id, of positions in queues that count from 1.
	places []int32

	// The rest is the result.
	queues  []target
	replies []replyTarget
	// keyOnly says that any message with the same keys would go the same way.
	keyOnly bool
	// delay is how long the message is to wait where a stage has diverted it, or zero.
	delay int64
}

// setKeys takes a routing key and the arrays of the CC and BCC headers.
func (r *router) setKeys(key, copies, hidden []byte) {
	r.keys = append(r.keys[:0], key)
	r.keys = message.AppendKeys(r.keys, copies)
	r.keys = message.AppendKeys(r.keys, hidden)
}

// route leaves in queues and replies where a message with the set keys goes.
func (r *router) route(b *Broker, v *vhost, from *exchange, properties *wire.Properties) {
	if invariant.Enabled && r.pass.count == nil && b.mu.TryLock() {
		invariant.Failf("a message is routed with no pass and no lock on the tables")
	}
	r.queues = r.queues[:0]
	r.replies = r.replies[:0]
	r.keyOnly = true
	r.delay = 0
	r.message.Properties = properties
	r.exchanges = append(r.exchanges[:0], from)
	names := v.namesOn(r.pass.side)
	for i := 0; i < len(r.exchanges); i++ {
		x := r.exchanges[i]
		if x.def.Name == "" {
			r.routeByName(b, v)
			continue
		}
		if x.stage != nil && x.stage.divert(r, x) {
			continue
		}
		routes := x.routesOn(r.pass.side)
		r.found = r.found[:0]
		r.keyOnly = r.keyOnly && routes.matcher.KeyOnly()
		for _, key := range r.keys {
			r.message.Key = key
			r.found = routes.matcher.Match(&r.message, r.found)
			if x.picksOne {
				break
			}
		}
		if len(r.found) == 0 && routes.hasAlternate {
			r.visit(names.exchanges[routes.alternate])
		}
		for _, to := range r.found {
			switch {
			case to.queue == nil:
				r.visit(to.exchange)
			case x.stage == nil:
				r.queues = append(r.queues, target{Queue: to.queue})
			default:
				r.queues = append(r.queues, target{Queue: to.queue, via: x.stage.entrance(r, to.queue)})
			}
		}
	}
	if len(r.exchanges) > 1 {
		clear(r.visited)
	}
	if len(r.queues) > 1 {
		r.dropRepeats()
	}
}

// dropRepeats leaves each queue in queues once, with the strictest of its entrances.
// A map would take several times as long, and clearing it as long as its largest use.
func (r *router) dropRepeats() {
	width := bits.Len(uint(len(r.queues))) + 1 // so the table is under half full
	r.places = slices.Grow(r.places[:0], 1<<width)[:1<<width]
	clear(r.places)
	kept := r.queues[:0]
	for _, to := range r.queues {
		const spread = 0x9E3779B97F4A7C15 // 2⁶⁴ divided by the golden ratio
		slot := int(to.def.ID * spread >> (64 - width))
		for r.places[slot] != 0 && kept[r.places[slot]-1].Queue != to.Queue {
			slot = (slot + 1) & (len(r.places) - 1)
		}
		if place := r.places[slot]; place == 0 {
			kept = append(kept, to)
			r.places[slot] = int32(len(kept))
		} else if first := &kept[place-1]; to.via.strictness() > first.via.strictness() {
			first.via = to.via
		}
	}
	r.queues = kept
}

// visit has the message go on to an exchange, unless it has been there.
func (r *router) visit(x *exchange) {
	if _, seen := r.visited[x]; seen || x == nil || x.def.Name == "" || x == r.exchanges[0] {
		return
	}
	if r.visited == nil {
		r.visited = map[*exchange]struct{}{}
	}
	r.visited[x] = struct{}{}
	r.exchanges = append(r.exchanges, x)
}

// routeByName is the default exchange.
func (r *router) routeByName(b *Broker, v *vhost) {
	for _, key := range r.keys {
		if q := v.namesOn(r.pass.side).queues[string(key)]; q != nil && q.delaysFor == nil {
			r.queues = append(r.queues, target{Queue: q})
		} else if bytes.HasPrefix(key, []byte(replyQueue)) {
			if c := b.replyTarget(v, string(key)); c != nil && !slices.Contains(r.replies, c) {
				r.replies = append(r.replies, c)
			}
		}
	}
}
