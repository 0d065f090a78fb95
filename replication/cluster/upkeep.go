package cluster

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
)

const (
	upkeepPeriod = 250 * time.Millisecond
	// handOverWait is how long a clean stop waits for its leaders to move.
	handOverWait = 3 * time.Second
	// leaveWait is how long after that it stays in touch with the other nodes.
	leaveWait = 3 * time.Second
)

// pause reports whether the cluster is still open after a while.
func (c *Cluster) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.life.Done():
		return false
	}
}

// repeat runs step on a goroutine of its own, with a pause before each round, until the cluster closes.
func (c *Cluster) repeat(period time.Duration, step func()) {
	c.running.Go(func() {
		for c.pause(period) {
			step()
		}
	})
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// startUpkeep gives each kind of work its own goroutine, so that one that waits
// for a majority or a disk holds up no other.
func (c *Cluster) startUpkeep(b *broker.Broker) {
	c.returnToService(catchUpWait)
	if c.tidied {
		c.tellPeers(true)
		c.definitions.AwaitLease(nil, majorityNotice) // so that the first clients are not told to wait
	}
	c.running.Go(func() { c.followLease(b) })
	c.watchProgress()

	var absence absence
	replicated := false
	c.repeat(upkeepPeriod, func() {
		c.returnToService(submitTimeout)
		_ = c.raiseFormat() // a full disk passes
		absence.note(c.roster.Load(), c.engine.Live)
		if c.definitions.group.Status().Leader == c.Self() {
			c.enableFeatures()
			absence.review(c)
		}
		replicated = replicated || c.leases.held() && c.definitions.hasLeader() && b.ReplicateDelays() == nil
	})

	heldAt := time.Now()
	c.repeat(upkeepPeriod, func() {
		if c.jobs.review(c.leases) {
			c.changed()
		}
		if c.leases.held() {
			heldAt = time.Now()
		}
		// While no node has a lease, as when all start, moving leaders would only delay the first.
		if time.Since(heldAt) > yieldAfter && slices.ContainsFunc(c.roster.Load().Members, func(m member) bool { return c.peer(m.ID).leased }) {
			c.yieldLeaders()
		} else if c.roster.Load().byID(c.Self()).Drained {
			c.quorum.HandOver()
		}
	})
}

// Leave begins a clean stop by moving this node's leaders to others. Departing
// clients may still settle and delete through the cluster, but only briefly and
// while it has a majority, so that nothing they wait for holds up the stop.
func (c *Cluster) Leave() {
	if c.node == nil {
		return
	}
	for deadline := time.Now().Add(handOverWait); c.yieldLeaders() > 0 && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	go func() {
		for deadline := time.Now().Add(leaveWait); c.hasMajority() && time.Now().Before(deadline); {
			if !c.pause(upkeepPeriod) {
				return
			}
		}
		c.Close()
	}()
}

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
