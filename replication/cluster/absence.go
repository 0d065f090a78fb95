package cluster

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// What happens to an absent node is decided by a majority, and written in the roster:
//
//  1. When a majority's grants to it have run out, the definitions' leader marks
//     it Away. Its jobs move, and it holds no lease until it has cleared the mark.
//  2. If it stays away and has transient or exclusive queues, the leader marks it
//     Abandoned and deletes those, which frees their names.
//  3. When it is back in touch it clears both marks. If it was Abandoned, it first
//     does what a restart would: it closes its clients and deletes those queues.
//
// Release 0.1 would never clear a mark. So until leases are in force, the leader
// marks nobody, and deletes those queues once it has long had no connection to their node.

const (
	// transientGrace is how long a node may be Away before it is Abandoned.
	transientGrace = 3 * time.Second
	// joinGrace is how long a new member has to ask for its first grant.
	joinGrace = 3 * time.Second

	abandonedReason = "this node was out of touch with its cluster, which has deleted its exclusive and transient queues"
)

// absence is the upkeep's memory of the members.
type absence struct {
	// joined and away hold when each was first seen as a member, and as Away.
	joined, away map[uint64]time.Time
	// unreached holds since when this node has had no connection to each.
	unreached map[uint64]time.Time
	// swept is the version of the roster that leaves no queue to delete.
	swept uint64
}

// note keeps the times up to date, whether or not this node leads.
func (a *absence) note(r *roster, live func(id uint64) bool) {
	joined := map[uint64]time.Time{}
	away := map[uint64]time.Time{}
	unreached := map[uint64]time.Time{}
	sinceOrNow := func(since time.Time) time.Time {
		if since.IsZero() {
			return time.Now()
		}
		return since
	}
	for _, m := range r.Members {
		joined[m.ID] = sinceOrNow(a.joined[m.ID])
		if m.Away {
			away[m.ID] = sinceOrNow(a.away[m.ID])
		}
		if !live(m.ID) {
			unreached[m.ID] = sinceOrNow(a.unreached[m.ID])
		}
	}
	a.joined = joined
	a.away = away
	a.unreached = unreached
}

// review is the leader's part.
func (a *absence) review(c *Cluster) {
	r := c.roster.Load()
	if !r.Features.Has(feature.Leases) {
		a.sweepUnreached(c, r)
	} else if c.leases.held() {
		for _, id := range c.leases.absent() {
			a.mark(c, r, r.byID(id))
		}
	}
	if a.swept != r.Version && c.deleteOrphans() {
		a.swept = r.Version
	}
}

// sweepUnreached stands in for the marks in a cluster that has no leases yet.
func (a *absence) sweepUnreached(c *Cluster, r *roster) {
	for id, since := range a.unreached {
		if time.Since(since) <= grantTime+transientGrace {
			continue
		}
		a.unreached[id] = time.Now() // so that the queues are not searched at every round
		name := r.byID(id).Name
		queues := c.transientQueues(name)
		if len(queues) > 0 && !c.engine.Live(id) && c.deleteQueues(queues) {
			c.log.Warn("deleted the classic queues that went with a node", "node", name, "queues", len(queues), "forgotten", false)
		}
	}
}

// mark takes an absent member of r one step further, if that is due.
func (a *absence) mark(c *Cluster, r *roster, m member) {
	switch {
	case m.ID == 0 || m.Abandoned:
		return
	case !m.Away && (c.leases.appliedBy(m.ID) != 0 || time.Since(a.joined[m.ID]) > joinGrace):
		m.Away = true
	case m.Away && time.Since(a.away[m.ID]) > transientGrace:
		a.away[m.ID] = time.Now() // so that the queues are not searched at every round
		if len(c.transientQueues(m.Name)) == 0 {
			return
		}
		m.Abandoned = true
	default:
		return
	}
	// The next round tries again, with the roster as it is then.
	if c.replaceRoster(r, r.with(m), catchUpWait) == nil && !m.Abandoned {
		c.log.Info("a majority has lost touch with a node", "node", m.Name)
	}
}

// classicQueues lists those that match, given their node's entry in the roster, which is empty if it was forgotten.
func (c *Cluster) classicQueues(matches func(def *meta.Queue, home member) bool) (found []meta.Queue) {
	c.definitions.View(func(s *meta.State) {
		r := rosterIn(s) // of the same moment, or a new member's queues could pass for a forgotten one's
		for v := range s.VHosts() {
			for def := range s.Queues(v.Name) {
				if def.Type == broker.ClassicType && matches(&def, r.byName(r.homeOf(&def))) {
					found = append(found, def)
				}
			}
		}
	})
	return found
}

func (c *Cluster) transientQueues(node string) []meta.Queue {
	return c.classicQueues(func(def *meta.Queue, home member) bool { return !def.Durable && home.Name == node })
}

// deleteOrphans deletes the queues that went with their nodes, and reports whether they are gone.
func (c *Cluster) deleteOrphans() bool {
	orphans := c.classicQueues(func(def *meta.Queue, home member) bool { return home.ID == 0 || home.Abandoned && !def.Durable })
	if !c.deleteQueues(orphans) {
		return false
	}
	counts := map[string]int{}
	for _, def := range orphans {
		counts[c.homeOf(&def)]++
	}
	for node, count := range counts {
		c.log.Warn("deleted the classic queues that went with a node", "node", node, "queues", count, "forgotten", c.roster.Load().byName(node).ID == 0)
	}
	return true
}

// deleteQueues reports whether they are gone.
func (c *Cluster) deleteQueues(queues []meta.Queue) bool {
	var deletions []meta.Command
	for _, def := range queues {
		deletions = append(deletions, meta.Delete(def))
	}
	if len(deletions) == 0 {
		return true
	}
	_, err := c.definitions.submit(catchUpWait, deletions...)
	return err == nil
}

// returnToService gets the node a lease that it may use, after a start or an
// absence. It does nothing if the node has one, or a majority is out of reach.
// It gives up if an empty change takes longer than wait.
func (c *Cluster) returnToService(wait time.Duration) {
	if me := c.roster.Load().byID(c.Self()); c.tidied && !me.Away || !c.definitions.hasLeader() {
		return
	}
	// A start must see all queues of the last run. After an absence the roster
	// is enough, since a change to one that is out of date is ignored.
	if !c.tidied {
		if _, err := c.definitions.submit(wait); err != nil {
			return
		}
	}
	r := c.roster.Load()
	me := r.byID(c.Self())
	if me.Abandoned && c.tidied {
		c.log.Warn(abandonedReason)
		c.shedClients(c.broker.Load(), abandonedReason, func(broker.Client) bool { return true })
		c.tidied = false
	}
	// Without a lease nobody has declared a queue here, so all are from before.
	if !c.tidied && !c.deleteQueues(c.transientQueues(c.config.Name)) {
		return
	}
	c.tidied = true
	c.leases.withhold(false)
	if me.Away && c.await(c.leases.backed, nil, upkeepPeriod) {
		me.Away = false
		me.Abandoned = false
		_ = c.replaceRoster(r, r.with(me), catchUpWait) // the next round tries again
	}
}
