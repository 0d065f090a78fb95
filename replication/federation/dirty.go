package federation

import (
	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// maxDirty is how many changed resources are remembered one by one. Past it,
// their whole vhosts are looked at.
const maxDirty = 4096

// dirtySet is what has changed since the links were last brought in line with the definitions.
type dirtySet struct {
	everything bool
	vhosts     map[string]bool
	resources  map[resource]bool
}

func newDirtySet() dirtySet {
	return dirtySet{vhosts: map[string]bool{}, resources: map[resource]bool{}}
}

func (s *dirtySet) add(r resource) {
	if len(s.resources) < maxDirty {
		s.resources[r] = true
	} else {
		s.vhosts[r.vhost] = true
	}
}

// observe notes which links a change of definitions concerns. It does not block.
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
			f.dirty.add(resource{kind: meta.KindExchange, vhost: o.VHost, name: o.Name})
		case meta.Queue:
			f.dirty.add(resource{kind: meta.KindQueue, vhost: o.VHost, name: o.Name})
		case meta.Policy:
			f.dirty.vhosts[o.VHost] = true
		case meta.Permission:
			f.dirty.vhosts[o.VHost] = true
		case meta.TopicPermission:
			f.dirty.add(resource{kind: meta.KindExchange, vhost: o.VHost, name: o.Exchange})
		case meta.Parameter:
			if o.Component == upstreamKey || o.Component == setKey {
				f.dirty.vhosts[o.VHost] = true
			} else if o.Component == "" && o.Name == broker.ClusterNameParameter {
				f.dirty.everything = true
			}
		}
	}
	if f.dirty.everything || len(f.dirty.vhosts)+len(f.dirty.resources) > 0 {
		signal(f.wake)
	}
}

// takeDirty returns the resources whose links may have to change.
func (f *Federation) takeDirty() map[resource]bool {
	f.mu.Lock()
	dirty := f.dirty
	f.dirty = newDirtySet()
	f.mu.Unlock()
	if dirty.everything {
		f.broker.View(func(s *meta.State) {
			for v := range s.VHosts() {
				dirty.vhosts[v.Name] = true
			}
		})
	}
	if len(dirty.vhosts) == 0 {
		return dirty.resources
	}
	for r := range f.links {
		if dirty.vhosts[r.vhost] {
			dirty.resources[r] = true
		}
	}
	for r := range f.elsewhere {
		if dirty.vhosts[r.vhost] {
			dirty.resources[r] = true
		}
	}
	for vhost := range dirty.vhosts {
		for _, x := range f.broker.Exchanges(vhost) {
			if federates(x.Policy) {
				dirty.resources[resource{kind: meta.KindExchange, vhost: vhost, name: x.Name}] = true
			}
		}
		for _, q := range f.broker.Queues(vhost) {
			if federates(q.Policy()) {
				dirty.resources[resource{kind: meta.KindQueue, vhost: vhost, name: q.Definition().Name}] = true
			}
		}
	}
	return dirty.resources
}
