package cluster

import "sync/atomic"

// An open socket proves nothing: a node whose disk hangs still answers
// keep-alives, and would lead its queues for ever without confirming anything.
// So a node watches itself. While its Raft loop, its log or a sync is stuck, it
// drops its connections and takes none. The others then do all that they do for
// a dead node, whichever release they run.

// stuckRounds is how many rounds of upkeep may pass without progress. Counting
// them, and not the time, keeps a pause of the whole process from passing for it.
const stuckRounds = 10

// progress counts the rounds for which some work has stood still.
type progress struct {
	work   uint64
	rounds int
}

// stuck takes a number that changes as the work goes on, and is zero while there is none.
func (p *progress) stuck(work uint64) bool {
	if work == 0 || work != p.work {
		*p = progress{work: work}
		return false
	}
	p.rounds++
	return p.rounds >= stuckRounds
}

func (c *Cluster) watchProgress() {
	var probes atomic.Uint64
	c.repeat(upkeepPeriod, func() {
		c.engine.Probe()
		probes.Add(1)
	})
	var loop, sync progress
	c.repeat(upkeepPeriod, func() {
		loopStuck, syncStuck := loop.stuck(1+probes.Load()), sync.stuck(c.config.Ledger.Store().RunningSync())
		stuck := loopStuck || syncStuck
		switch changed := c.network.suspend(stuck); {
		case changed && stuck:
			c.log.Error("this node makes no progress, and leaves its cluster until it does", "log_stuck", loopStuck, "sync_stuck", syncStuck)
		case changed:
			c.log.Info("this node makes progress again")
		}
	})
}
