package cluster

import "sync/atomic"

// An open socket proves nothing: a node whose disk hangs still answers
// keep-alives, and would lead its queues for ever without confirming anything.
// So a node watches itself. While its Raft loop, its log or a sync is stuck, it
// drops its connections and takes none. The others then do all that they do for
// a dead node, whichever release they run.
//
// That helps only if the others can serve without it. When shared storage is
// slow they would all leave, at every sync, and nothing would ever commit. So
// each tells the others when it is slow, and waits longer if too many are.

// stuckRounds is how many rounds of the watchdog may pass without progress. It counts
// rounds and not time, so that a pause of the whole process is not taken for a hang.
const stuckRounds = 10

const (
	// slowRounds without progress make a node say that it is slow, for the next slowMemory rounds.
	slowRounds = 5
	slowMemory = 20
	// sharedRounds replaces stuckRounds while no majority of the others keeps up.
	sharedRounds = 120
)

// progress counts the rounds for which some work has stood still.
type progress struct {
	work   uint64
	rounds int
}

// note takes a number that changes as the work goes on, and is zero while there is none.
func (p *progress) note(work uint64) {
	if work == 0 || work != p.work {
		*p = progress{work: work}
	} else {
		p.rounds++
	}
}

// stuckLimit returns how many rounds may pass without progress.
func (c *Cluster) stuckLimit() int {
	members := c.roster.Load().Members
	slow := 0
	for _, m := range members {
		if c.peer(m.ID).slow {
			slow++
		}
	}
	keepingUp := len(members) - 1 - slow
	slownessIsShared := slow > 0 && keepingUp <= len(members)/2
	if slownessIsShared && !c.stuck.Load() {
		return sharedRounds
	}
	return stuckRounds
}

// startWatchdog samples the progress of the Raft loop and of the log's sync. The
// probe has a goroutine of its own, since it blocks while the loop is stuck.
func (c *Cluster) startWatchdog() {
	var probes atomic.Uint64
	c.repeat(tickPeriod, func() {
		c.engine.Probe()
		probes.Add(1)
	})
	var loop, sync progress
	slowFor := 0
	c.repeat(tickPeriod, func() {
		loop.note(1 + probes.Load())
		sync.note(c.config.Ledger.Store().RunningSync())
		slowFor = max(slowFor-1, 0)
		if max(loop.rounds, sync.rounds) >= slowRounds {
			slowFor = slowMemory
		}
		c.slow.Store(slowFor > 0)
		limit := c.stuckLimit()
		loopStuck := loop.rounds >= limit
		syncStuck := sync.rounds >= limit
		stuck := loopStuck || syncStuck
		c.stalledRounds.Store(int64(max(loop.rounds, sync.rounds)))
		changed := c.stuck.Swap(stuck) != stuck
		if c.node != nil {
			c.network.suspend(stuck)
		}
		switch {
		case changed && stuck && c.node == nil:
			c.log.Error("this node makes no progress", "log_stuck", loopStuck, "sync_stuck", syncStuck)
		case changed && stuck:
			c.log.Error("this node makes no progress, and leaves its cluster until it does", "log_stuck", loopStuck, "sync_stuck", syncStuck)
		case changed:
			c.log.Info("this node makes progress again")
		}
	})
}
