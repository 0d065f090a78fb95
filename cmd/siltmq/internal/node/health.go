package node

import (
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/health"
)

// phase is where a node is in its life.
type phase = int32

const (
	starting phase = iota
	serving
	stopping
)

// health may be called at any moment, by any goroutine.
func (n *node) health() (s health.Status) {
	switch n.phase.Load() {
	case starting:
		s.NotReady = []health.Reason{health.Starting}
	case stopping:
		s.NotReady = []health.Reason{health.Stopping}
	default:
		s = n.cluster.Health()
		faults := n.ledger.Stats()
		stats := n.ledger.Store().Stats()
		s.Damage.LostMessages = faults.LostMessages
		s.Damage.RebuiltIndexes = faults.RebuiltIndexes
		s.Damage.MendedBytes = stats.Mended
		s.Damage.SetAsideFiles = stats.SetAside
		scrubbed := n.scrubber.Status()
		s.Damage.DamagedMessages = scrubbed.Damaged()
		s.Damage.Rewritten = scrubbed.Rewritten
	}
	stalled := n.diskProbe.stalled()
	s.Stalled = max(s.Stalled, stalled)
	if stalled >= diskProbeLimit && !s.Is(health.Stuck) {
		s.NotReady = append(s.NotReady, health.Stuck)
	}
	return s
}

const (
	diskProbePeriod = 2 * time.Second
	// diskProbeLimit is how long a probe may take before the node counts as stuck.
	diskProbeLimit = 5 * time.Second
	// diskProbeMemory is how long the probes go on after the last question about health.
	diskProbeMemory = 2 * time.Minute
)

// diskProbe finds a hung disk under an idle node, which has no sync of its own that
// could stand still. It writes only while someone watches, so an unwatched disk can rest.
type diskProbe struct {
	epoch time.Time
	// wantedUntil and began are times since epoch. began is zero between probes.
	wantedUntil, began atomic.Int64
}

// stalled returns how long the probe under way has taken, in whole seconds, and keeps the probes going.
func (p *diskProbe) stalled() time.Duration {
	now := time.Since(p.epoch)
	p.wantedUntil.Store(int64(now + diskProbeMemory))
	if began := time.Duration(p.began.Load()); began > 0 {
		return max(now-began, 0).Truncate(time.Second)
	}
	return 0
}

// startDiskProbe needs the store, whose own syncs make a probe needless.
func (n *node) startDiskProbe() {
	p := &n.diskProbe
	var syncs int64
	n.repeat(func() time.Duration {
		before := syncs
		syncs = n.ledger.Store().Stats().Syncs
		now := int64(time.Since(p.epoch))
		if syncs != before || now > p.wantedUntil.Load() || n.phase.Load() != serving {
			return diskProbePeriod
		}
		p.began.Store(now)
		overdue := time.AfterFunc(diskProbeLimit, func() { n.log.Error("the disk does not answer") })
		n.touchDisk()
		p.began.Store(0)
		if !overdue.Stop() {
			n.log.Info("the disk answers again")
		}
		return diskProbePeriod
	})
}

// touchDisk ignores errors: a disk that refuses has answered, and alarms are for that.
func (n *node) touchDisk() {
	file, err := disk.OS.Scratch(string(n.dir))
	if err != nil {
		return
	}
	_, _ = file.WriteAt([]byte{0}, 0)
	if !n.storeOptions().NoSync {
		_ = file.Sync()
	}
	_ = file.Close()
}
