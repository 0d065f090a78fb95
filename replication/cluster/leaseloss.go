package cluster

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/audit"
)

const (
	// evictAfter is how long a node without a lease keeps its clients waiting.
	evictAfter = 10 * time.Second

	noMajorityReason = "this node is out of touch with a majority of its cluster; connect to another"
)

// followLease makes the node act on losing and regaining its lease, until the
// cluster closes. It waits for no disk and no other node.
func (c *Cluster) followLease(b *broker.Broker) {
	// A lease can end and the next begin before this goroutine looks. Whoever asked
	// Runs in that gap was told no, so the watchers hear of every new lease.
	var announced uint64
	hasNews := func() bool { return !c.leases.held() || c.leases.begun.Load() != announced }
	for {
		// The core raises the alarm too, when it finds no lease, and may do so just after
		// the next has begun. Nothing announces that, so the alarm is cleared at every tick.
		c.await(hasNews, nil, tickPeriod)
		if c.life.Err() != nil {
			return
		}
		if !c.leases.held() && !c.suspendService(b) {
			return
		}
		b.SetAlarm(broker.Lease, false)
		if begun := c.leases.begun.Load(); begun != announced {
			announced = begun
			c.notifyWatchers()
		}
	}
}

// suspendService blocks publishers until the node has a lease again, and evicts
// its clients if that takes long. It returns false if the cluster closes first.
func (c *Cluster) suspendService(b *broker.Broker) bool {
	b.SetAlarm(broker.Lease, true)
	c.log.Warn("this node is out of touch with a majority, or behind on the definitions; it holds publishes and runs no links")
	c.notifyWatchers()
	evicts := everyClient
	for !c.await(c.leases.held, nil, evictAfter) {
		if c.life.Err() != nil {
			return false
		}
		c.evictClients(b, noMajorityReason, evicts)
		// Whoever connects later has nowhere better to go, and may drain this node's queues.
		evicts = func(client broker.Client) bool { return client.Info().Blocked }
	}
	c.log.Info("this node is in touch with a majority again")
	return true
}

func everyClient(broker.Client) bool { return true }

func (c *Cluster) evictClients(b *broker.Broker, reason string, which func(broker.Client) bool) {
	closed := 0
	for _, session := range b.Sessions() {
		if which(session.Client()) {
			session.Evict(audit.Broker, reason)
			closed++
		}
	}
	if closed > 0 {
		c.log.Warn("closing client connections", "connections", closed, "reason", reason)
	}
}
