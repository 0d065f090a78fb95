package federation

import (
	"cmp"
	"context"
	"log/slog"
	"reflect"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/replication/link"
)

// Federation runs a node's federation links.
type Federation struct {
	broker  *broker.Broker
	local   link.Endpoint
	log     *slog.Logger
	wake    chan struct{}
	stop    context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	dirty dirtySet
	// links is changed only by follow, which replaces a slice rather than edit it.
	links map[resource][]*federatedLink
	// elsewhere has the links that are for other nodes to run. Only follow changes it.
	elsewhere map[resource][]broker.PlacedLink
	// ending holds what is closed once the resource's former links have ended.
	ending map[resource]chan struct{}
}

// New makes the broker accept upstreams and sets of them, and report on links.
func New(b *broker.Broker, log *slog.Logger) *Federation {
	f := &Federation{
		broker:    b,
		log:       log,
		wake:      make(chan struct{}, 1),
		dirty:     newDirtySet(),
		links:     map[resource][]*federatedLink{},
		elsewhere: map[resource][]broker.PlacedLink{},
		ending:    map[resource]chan struct{}{},
	}
	f.dirty.everything = true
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

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// follow keeps the links in line with the definitions until ctx ends, and then stops them.
func (f *Federation) follow(ctx context.Context) {
	for ctx.Err() == nil {
		f.reconcileDirty()
		select {
		case <-f.wake:
		case <-ctx.Done():
		}
	}
	// A policy that was removed just before the stop must still have its buffers deleted.
	f.reconcileDirty()
	for _, l := range f.all() {
		f.running.Go(l.Stop)
	}
}

func (f *Federation) reconcileDirty() {
	for r := range f.takeDirty() {
		f.reconcile(r)
	}
}

// reconcile stops and starts links, so that r has just those that it should have on this node.
func (f *Federation) reconcile(r resource) {
	wanted := plans(f.broker, r)
	here := f.runsHere(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.noteElsewhere(r, wanted, here)
	var links []*federatedLink
	for _, l := range f.links[r] {
		p, defined := wanted[l.identity]
		if here && defined && reflect.DeepEqual(p, l.plan) {
			links = append(links, l)
		} else {
			f.stopLink(l, l.leftovers(wanted))
		}
	}
	for id, p := range wanted {
		running := slices.ContainsFunc(links, func(l *federatedLink) bool { return l.identity == id })
		if here && !running {
			links = append(links, f.startLink(p, f.ending[r]))
		}
	}
	f.links[r] = links
	if len(links) == 0 {
		delete(f.links, r)
	}
}

// stopLink ends a link in the background, since its peer may be slow. It needs mu.
func (f *Federation) stopLink(l *federatedLink, left []leftover) {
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
