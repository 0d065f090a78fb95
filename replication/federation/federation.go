package federation

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/link"
)

// maxStale is how many changed resources are remembered one by one. Past it,
// their whole vhosts are looked at.
const maxStale = 4096

// Federation runs a node's federation links.
type Federation struct {
	broker  *broker.Broker
	local   link.Endpoint
	log     *slog.Logger
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	stale staleness
	// links is changed only by follow, which replaces a slice rather than edit it.
	links map[resource][]*federatedLink
	// ending holds what is closed once the resource's former links have ended.
	ending map[resource]chan struct{}
}

// staleness is what has changed since the links last followed.
type staleness struct {
	everything bool
	vhosts     map[string]bool
	resources  map[resource]bool
}

func nothingStale() staleness {
	return staleness{vhosts: map[string]bool{}, resources: map[resource]bool{}}
}

func (s *staleness) add(r resource) {
	if len(s.resources) < maxStale {
		s.resources[r] = true
	} else {
		s.vhosts[r.vhost] = true
	}
}

// New makes the broker accept upstreams and sets of them, and report on links.
func New(b *broker.Broker, log *slog.Logger) *Federation {
	f := &Federation{
		broker: b, log: log, wake: make(chan struct{}, 1),
		stale: nothingStale(), links: map[resource][]*federatedLink{}, ending: map[resource]chan struct{}{},
	}
	f.stale.everything = true
	b.AddComponent(upstreamKey, validator(f.checkUpstream))
	b.AddComponent(setKey, validator(f.checkSet))
	b.AddLinks(broker.FederationLinks, f)
	return f
}

// Start runs the links that the definitions ask for, now and as they change.
func (f *Federation) Start(local link.Endpoint) {
	ctx, stop := context.WithCancel(context.Background())
	f.local = local
	f.stop = stop
	f.broker.Observe(f.observe)
	if cluster := f.broker.Cluster(); cluster != nil {
		cluster.Watch(f.clusterChanged)
	}
	f.running.Go(func() { f.follow(ctx) })
}

// Close stops the links, and leaves their buffers to fill until the next start.
func (f *Federation) Close() {
	f.stop()
	f.running.Wait()
}

func (f *Federation) observe(changes []meta.Change) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, change := range changes {
		switch o := change.Object.(type) {
		case meta.Binding:
			for _, l := range f.links[resource{kind: meta.KindExchange, vhost: o.VHost, name: o.Source}] {
				l.feed.add(change)
			}
		case meta.Exchange:
			f.stale.add(resource{kind: meta.KindExchange, vhost: o.VHost, name: o.Name})
		case meta.Queue:
			f.stale.add(resource{kind: meta.KindQueue, vhost: o.VHost, name: o.Name})
		case meta.Policy:
			f.stale.vhosts[o.VHost] = true
		case meta.Permission:
			f.stale.vhosts[o.VHost] = true
		case meta.TopicPermission:
			f.stale.add(resource{kind: meta.KindExchange, vhost: o.VHost, name: o.Exchange})
		case meta.Parameter:
			if o.Component == upstreamKey || o.Component == setKey {
				f.stale.vhosts[o.VHost] = true
			} else if o.Component == "" && o.Name == broker.ClusterNameParameter {
				f.stale.everything = true
			}
		}
	}
	if f.stale.everything || len(f.stale.vhosts)+len(f.stale.resources) > 0 {
		signal(f.wake)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (f *Federation) follow(ctx context.Context) {
	// The last round sees to a policy that was removed just before the stop.
	for stopping := false; ; {
		for r := range f.takeStale() {
			f.reconcile(r)
		}
		if stopping {
			break
		}
		select {
		case <-f.wake:
		case <-ctx.Done():
			stopping = true
		}
	}
	for _, l := range f.all() {
		f.running.Go(l.Stop)
	}
}

// takeStale returns the resources whose links may have to change.
func (f *Federation) takeStale() map[resource]bool {
	f.mu.Lock()
	stale := f.stale
	f.stale = nothingStale()
	f.mu.Unlock()
	if stale.everything {
		f.broker.View(func(s *meta.State) {
			for v := range s.VHosts() {
				stale.vhosts[v.Name] = true
			}
		})
	}
	if len(stale.vhosts) == 0 {
		return stale.resources
	}
	for r := range f.links {
		if stale.vhosts[r.vhost] {
			stale.resources[r] = true
		}
	}
	for vhost := range stale.vhosts {
		for _, x := range f.broker.Exchanges(vhost) {
			if federates(x.Policy) {
				stale.resources[resource{kind: meta.KindExchange, vhost: vhost, name: x.Name}] = true
			}
		}
		for _, q := range f.broker.Queues(vhost) {
			if federates(q.Policy()) {
				stale.resources[resource{kind: meta.KindQueue, vhost: vhost, name: q.Definition().Name}] = true
			}
		}
	}
	return stale.resources
}

func (f *Federation) reconcile(r resource) {
	wanted := plans(f.broker, r)
	here := f.runsHere(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	var links []*federatedLink
	for _, l := range f.links[r] {
		if p, defined := wanted[l.identity]; defined && here && reflect.DeepEqual(p, l.plan) {
			links = append(links, l)
		} else {
			f.retire(l, l.leftovers(wanted))
		}
	}
	for id, p := range wanted {
		if here && !slices.ContainsFunc(links, func(l *federatedLink) bool { return l.identity == id }) {
			links = append(links, f.startLink(p, f.ending[r]))
		}
	}
	f.links[r] = links
	if len(links) == 0 {
		delete(f.links, r)
	}
}

// retire ends a link in the background, since its peer may be slow. It needs mu.
func (f *Federation) retire(l *federatedLink, left []leftover) {
	earlier := f.ending[l.resource]
	ended := make(chan struct{})
	f.ending[l.resource] = ended
	f.running.Go(func() {
		defer close(ended)
		l.Stop()
		if earlier != nil {
			<-earlier
		}
		l.deleteBuffers(left)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.ending[l.resource] == ended {
			delete(f.ending, l.resource)
		}
	})
}

func (f *Federation) all() (all []*federatedLink) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, links := range f.links {
		all = append(all, links...)
	}
	return all
}

// Statuses implements broker.Links.
func (f *Federation) Statuses() (statuses []broker.LinkStatus) {
	links := f.all()
	slices.SortFunc(links, func(a, b *federatedLink) int {
		return cmp.Or(cmp.Compare(a.vhost, b.vhost), cmp.Compare(a.name, b.name), cmp.Compare(a.upstreamName, b.upstreamName), cmp.Compare(a.id, b.id))
	})
	for _, l := range links {
		statuses = append(statuses, l.status())
	}
	return statuses
}

// Restart implements broker.Links.
func (f *Federation) Restart(vhost, id string) bool {
	for _, l := range f.all() {
		if l.vhost == vhost && l.id == id {
			l.Restart()
			return true
		}
	}
	return false
}
