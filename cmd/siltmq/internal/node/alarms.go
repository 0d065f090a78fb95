package node

import (
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
)

// A gauge is looked at again before the fastest publishers could use up what
// is left, within these bounds.
const (
	fastestFill    = 2 << 30 // bytes a second
	minGaugePeriod = 10 * time.Millisecond
	maxGaugePeriod = time.Second
	// alarmedPeriod is how soon publishers learn that a shortage is over.
	alarmedPeriod = 100 * time.Millisecond
)

// gauge measures how far a resource is from its limit.
type gauge struct {
	resource broker.Resource
	limit    int64
	// headroom is negative past the limit.
	headroom func() (int64, error)
}

// diskLimit is the free space under which publishers are blocked. On top of
// the setting, it keeps two segments, which the store allocates as its reserve.
func (n *node) diskLimit() int64 {
	return n.config.DiskFreeLimit.Of(n.totalMemory) + 2*int64(n.config.SegmentSize)
}

func (n *node) diskGauge() gauge {
	way := &wayGiver{segmentSize: int64(n.config.SegmentSize), giveWay: n.broker.GiveWay}
	return gauge{resource: broker.Disk, limit: n.diskLimit(), headroom: func() (int64, error) {
		space, err := n.ledger.Store().Space()
		n.lastSpace.Store(&space)
		// Spill files go only when their publishers do, so they must not block those
		// while the log has room for them.
		headroom := min(space.Headroom()+n.spill.Bytes(), space.ForLog())
		if err == nil && way.observe(time.Now(), headroom) {
			n.log.Warn("the disk is nearly full, so messages that were kept for a rewind or an undo give way", "headroom", headroom)
		}
		return headroom, err
	}}
}

// watch keeps the broker's alarm for a gauge up to date until the node closes.
// The first reading is taken before it returns.
func (n *node) watch(g gauge) { n.repeat(func() time.Duration { return n.readGauge(g) }) }

// repeat runs step now, and again after each pause that it asks for, until the node closes.
func (n *node) repeat(step func() (pause time.Duration)) {
	stop := make(chan struct{})
	timer := time.NewTimer(step())
	var watching sync.WaitGroup
	watching.Go(func() {
		defer timer.Stop()
		for {
			select {
			case <-timer.C:
				timer.Reset(step())
			case <-stop:
				return
			}
		}
	})
	n.onClose(func() {
		close(stop)
		watching.Wait()
	})
}

func (n *node) readGauge(g gauge) (next time.Duration) {
	headroom, err := g.headroom()
	if err != nil {
		n.log.Warn("cannot measure a resource", "resource", g.resource, "error", err)
		return time.Minute
	}
	short := headroom < 0
	changed := n.broker.SetAlarm(g.resource, short)
	switch {
	case changed && short:
		n.log.Warn("publishers are blocked", "low_on", g.resource, "limit", g.limit, "short_by", -headroom)
	case changed:
		n.log.Info("the alarm is over", "resource", g.resource)
	}
	if short {
		return alarmedPeriod
	}
	return max(time.Duration(min(headroom, fastestFill))*maxGaugePeriod/fastestFill, minGaugePeriod)
}
