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
//  2. If it stays away and has transient or exclusive queues, or an open block of
//     them, the leader marks it Abandoned and deletes those, which frees their names.
//  3. When it is back in touch it clears both marks. If it was Abandoned, it first
//     does what a restart would: it deletes those queues and closes its clients.
//     Only the node itself knows if its block was empty. If it lost no queue, its clients stay.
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

// awayTracker remembers since when each member has been in its state, to time the grace periods.
type awayTracker struct {
	// joined and away hold when each was first seen as a member, and as Away.
	joined, away map[uint64]time.Time
	// unreached holds since when this node has had no connection to each.
	unreached map[uint64]time.Time
	// swept is the version of the roster that leaves no queue to delete.
	swept uint64
}

// observe keeps the times up to date, whether or not this node leads.
func (a *awayTracker) observe(r *roster, live func(id uint64) bool) {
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

// review marks the members that are due, and deletes the queues that have gone
// with their nodes. Only the leader of the definitions calls it.
func (a *awayTracker) review(c *Cluster) {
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
func (a *awayTracker) sweepUnreached(c *Cluster, r *roster) {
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

// mark takes a member of r whose lease has run out one step further, if that is due.
func (a *awayTracker) mark(c *Cluster, r *roster, m member) {
	if m.ID == 0 || m.Abandoned {
		return
	}
	if !m.Away {
		isJoining := c.leases.appliedBy(m.ID) == 0 && time.Since(a.joined[m.ID]) <= joinGrace
		if isJoining {
			return
		}
		m.Away = true
	} else {
		if time.Since(a.away[m.ID]) <= transientGrace {
			return
		}
		a.away[m.ID] = time.Now() // so that the queues are not searched at every round
		if len(c.transientQueues(m.Name)) == 0 && len(c.unlogged.blocksOf(m.ID)) == 0 {
			return
		}
		m.Abandoned = true
	}
	// After a failure the next round tries again, with the roster as it is then.
	err := c.replaceRoster(r, r.with(m), catchUpWait)
	if err == nil && !m.Abandoned {
		c.log.Info("a majority has lost touch with a node", "node", m.Name)
	}
}

// returnToService gets the node a lease that it may use, after it has started or
// been away. It does nothing if the node has one, or a majority is out of reach.
// It gives up if an empty change takes longer than wait.
func (c *Cluster) returnToService(wait time.Duration) {
	inService := c.transientsDeleted && !c.roster.Load().byID(c.Self()).Away
	if inService || !c.definitions.hasLeader() {
		return
	}
	// A start must see all queues of the last run. For a node that was away the
	// roster is enough, since a change to one that is out of date is ignored.
	if !c.transientsDeleted {
		if _, err := c.definitions.submit(wait); err != nil {
			return
		}
	}
	r := c.roster.Load()
	me := r.byID(c.Self())
	if me.Abandoned {
		c.transientsDeleted = false
	}
	// Without a lease nobody has declared a queue here, so all are from before.
	if !c.transientsDeleted && !c.deleteOwnTransients(wait) {
		return
	}
	c.evictIfQueuesWereLost()
	c.transientsDeleted = true
	c.leases.setEnabled(true)
	if me.Away && c.await(c.leases.backed, nil, tickPeriod) {
		me.Away = false
		me.Abandoned = false
		_ = c.replaceRoster(r, r.with(me), catchUpWait) // the next round tries again
	}
}

// deleteOwnTransients reports whether this node's transient queues are gone, the unlogged ones too.
func (c *Cluster) deleteOwnTransients(wait time.Duration) bool {
	return c.unlogged.closeOwn(wait) && c.deleteQueues(c.transientQueues(c.config.Name))
}

// noteLostQueues follows each change of the definitions.
func (c *Cluster) noteLostQueues(changes []meta.Change) {
	if c.leases.begun.Load() == 0 { // no client of this run has declared a queue
		return
	}
	// The stored roster counts, since the mark may have come with these very changes.
	r := c.definitions.latestRoster()
	if !r.byID(c.Self()).Abandoned {
		return
	}
	for _, change := range changes {
		def, isQueue := change.Object.(meta.Queue)
		if isQueue && change.Deleted && def.Type == broker.ClassicType && !def.Durable && r.homeOf(&def) == c.config.Name {
			c.lostQueues.Store(true)
		}
	}
}

// evictIfQueuesWereLost closes the clients, which have no other way to learn that their queues are gone.
func (c *Cluster) evictIfQueuesWereLost() {
	c.definitions.applying.Lock() // a deletion shows in the state before it is noted
	lost := c.lostQueues.Swap(false)
	c.definitions.applying.Unlock()
	if lost {
		c.log.Warn(abandonedReason)
		c.evictClients(c.broker.Load(), abandonedReason, everyClient)
	}
}
