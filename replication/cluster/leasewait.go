package cluster

import (
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// These are the waits that keep the promise of the leases (see lease.go): a node
// waits for its own lease before it acts, and for a change to spread before it answers.

const (
	// spreadTimeout is how long a committed change waits for the others' leases to end.
	spreadTimeout = grantTime + 2*time.Second
	// oldSpreadTimeout is how long it waits for a node that lags, in a cluster that has no leases yet.
	oldSpreadTimeout = 3 * time.Second
)

// HoldsLease reports whether this node's tables have every change that was answered anywhere.
func (d *definitions) HoldsLease() bool { return d.cluster.leases.held() }

// AwaitLease is HoldsLease, after waiting for one until cancel is closed or limit has passed.
func (d *definitions) AwaitLease(cancel <-chan struct{}, limit time.Duration) bool {
	return d.cluster.await(d.HoldsLease, cancel, limit)
}

// Left is closed once this node applies no more changes.
func (d *definitions) Left() <-chan struct{} { return d.cluster.life.Done() }

// AwaitSpread waits until every node with a lease has all that this one has
// applied, so that a client may rely on it wherever it goes next.
func (d *definitions) AwaitSpread() error {
	c := d.cluster
	if d.AwaitLease(nil, submitTimeout) && c.awaitSpread(d.Applied()) {
		return nil
	}
	return c.unlessClosed(errNoMajority)
}

// AwaitDeclared waits until every node with a lease has a queue that this one has, if
// it is unlogged. The log does not show that, and AwaitSpread covers all other queues.
func (d *definitions) AwaitDeclared(def meta.Queue) error {
	if def.Durable || d.cluster.unlogged.awaitClaim(subjectOf(def), submitTimeout) {
		return nil
	}
	return d.cluster.unlessClosed(errNoMajority)
}

// awaitSpread reports whether the change at index may be answered.
func (c *Cluster) awaitSpread(index uint64) bool {
	if c.roster.Load().Features.Has(feature.Leases) {
		return c.await(func() bool { return c.leases.hasSpread(index) }, nil, spreadTimeout)
	}
	c.await(func() bool { return c.reachableHave(index) }, nil, oldSpreadTimeout)
	return true
}

// reachableHave reports whether the connected members have applied index. One
// that has applied nothing is still joining, and serves nobody.
func (c *Cluster) reachableHave(index uint64) bool {
	for id := range c.gossipPipes() {
		if applied := c.leases.appliedBy(id); applied != 0 && applied < index {
			return false
		}
	}
	return true
}
