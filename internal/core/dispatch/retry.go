package dispatch

import (
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Pauses, in milliseconds.
const (
	// failurePause follows a round that failed, as on a full disk.
	failurePause = 1000
	// The pause between looks at the obstacles doubles from minReview to maxReview.
	// It is a backoff, since a target may be on another node and tells nobody when it has room.
	minReview, maxReview = 5, 500
)

// minRetry is how many letters are tried, at least, when a full target has made room.
const minRetry = 16

// retryState is what a queue keeps while its dead letters do not simply flow. A round
// may fail as a whole, and is then tried again. Or single letters may have to wait
// for an obstacle, such as a full target, while those behind them go on.
type retryState struct {
	// failing says that the last round failed, and awaitsMemory that the next waits for memory.
	failing, awaitsMemory bool
	retryAt               int64
	// roundLimit and cost fit the next round to how the last one went.
	roundLimit int
	cost       int64

	// waiting is in the order of eviction. Only the round under way uses obstacles.
	waiting               []eviction
	obstacles             map[uint64]forward.Obstacle
	reviewAt, reviewPause int64
	// recipients is the last round's Recipients. It too belongs to the round under way.
	recipients map[uint64][]uint64

	// The rest is for a blocked queue (ahead.go).
	live     ledger.Scan
	rejected keySet
	due      dueScan
}

// isStuck reports whether the evicted cannot all be expected to leave soon.
func (r *retryState) isStuck() bool { return r.failing || r.awaitsMemory || len(r.waiting) > 0 }

func (d *Dispatcher) needRetry() *retryState {
	if d.retry == nil {
		d.retry = &retryState{roundLimit: maxEvicted, reviewPause: minReview}
	}
	return d.retry
}

// roundIsDue reports whether to try again now, and otherwise sets a wake-up. It needs a retryState.
func (d *Dispatcher) roundIsDue() bool {
	retry := d.retry
	at := retry.retryAt
	if len(d.evicted) == 0 {
		at = max(at, retry.reviewAt)
	}
	if at <= d.pool.ledger.Now() {
		return true
	}
	d.wakeAt(at)
	return false
}

func (d *Dispatcher) noteFailure(err error) {
	retry := d.needRetry()
	if !retry.failing && asMending(err) == nil { // the Raft group says why a message is not mended yet
		d.pool.log.Warn("could not dead-letter; the messages stay until that works", append(d.describe(), "error", err)...)
	}
	// One letter shows as well as many whether the trouble is over.
	retry.failing = true
	retry.roundLimit = 1
	retry.cost = 0
	retry.retryAt = d.pool.ledger.Now() + failurePause
}

func (d *Dispatcher) noteProgress(r *round) {
	if len(r.Waits) < len(r.Letters) {
		// The rest was copied in vain, and the next round will do no better.
		retry := d.needRetry()
		retry.roundLimit = len(r.Waits) + 1
		retry.cost = r.Cost
	} else if retry := d.retry; retry != nil {
		retry.roundLimit = min(4*retry.roundLimit, maxEvicted)
		retry.cost = 0
	}
	retry := d.retry
	if retry == nil {
		return
	}
	retry.failing = false
	retry.retryAt = 0
	if !r.wasRetry {
		return
	}
	sent := r.sent()
	if sent > 0 { // the target makes room, and may soon have more
		retry.reviewPause = minReview
		retry.reviewAt = d.pool.ledger.Now() + minReview
	}
	if sent < len(r.Waits) { // or else each free place would have all that wait read again
		retry.roundLimit = min(retry.roundLimit, max(2*sent, minRetry))
	}
}

// wait keeps an eviction until its obstacle clears.
func (d *Dispatcher) wait(e eviction) {
	retry := d.needRetry()
	switch {
	case d.state == stopped:
	case len(retry.waiting) >= int(d.evictionLimit) && d.settings.Load().Delays: // a dueScan will find it again
		d.store.Requeue(e.key, false)
	default:
		retry.waiting = append(retry.waiting, e)
	}
}

// rejoinWaiting spares a round the evictions whose obstacle is back.
func (d *Dispatcher) rejoinWaiting() {
	obstacles := d.retry.obstacles
	if len(obstacles) == 0 {
		return
	}
	d.evicted = slices.DeleteFunc(d.evicted, func(e eviction) bool {
		blocked := obstacles[e.obstacle] != nil
		if blocked {
			d.wait(e)
		}
		return blocked
	})
}

// reviewObstacles gives another try to the evictions whose obstacle has cleared,
// ahead of all others. Only a forwarder calls it, and it releases the lock meanwhile.
func (d *Dispatcher) reviewObstacles() {
	retry := d.retry
	now := d.pool.ledger.Now()
	if retry == nil || now < retry.reviewAt {
		return
	}
	retry.reviewAt = now + retry.reviewPause
	retry.reviewPause = min(2*retry.reviewPause, maxReview)
	before := len(retry.obstacles)
	d.store.Unlock()
	maps.DeleteFunc(retry.obstacles, func(_ uint64, o forward.Obstacle) bool { return o.Cleared() })
	d.store.Lock()
	if len(retry.obstacles) == before {
		return
	}
	retry.due.stale = true
	var freed []eviction
	retry.waiting = slices.DeleteFunc(retry.waiting, func(e eviction) bool {
		free := retry.obstacles[e.obstacle] == nil
		if free {
			freed = append(freed, e)
		}
		return free
	})
	d.evicted = append(freed, d.evicted...)
}

// BeforePurge makes the due messages that wait for a target ready again,
// since they are as much in their queue as those that are not due. It needs the lock.
func (d *Dispatcher) BeforePurge() {
	if d.retry == nil || d.state == stopped || !d.settings.Load().Delays {
		return
	}
	for _, e := range d.retry.waiting {
		if !d.isTaken(e.key) {
			d.countDrop(drops.Purged, 1)
		}
		d.store.Requeue(e.key, false)
	}
	d.retry.waiting = nil
}
