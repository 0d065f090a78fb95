package cluster

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
)

const (
	// tickPeriod is how often a node asks for grants, and does each kind of periodic maintenance.
	tickPeriod = 250 * time.Millisecond
	// yieldAfter is how long a node without a lease keeps its leaders.
	yieldAfter = time.Second
)

// startMaintenance gives each kind of background work its own goroutine, so that
// one that waits for a majority or a disk holds up no other.
func (c *Cluster) startMaintenance(b *broker.Broker) {
	c.running.Go(c.unlogged.tend)
	c.returnToService(catchUpWait)
	if c.transientsDeleted {
		c.requestGrants()
		c.definitions.AwaitLease(nil, majorityNotice) // so that the first clients are not told to wait
	}
	c.running.Go(func() { c.followLease(b) })
	c.running.Go(c.takeUpJobs)
	c.startWatchdog()
	c.startRosterMaintenance(b)
	c.startLeaderMaintenance()
}

// startRosterMaintenance makes the changes to the definitions that no client asks
// for. It is periodic because each is due after a grace period or needs a majority
// of other nodes, and is retried until that agrees.
func (c *Cluster) startRosterMaintenance(b *broker.Broker) {
	var away awayTracker
	delaysReplicated := false
	c.repeat(tickPeriod, func() {
		c.returnToService(submitTimeout)
		_ = c.raiseFormat() // it fails while the disk is full, and the next round tries again
		away.observe(c.roster.Load(), c.engine.Live)
		if c.definitions.group.Status().Leader == c.Self() {
			c.enableFeatures()
			away.review(c)
		}
		if !delaysReplicated && c.leases.held() && c.definitions.hasLeader() {
			delaysReplicated = b.ReplicateDelays() == nil
		}
	})
}

// startLeaderMaintenance moves leaders away while this node is drained or has no
// lease. It is periodic because a transfer can fail, and the node can be elected again.
func (c *Cluster) startLeaderMaintenance() {
	lastHeld := time.Now()
	c.repeat(tickPeriod, func() {
		if c.leases.held() {
			lastHeld = time.Now()
		}
		// While no node has a lease, as when all start, moving leaders would only delay the first.
		if time.Since(lastHeld) > yieldAfter && c.anyPeerHoldsLease() {
			c.yieldLeaders()
		} else if c.roster.Load().byID(c.Self()).Drained {
			c.quorum.HandOver()
		}
	})
}

func (c *Cluster) anyPeerHoldsLease() bool {
	return slices.ContainsFunc(c.roster.Load().Members, func(m member) bool { return c.peer(m.ID).leased })
}

// hasMajority reports whether this node and those connected to it are a majority of the roster.
func (c *Cluster) hasMajority() bool {
	members := c.roster.Load().Members
	running := 0
	for _, m := range members {
		if c.engine.Live(m.ID) {
			running++
		}
	}
	return running > len(members)/2
}

// yieldLeaders asks this node's leaders to pass the lead on, and returns how many can.
func (c *Cluster) yieldLeaders() (leading int) {
	group := c.definitions.group
	r := c.roster.Load()
	leading = c.quorum.HandOver()
	fit := func(id uint64) bool { return id != c.Self() && c.engine.Live(id) && !r.byID(id).Away }
	if status := group.Status(); status.Leader == c.Self() && slices.ContainsFunc(status.Voters, fit) {
		group.Transfer(0, fit)
		leading++
	}
	return leading
}
