package broker

import (
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
)

// vhost is what publishers read of a virtual host. Broker.mu guards it, apart
// from its policies and its standby. Only an update changes it.
type vhost struct {
	def meta.VHost
	names
	// standby is the second copy of names (readers.go).
	standby names
	// hidden has the queues that are deleted and kept for an undo, by id (hidden.go).
	hidden    map[uint64]*Queue
	policies  policy.Set
	limits    vhostLimits
	handovers map[string]*Handover // by exchange
	// pastTraffic is that of closed channels. Broker.sessionsMu guards it.
	pastTraffic Traffic
	// tracing says that the firehose is on. It needs no lock.
	tracing atomic.Bool
	// declaring lets one declaration run at a time while the queues have a limit.
	declaring sync.Mutex
}

// names is one copy of what the names in a vhost mean.
type names struct {
	exchanges map[string]*exchange
	queues    map[string]*Queue
}

func newNames() names {
	return names{exchanges: map[string]*exchange{}, queues: map[string]*Queue{}}
}

func (v *vhost) namesOn(s side) *names {
	if s == standby {
		return &v.standby
	}
	return &v.names
}

// routes is one copy of where an exchange sends messages.
type routes struct {
	matcher route.Matcher[destination]
	// alternate takes what no binding matches, if hasAlternate.
	alternate    string
	hasAlternate bool
}

type exchange struct {
	def meta.Exchange
	routes
	// standby is the second copy of routes (readers.go).
	standby routes
	// kind is the type that it matches by, and picksOne is route.PicksOne of that.
	kind     string
	picksOne bool
	matched  policy.Matched
	applied  policy.Applied
	// stage is nil if it only matches.
	stage stage
	// owned are the queues that it keeps for its stage, oldest first.
	owned []*Queue

	publishedIn, publishedOut atomic.Int64
	changed                   watch.Flag
}

func (x *exchange) routesOn(s side) *routes {
	if s == standby {
		return &x.standby
	}
	return &x.routes
}

// configure is an edit of one side. The primary comes first.
func (x *exchange) configure(s side, matched policy.Matched) {
	if s == standby {
		x.standby.alternate = x.alternate
		x.standby.hasAlternate = x.hasAlternate
		return
	}
	x.matched = matched
	x.applied = matched.Merge()
	x.alternate, x.hasAlternate = x.def.Arguments[policy.AlternateExchange].(string)
	if !x.hasAlternate {
		x.alternate, x.hasAlternate = x.applied.Definition[policy.AlternateExchange].(string)
	}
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

func (v *vhost) destinationOf(def meta.Binding) destination {
	if def.ToExchange {
		return destination{exchange: v.exchanges[def.Destination]}
	}
	return destination{queue: v.queues[def.Destination]}
}
