package cluster

import (
	"fmt"
	"hash/fnv"
	"slices"
	"sync"
	"time"

	"github.com/siltmq/siltmq/replication/internal/feature"
)

// A job, such as a shovel, has one runner. The roster chooses it, so all nodes
// agree, and the runner needs a lease, so it cannot be unaware of a newer
// roster for long. When the roster changes, a node drops the jobs that it loses
// at once. It takes up those that it gains only after every other node has the
// new roster or has lost its lease, and has had time to stop.

// stopGrace is how long other nodes get to stop the jobs that they have lost.
const stopGrace = 250 * time.Millisecond

// jobs holds the rosters that another node may still be acting on.
type jobs struct {
	mu      sync.Mutex
	earlier []*roster
	// index is that of the last change of the roster.
	index uint64
}

// replace records that the change at index has replaced a roster.
func (j *jobs) replace(old *roster, index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.earlier = append(j.earlier, old)
	j.index = index
}

// pending returns how many earlier rosters there are, and the index that replaced the last.
func (j *jobs) pending() (count int, index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return len(j.earlier), j.index
}

// forget drops the earlier rosters if there are still just count of them, and reports whether it did.
func (j *jobs) forget(count int) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.earlier) != count {
		return false
	}
	j.earlier = nil
	return true
}

// takeUpJobs lets this node run the jobs that each new roster gives it, once
// that is safe. It returns when the cluster closes.
func (c *Cluster) takeUpJobs() {
	var count int
	rosterHasSpread := func() bool {
		var index uint64
		count, index = c.jobs.pending()
		return count > 0 && c.leases.hasSpread(index)
	}
	for c.await(rosterHasSpread, nil, forever) && c.pause(stopGrace) {
		if c.jobs.forget(count) {
			c.notifyWatchers()
		}
	}
}

func (j *jobs) rosters() []*roster {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.earlier)
}

// Runs implements broker.Cluster.
func (c *Cluster) Runs(job string) bool {
	current := c.roster.Load()
	if !current.Features.Has(feature.Leases) { // release 0.1 goes by its own connections, so all must
		isConnected := func(m member) bool { return c.engine.Live(m.ID) }
		return current.runner(job, isConnected) == c.Self() && c.hasMajority()
	}
	for _, r := range append(c.jobs.rosters(), current) {
		if r.runner(job, func(m member) bool { return !m.Away }) != c.Self() {
			return false
		}
	}
	return c.leases.held()
}

// Stranded implements broker.JobWatcher.
func (c *Cluster) Stranded(job string) bool {
	runner := c.roster.Load().runner(job, func(m member) bool { return !m.Away })
	return runner == c.Self() || !c.engine.Live(runner) || !c.hasMajority()
}

// runner chooses by rendezvous hashing: when a node goes, only its own jobs move.
func (r *roster) runner(job string, present func(member) bool) (id uint64) {
	var highest uint64
	for _, m := range r.Members {
		if !present(m) {
			continue
		}
		hash := fnv.New64a()
		_, _ = fmt.Fprint(hash, m.Name, "\x00", job, "\x00", m.Name)
		// The product mixes FNV's bits. The top bit ranks drained nodes below all others.
		score := hash.Sum64() * 0x9E3779B97F4A7C15 >> 1
		if !m.Drained {
			score |= 1 << 63
		}
		if score >= highest {
			id = m.ID
			highest = score
		}
	}
	return id
}
