package cluster

import (
	"log/slog"
	"sync"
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

// peerLog logs each loss of a member's connection, and its return.
type peerLog struct {
	cluster *Cluster

	mu sync.Mutex
	// connected has the members that were ever connected in this run.
	connected map[uint64]bool
}

func (l *peerLog) review() {
	c := l.cluster
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.life.Err() != nil {
		return // it is this node that leaves
	}
	for _, m := range c.roster.Load().Members {
		was, known := l.connected[m.ID]
		is := c.engine.Live(m.ID)
		if is == was {
			continue
		}
		l.connected[m.ID] = is
		if !is {
			c.logLoss(m)
		} else if known {
			c.log.Info("regained the connection to a peer", "node", m.Name)
		}
	}
}

// logLoss warns only of a peer that has not said that it stops.
func (c *Cluster) logLoss(m member) {
	level := slog.LevelWarn
	stopped := c.peer(m.ID).stopped
	if stopped {
		level = slog.LevelInfo
	}
	c.log.Log(c.life, level, "lost the connection to a peer", "node", m.Name, "address", c.addressOf(m), "stopped", stopped)
}
