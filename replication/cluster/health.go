package cluster

import (
	"log/slog"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/health"
)

// Health returns the cluster's part of this node's status. It waits for no disk and
// no other node. It is no part of the stable API.
func (c *Cluster) Health() health.Status {
	s := health.Status{Stalled: time.Duration(c.stalledRounds.Load()) * tickPeriod, Leader: c.config.Name}
	s.Damage.MendedMessages = c.engine.Mended()
	if c.stuck.Load() {
		s.NotReady = append(s.NotReady, health.Stuck)
	}
	if c.node == nil {
		return s
	}
	r := c.roster.Load()
	s.Leader = r.byID(c.definitions.group.Status().Leader).Name
	for _, m := range r.Members {
		if m.ID == c.Self() {
			continue
		}
		peer := health.Peer{Name: m.Name, Address: c.addressOf(m), Connected: c.engine.Live(m.ID), Slow: c.peer(m.ID).wasSlow}
		peer.Relayed = peer.Connected && c.network.isRelayed(peer.Address)
		s.Peers = append(s.Peers, peer)
	}
	if !c.hasMajority() {
		s.NotReady = append(s.NotReady, health.Minority)
	} else if !c.leases.held() {
		s.NotReady = append(s.NotReady, health.Fenced)
	}
	if r.byID(c.Self()).Drained {
		s.NotReady = append(s.NotReady, health.Drained)
	}
	return s
}

// farewellWait is how long after its connection has ended a peer's word that it stops may come, on another.
const farewellWait = 100 * time.Millisecond

// logPeers logs each loss of a member's connection, and its return, until the cluster closes.
func (c *Cluster) logPeers() {
	connected := map[uint64]bool{} // of the members that ever were, in this run
	hasChanged := func(m member) bool { return c.engine.Live(m.ID) != connected[m.ID] }
	for c.await(func() bool { return slices.ContainsFunc(c.roster.Load().Members, hasChanged) }, nil, forever) && c.life.Err() == nil {
		for _, m := range c.roster.Load().Members {
			if !hasChanged(m) {
				continue
			}
			was, known := connected[m.ID]
			connected[m.ID] = !was
			if was {
				c.logLoss(m)
			} else if known {
				c.log.Info("regained the connection to a peer", "node", m.Name)
			}
		}
	}
}

// logLoss warns only of a peer that has not said that it stops.
func (c *Cluster) logLoss(m member) {
	level := slog.LevelWarn
	stopped := c.await(func() bool { return c.peer(m.ID).stopped }, nil, farewellWait)
	if c.life.Err() != nil {
		return // it is this node that leaves
	}
	if stopped {
		level = slog.LevelInfo
	}
	c.log.Log(c.life, level, "lost the connection to a peer", "node", m.Name, "address", c.addressOf(m), "stopped", stopped)
}
