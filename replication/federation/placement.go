package federation

import "fmt"

// runsHere reports whether this node is to run a resource's links. They stay
// together, so that one node orders a buffer's deletion and its next use.
func (f *Federation) runsHere(r resource) bool {
	cluster := f.broker.Cluster()
	return cluster == nil || cluster.Runs(fmt.Sprintf("federation %s %q %q", r.kind, r.vhost, r.name))
}

func (f *Federation) clusterChanged() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dirty.everything = true
	signal(f.wake)
}
