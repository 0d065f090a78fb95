package cluster

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// What a node may do follows from its lease (see lease.go).

const (
	// spreadTimeout is how long a committed change waits for the others' leases to end.
	spreadTimeout = grantTime + 2*time.Second
	// oldSpreadTimeout is how long it waits for a node that lags, in a cluster that has no leases yet.
	oldSpreadTimeout = 3 * time.Second
	// yieldAfter is how long a node without a lease keeps its leaders.
	yieldAfter = time.Second
	// shedAfter is how long it keeps its clients waiting.
	shedAfter = 10 * time.Second

	shedReason = "this node is out of touch with a majority of its cluster; connect to another"
)

// HoldsLease reports whether this node's tables have every change that was answered anywhere.
func (d *definitions) HoldsLease() bool { return d.cluster.leases.held() }

// AwaitLease is HoldsLease, after waiting for one until cancel is closed or limit has passed.
func (d *definitions) AwaitLease(cancel <-chan struct{}, limit time.Duration) bool {
	return d.cluster.await(d.HoldsLease, cancel, limit)
}

// AwaitSpread waits until every node with a lease has all that this one has
// applied, so that a client may rely on it wherever it goes next.
func (d *definitions) AwaitSpread() error {
	c := d.cluster
	if d.AwaitLease(nil, submitTimeout) && c.awaitSpread(d.Applied()) {
		return nil
	}
	return c.unlessClosed(errNoMajority)
}

// await waits for a condition that depends on the leases, and reports whether it came true.
func (c *Cluster) await(condition func() bool, cancel <-chan struct{}, limit time.Duration) bool {
	if condition() {
		return true
	}
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	for {
		changed := c.leases.watch()
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-cancel:
			return false
		case <-timeout.C:
			return false
		case <-c.life.Done():
			return false
		}
	}
}

// awaitSpread reports whether the change at index may be answered.
func (c *Cluster) awaitSpread(index uint64) bool {
	if c.roster.Load().Features.Has(feature.Leases) {
		return c.await(func() bool { return c.leases.spread(index) }, nil, spreadTimeout)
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

// followLease makes the node act on gaining and losing its lease, until the
// cluster closes. It waits for no disk and no other node.
func (c *Cluster) followLease(b *broker.Broker) {
	ticker := time.NewTicker(upkeepPeriod)
	defer ticker.Stop()
	held := true
	shedAt := time.Time{}
	shed := false
	for {
		var regained <-chan struct{}
		if !held {
			regained = c.leases.watch()
		}
		now := c.leases.held()
		b.SetAlarm(broker.Lease, !now)
		switch {
		case now && !held:
			c.log.Info("this node is in touch with a majority again")
			c.changed()
		case !now && held:
			c.log.Warn("this node is out of touch with a majority, or behind on the definitions; it holds publishes and runs no links")
			shedAt = time.Now().Add(shedAfter)
			shed = false
			c.changed()
		case !now && time.Now().After(shedAt):
			// Whoever connects later has nowhere better to go, and may drain this node's queues.
			c.shedClients(b, shedReason, func(client broker.Client) bool { return !shed || client.Info().Blocked })
			shedAt = time.Now().Add(shedAfter)
			shed = true
		}
		held = now
		select {
		case <-ticker.C:
		case <-regained:
		case <-c.life.Done():
			return
		}
	}
}

func (c *Cluster) shedClients(b *broker.Broker, reason string, which func(broker.Client) bool) {
	closed := 0
	for _, session := range b.Sessions() {
		if client := session.Client(); which(client) {
			client.Evict(reason)
			closed++
		}
	}
	if closed > 0 {
		c.log.Warn("closing client connections", "connections", closed, "reason", reason)
	}
}
