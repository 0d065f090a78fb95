package broker

import (
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// The methods here are for those who watch. They check no permission, and hold
// no lock for longer than it takes to copy a list.

// Queues lists a vhost's queues, in no order.
func (b *Broker) Queues(vhost string) []*Queue {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		return slices.AppendSeq(make([]*Queue, 0, len(v.queues)), maps.Values(v.queues))
	}
	return nil
}

// Queue returns a queue, or nil.
func (b *Broker) Queue(vhost, name string) *Queue {
	b.mu.RLock()
	defer b.mu.RUnlock()
	if v := b.vhosts[vhost]; v != nil {
		return v.queues[name]
	}
	return nil
}

// Definition returns how the queue was declared. It must not be modified.
func (q *Queue) Definition() *meta.Queue { return &q.def }

// Status returns the queue's counts as they are now.
func (q *Queue) Status() queue.Status { return q.queue.Status() }

// Starved reports whether a consumer of priority zero or more waits for a message.
func (q *Queue) Starved() bool { return q.queue.Starved() }

// Remote returns the queue's side that concerns the cluster, or nil if it is simply here.
func (q *Queue) Remote() queue.Remote {
	remote, _ := q.queue.(queue.Remote)
	return remote
}

// AppliedPolicy is what the policies make of one queue or exchange. Policy and
// OperatorPolicy are their names, or empty. Definition is the two merged, and
// must not be modified.
type AppliedPolicy policy.Applied

// Policy returns the policies in force on the queue.
func (q *Queue) Policy() AppliedPolicy { return AppliedPolicy(q.settings.Load().Applied) }

// DeliveryLimit returns how often the queue takes a message back, or queue.Unlimited, if it counts that.
func (q *Queue) DeliveryLimit() (limit int64, counts bool) {
	return q.settings.Load().DeliveryLimit, q.traits.CountsReturns
}

// ExchangeInfo is an exchange at one moment.
type ExchangeInfo struct {
	meta.Exchange
	Policy AppliedPolicy
	// PublishedIn counts what clients sent to it since the node started, and
	// PublishedOut those of them that reached a queue.
	PublishedIn, PublishedOut int64
	// Delayed counts the messages that wait in it.
	Delayed int64
	// UncountedQueues are those of its queues whose messages are unknown here, and
	// so missing from Delayed. It is no part of the stable API.
	UncountedQueues int
}

// exchangeView is what is copied of an exchange under Broker.mu.
type exchangeView struct {
	exchange    *exchange
	policy      AppliedPolicy
	delayQueues []*Queue
}

func (x *exchange) view() exchangeView {
	return exchangeView{exchange: x, policy: AppliedPolicy(x.applied), delayQueues: slices.Clone(x.owned)}
}

// info takes the delay queues' locks, and so must not have Broker.mu.
func (v exchangeView) info() ExchangeInfo {
	x := v.exchange
	info := ExchangeInfo{Exchange: x.def, Policy: v.policy, PublishedIn: x.publishedIn.Load(), PublishedOut: x.publishedOut.Load()}
	for _, q := range v.delayQueues {
		status := q.Status()
		info.Delayed += status.Ready + status.Unacked
		if status.Unknown {
			info.UncountedQueues++
		}
	}
	return info
}

// Exchanges lists a vhost's exchanges, in no order.
func (b *Broker) Exchanges(vhost string) (infos []ExchangeInfo) {
	var views []exchangeView
	b.mu.RLock()
	if v := b.vhosts[vhost]; v != nil {
		views = make([]exchangeView, 0, len(v.exchanges))
		for _, x := range v.exchanges {
			views = append(views, x.view())
		}
	}
	b.mu.RUnlock()
	infos = slices.Grow(infos, len(views))
	for _, view := range views {
		infos = append(infos, view.info())
	}
	return infos
}

// Exchange returns an exchange, if it exists.
func (b *Broker) Exchange(vhost, name string) (ExchangeInfo, bool) {
	var view exchangeView
	b.mu.RLock()
	if v := b.vhosts[vhost]; v != nil && v.exchanges[name] != nil {
		view = v.exchanges[name].view()
	}
	b.mu.RUnlock()
	if view.exchange == nil {
		return ExchangeInfo{}, false
	}
	return view.info(), true
}
