package cluster

import (
	"fmt"
	"hash/fnv"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/replication/internal/feature"
)

// A job, such as a shovel, has one runner. The roster chooses it, so all nodes
// agree, and the runner needs a lease, so it cannot be unaware of a newer
// roster for long. When the roster changes, a node drops the jobs that it loses
// at once. It takes up those that it gains only after every other node has the
// new roster or has lost its lease, and has had time to stop.

// jobs holds the rosters that another node may still be acting on.
type jobs struct {
	mu      sync.Mutex
	earlier []*roster
	// index is that of the last change of the roster.
	index uint64
	// spread says that the last review found it on all nodes.
	spread bool
}

func (j *jobs) replace(old *roster, index uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.earlier = append(j.earlier, old)
	j.index = index
	j.spread = false
}

// review forgets the earlier rosters one round after they are obsolete, and reports whether it did.
func (j *jobs) review(l *leases) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.earlier) == 0 {
		return false
	}
	if j.spread {
		j.earlier = nil
		return true
	}
	j.spread = l.spread(j.index)
	return false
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
		return current.runner(job, func(m member) bool { return c.engine.Live(m.ID) }) == c.Self() && c.hasMajority()
	}
	for _, r := range append(c.jobs.rosters(), current) {
		if r.runner(job, func(m member) bool { return !m.Away }) != c.Self() {
			return false
		}
	}
	return c.leases.held()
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
