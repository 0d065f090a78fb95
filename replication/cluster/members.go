package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// addressOf lets the configuration override the address that a member joined with.
func (c *Cluster) addressOf(m member) string { return cmp.Or(c.config.Peers[m.Name], m.Address) }

// adopt switches to a roster, unless it is from before this node joined.
func (c *Cluster) adopt(r *roster) {
	if r.LastID < c.Self() {
		return
	}
	r = c.identity.Load().Fence.over(r)
	c.roster.Store(r)
	c.leases.adopt(r)
	addresses := map[uint64]string{}
	for _, m := range r.Members {
		if m.ID != c.Self() {
			addresses[m.ID] = c.addressOf(m)
		}
	}
	c.engine.SetPeers(addresses)
	c.gateway.SetPeers(addresses)
	c.gossip.SetPeers(addresses)
	c.replies.SetPeers(addresses)
	c.unlogged.setPeers(r, addresses)
	c.notifyWatchers()
}

// notifyWatchers follows a change to the members, the connections or this node's jobs.
func (c *Cluster) notifyWatchers() {
	c.changes.notify()
	c.server.ReportAll()
	c.mu.Lock()
	watchers := c.watchers
	c.mu.Unlock()
	for _, watcher := range watchers {
		watcher()
	}
}

var errRosterChanged = &broker.Error{Kind: broker.Invalid, Text: "the cluster's members changed meanwhile; try again"}

// changeRoster applies change to the latest roster. If another node changes
// that at the same moment, change is called again.
func (c *Cluster) changeRoster(change func(*roster) (*roster, error)) error {
	c.changing <- struct{}{}
	defer func() { <-c.changing }()
	if _, err := c.definitions.submit(submitTimeout); err != nil {
		return err
	}
	const attempts = 5
	for range attempts {
		old := storedRoster(c.definitions)
		next, err := change(old)
		if err != nil || next == old {
			return err
		}
		if err := c.replaceRoster(old, next, submitTimeout); !errors.Is(err, errRosterChanged) {
			return err
		}
	}
	return errRosterChanged
}

// replaceRoster fails with errRosterChanged unless old is still the latest.
func (c *Cluster) replaceRoster(old, next *roster, timeout time.Duration) error {
	next.Version = old.Version + 1
	submit := c.definitions.submit
	if len(next.Members) > len(old.Members) && old.Features.Has(feature.Leases) {
		submit = c.definitions.submitGrowth
	}
	results, err := submit(timeout, next.command())
	if err == nil && results[0].Object == nil { // dropStaleRosters has voided it
		return errRosterChanged
	}
	return err
}

func (c *Cluster) changeMember(name string, change func(*roster, member) (*roster, error)) error {
	return c.changeRoster(func(r *roster) (*roster, error) {
		if m := r.byName(name); m.ID != 0 {
			return change(r, m)
		}
		return nil, &broker.Error{Kind: broker.NotFound, Text: fmt.Sprintf("the cluster has no node '%s'", name)}
	})
}

// Drain implements broker.Cluster.
func (c *Cluster) Drain(name string, drained bool) error {
	return c.changeMember(name, func(r *roster, m member) (*roster, error) {
		m.Drained = drained
		return r.with(m), nil
	})
}

// Self implements broker.Cluster.
func (c *Cluster) Self() uint64 { return c.identity.Load().ID }

// Nodes implements broker.Cluster.
func (c *Cluster) Nodes() (nodes []broker.Node) {
	for _, m := range c.roster.Load().Members {
		nodes = append(nodes, broker.Node{
			ID:      m.ID,
			Name:    m.Name,
			Address: c.addressOf(m),
			Release: c.releaseOf(m.ID),
			Running: c.engine.Live(m.ID),
			Drained: m.Drained,
		})
	}
	return nodes
}

// Watch implements broker.Cluster.
func (c *Cluster) Watch(changed func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watchers = append(c.watchers, changed)
}
