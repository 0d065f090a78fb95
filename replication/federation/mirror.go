package federation

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
	"github.com/siltmq/siltmq/replication/link"
)

const (
	// boundFrom is the argument that lists the brokers a binding has left, latest first.
	boundFrom = "x-bound-from"
	// maxFeed is how many changes wait for a slow upstream. Past it, all
	// bindings are read anew.
	maxFeed = 4096
	// bindChannels is how many requests are under way at once, to hide the round trip.
	bindChannels = 16
)

// bindingFeed carries changes of bindings from the broker to a connected link.
type bindingFeed struct {
	wake chan struct{}

	mu       sync.Mutex
	changes  []meta.Change
	complete bool // changes holds all since the last take
}

func (f *bindingFeed) add(change meta.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.complete = f.complete && len(f.changes) < maxFeed
	if f.complete {
		f.changes = append(f.changes, change)
	} else {
		f.changes = nil
	}
	signal(f.wake)
}

func (f *bindingFeed) take() (changes []meta.Change, complete bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	changes = f.changes
	complete = f.complete
	f.changes = nil
	f.complete = true
	return changes, complete
}

// close stops gathering until the next take.
func (f *bindingFeed) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.changes = nil
	f.complete = false
}

// mirror keeps an inlet's bindings equal to those of the local exchange.
type mirror struct {
	link            *federatedLink
	ends            ends
	upstreamCluster string
	buffer, suffix  string

	loaded   bool
	bindings map[bindingID]*mirrored
}

type bindingID struct {
	key       string
	arguments uint64 // a seeded hash
}

// mirrored is one binding at the upstream, which stands for all local ones
// that differ only in their destination.
type mirrored struct {
	arguments    wire.Table
	destinations map[destination]struct{}
	bound        bool
}

type destination struct {
	name     string
	exchange bool
}

func newMirror(l *federatedLink, e ends, buffer, suffix string) *mirror {
	cluster := clusterAt(e.up)
	return &mirror{link: l, ends: e, upstreamCluster: cluster, buffer: buffer, suffix: suffix, bindings: map[bindingID]*mirrored{}}
}

// sync sends the net effect of the changes so far. After an error the mirror is of no use.
func (m *mirror) sync(ctx context.Context) error {
	touched := map[bindingID]*mirrored{}
	changes, complete := m.link.feed.take()
	if !complete || !m.loaded {
		// The feed may repeat what is read here, which does no harm to sets.
		changes = nil
		m.loaded = true
		m.link.broker.View(func(s *meta.State) {
			for b := range s.BindingsFrom(m.link.vhost, m.link.name) {
				changes = append(changes, meta.Change{Object: b})
			}
		})
		for id, b := range m.bindings {
			clear(b.destinations)
			touched[id] = b
		}
	}
	for _, change := range changes {
		m.record(change.Object.(meta.Binding), change.Deleted, touched)
	}
	var binds, unbinds []wire.Method
	for id, b := range touched {
		request := wire.ExchangeBind{Destination: m.buffer + m.suffix, Source: m.link.remote, RoutingKey: id.key, Arguments: b.arguments}
		wanted := len(b.destinations) > 0
		if wanted && !b.bound {
			binds = append(binds, &request)
		} else if !wanted && b.bound {
			unbinds = append(unbinds, (*wire.ExchangeUnbind)(&request))
		}
		b.bound = wanted
		if !wanted {
			delete(m.bindings, id)
		}
	}
	// Binds go first, so that a binding that replaces another leaves no gap.
	if err := m.send(ctx, binds); err != nil {
		return err
	}
	return m.send(ctx, unbinds)
}

// record applies one change of a local binding, and adds the upstream's binding for it to touched.
func (m *mirror) record(local meta.Binding, deleted bool, touched map[bindingID]*mirrored) {
	id := bindingID{key: local.Key, arguments: route.HashArguments(local.Arguments)}
	b := m.bindings[id]
	if b == nil {
		arguments, isForwarded := m.forwarded(local.Arguments)
		if !isForwarded {
			return
		}
		b = &mirrored{arguments: arguments, destinations: map[destination]struct{}{}}
		m.bindings[id] = b
	}
	touched[id] = b
	to := destination{name: local.Destination, exchange: local.ToExchange}
	if deleted {
		delete(b.destinations, to)
	} else {
		b.destinations[to] = struct{}{}
	}
}

// forwarded returns a binding's arguments at the upstream, unless it has no hop
// left or came from there.
func (m *mirror) forwarded(local wire.Table) (arguments wire.Table, isForwarded bool) {
	l := m.link
	hops := l.maxHops
	history, _ := local[boundFrom].([]any)
	for i, entry := range history {
		hop, _ := entry.(wire.Table)
		if wire.Equal(hop["cluster-name"], m.upstreamCluster) && wire.Equal(hop["vhost"], m.ends.uri.VHost) {
			return nil, false
		}
		if i == 0 {
			left, _ := wire.Int(hop["hops"])
			hops = min(hops, max(left, 1)-1)
		}
	}
	if hops == 0 {
		return nil, false
	}
	arguments = wire.Table{}
	maps.Copy(arguments, local)
	arguments[boundFrom] = append([]any{wire.Table{
		"cluster-name": l.clusterName, "vhost": l.vhost, "exchange": l.vhost + ":" + l.name + m.suffix, "hops": int16(hops),
	}}, history...)
	return arguments, true
}

func (m *mirror) send(ctx context.Context, requests []wire.Method) error {
	var sending sync.WaitGroup
	var failures [bindChannels]error
	for i, part := range slices.Collect(slices.Chunk(requests, len(requests)/bindChannels+1)) {
		sending.Go(func() { _, failures[i] = link.Call(ctx, m.ends.up, part...) })
	}
	sending.Wait()
	return cmp.Or(failures[:]...)
}
