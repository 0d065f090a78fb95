package federation

import (
	"fmt"

	"github.com/siltmq/siltmq/broker"
)

// runsHere reports whether this node is to run a resource's links. They stay
// together, so that one node orders a buffer's deletion and its next use.
func (f *Federation) runsHere(r resource) bool {
	cluster := f.broker.Cluster()
	return cluster == nil || cluster.Runs(r.job())
}

func (r resource) job() string { return fmt.Sprintf("federation %s %q %q", r.kind, r.vhost, r.name) }

// noteElsewhere remembers a resource's links unless they run here. It needs mu.
func (f *Federation) noteElsewhere(r resource, wanted map[identity]plan, here bool) {
	delete(f.elsewhere, r)
	if here {
		return
	}
	for id := range wanted {
		f.elsewhere[r] = append(f.elsewhere[r], broker.PlacedLink{VHost: r.vhost, Name: id.digest(), Job: r.job()})
	}
}

// Elsewhere implements broker.PlacedLinks.
func (f *Federation) Elsewhere() (all []broker.PlacedLink) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, links := range f.elsewhere {
		all = append(all, links...)
	}
	return all
}

func (f *Federation) clusterChanged() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dirty.everything = true
	signal(f.wake)
}
