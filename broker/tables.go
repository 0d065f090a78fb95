package broker

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/broker/meta"
	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/broker/route"
)

// vhost is what publishers read of a virtual host. Broker.mu guards it.
type vhost struct {
	def       meta.VHost
	exchanges map[string]*exchange
	queues    map[string]*Queue
	access    map[string]*access // by user
	policies  policies
	limits    vhostLimits
	handovers map[string]*Handover // by exchange
	// pastTraffic is that of closed channels. Broker.sessionsMu guards it.
	pastTraffic Traffic
	// declaring makes declarations take turns while the queues have a limit.
	declaring sync.Mutex
}

type exchange struct {
	def     meta.Exchange
	matcher route.Matcher[destination]
	// kind is the type that it matches by, and picksOne is route.PicksOne of that.
	kind             string
	picksOne, delays bool
	// alternate takes what no binding matches, if hasAlternate.
	alternate    string
	hasAlternate bool
	policy       AppliedPolicy
	// sharding is nil unless it is the exchange of a sharded queue.
	sharding *sharding
	// holders keep its delayed messages, and the last takes the new ones.
	holders []*Queue

	publishedIn, publishedOut atomic.Int64
}

// destination is the far end of a binding: one of the two.
type destination struct {
	queue    *Queue
	exchange *exchange
}

// String is what a hash ring places the destination by, so it must never change.
func (d destination) String() string {
	if d.queue != nil {
		return "queue " + d.queue.def.Name
	}
	return "exchange " + d.exchange.def.Name
}

// Local is for x-local-random.
func (d destination) Local() bool {
	if d.queue == nil {
		return false
	}
	remote, isRemote := d.queue.queue.(queue.Remote)
	return !isRemote || remote.Here()
}

// aftermath is the part of applying changes that must not hold Broker.mu.
type aftermath struct {
	deleted  []*Queue
	repolicy map[*vhost]bool
	evict    []eviction
	// repermitted holds the users whose permissions changed.
	repermitted map[string]bool
	// reshard holds the sharded queues whose bindings or handover changed.
	reshard  map[*exchange]bool
	confirms []func()
}

func (b *Broker) apply(changes []meta.Change) {
	after := aftermath{repolicy: map[*vhost]bool{}, repermitted: map[string]bool{}, reshard: map[*exchange]bool{}}
	b.mu.Lock()
	b.version++
	for _, change := range changes {
		b.applyChange(change, &after)
	}
	for v := range after.repolicy {
		b.applyPolicies(v)
	}
	for x := range after.reshard {
		after.confirms = append(after.confirms, b.reshard(x)...)
	}
	observers := b.observers
	b.mu.Unlock()

	for _, confirm := range after.confirms {
		confirm()
	}
	for _, q := range after.deleted {
		q.end()
	}
	for _, e := range after.evict {
		b.evict(e)
	}
	b.reviewConsumers(after.repermitted)
	for _, changed := range observers {
		changed(changes)
	}
}

func (b *Broker) applyChange(change meta.Change, after *aftermath) {
	deleted := change.Deleted
	switch o := change.Object.(type) {
	case meta.VHost:
		b.applyVHost(o, deleted, after)
	case meta.Exchange:
		after.noteSharded(b.vhosts[o.VHost].exchanges[o.Name])
		b.applyExchange(o, deleted)
		after.noteSharded(b.vhosts[o.VHost].exchanges[o.Name])
	case meta.Queue:
		v := b.vhosts[o.VHost]
		if !deleted {
			b.openQueue(v, o)
		} else if q := v.queues[o.Name]; q != nil {
			delete(v.queues, o.Name)
			if x := q.delaying; x != nil {
				x.holders = slices.DeleteFunc(x.holders, func(holder *Queue) bool { return holder == q })
			}
			after.deleted = append(after.deleted, q)
		}
	case meta.Binding:
		b.vhosts[o.VHost].applyBinding(o, deleted)
		after.noteSharded(b.vhosts[o.VHost].exchanges[o.Source])
	case meta.User:
		if b.users[o.Name] = o; deleted {
			delete(b.users, o.Name)
			after.evict = append(after.evict, eviction{fmt.Sprintf("user '%s' is deleted", o.Name), func(s *Session) bool { return s.user == o.Name }})
		}
	case meta.Permission:
		b.vhosts[o.VHost].applyPermission(o, deleted)
		after.repermitted[o.User] = true
	case meta.TopicPermission:
		b.vhosts[o.VHost].applyTopicPermission(o, deleted)
	case meta.Policy:
		v := b.vhosts[o.VHost]
		v.policies.apply(o, deleted)
		after.repolicy[v] = true
	case meta.Parameter:
		switch v := b.vhosts[o.VHost]; o.Component {
		case VHostLimitsComponent:
			v.limits = parseVHostLimits(o.Value, deleted)
		case markComponent:
			b.applyMark(v, o, deleted)
		case HandoverComponent:
			if v.handovers[o.Name] = new(ParseHandover(o)); deleted {
				delete(v.handovers, o.Name)
			}
			after.noteSharded(v.exchanges[o.Name])
		}
	}
}

func (b *Broker) applyVHost(def meta.VHost, deleted bool, after *aftermath) {
	switch v := b.vhosts[def.Name]; {
	case deleted:
		delete(b.vhosts, def.Name)
		after.evict = append(after.evict, eviction{fmt.Sprintf("vhost '%s' is deleted", def.Name), func(s *Session) bool { return s.vhost == v }})
	case v != nil:
		v.def = def
	default:
		b.vhosts[def.Name] = &vhost{
			def: def, exchanges: map[string]*exchange{}, queues: map[string]*Queue{}, access: map[string]*access{},
			handovers: map[string]*Handover{},
		}
	}
}

func (b *Broker) applyExchange(def meta.Exchange, deleted bool) {
	v := b.vhosts[def.VHost]
	if deleted {
		delete(v.exchanges, def.Name)
		return
	}
	matcher, err := route.New[destination](def.Type, def.Arguments)
	if err != nil {
		b.failOpen(exchangeIn(def.VHost, def.Name), err)
		return
	}
	kind := route.MatchingKind(def.Type, def.Arguments)
	x := &exchange{def: def, matcher: matcher, kind: kind, picksOne: route.PicksOne(kind), delays: def.Type == route.DelayedKind}
	if IsSharded(def) {
		x.sharding = new(sharding)
	}
	v.configureExchange(x)
	v.exchanges[def.Name] = x
}

// failOpen notes a definition that this node cannot serve. At start-up it is
// fatal, since going on would drop the messages behind it.
func (b *Broker) failOpen(what resource, err error) {
	err = fmt.Errorf("cannot open %v: %w", what, err)
	b.log.Error("a definition cannot be served", "error", err)
	b.openError = cmp.Or(b.openError, err)
}

func (v *vhost) destinationOf(def meta.Binding) destination {
	if def.ToExchange {
		return destination{exchange: v.exchanges[def.Destination]}
	}
	return destination{queue: v.queues[def.Destination]}
}

func (v *vhost) applyBinding(def meta.Binding, deleted bool) {
	source, to := v.exchanges[def.Source], v.destinationOf(def)
	switch {
	case source == nil || to == destination{}:
	case deleted:
		source.matcher.Unbind(def.Key, def.Arguments, to)
	default:
		source.matcher.Bind(def.Key, def.Arguments, to)
	}
}
