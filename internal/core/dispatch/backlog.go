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
	minReview, maxReview = 5, 500
)

// minRetry is how many letters are tried, at least, when a full target has made room.
const minRetry = 16

// backlog is what a queue keeps while its dead letters do not simply flow. A round
// may fail as a whole, and is then tried again. Or single letters may have to wait
// for an obstacle, such as a full target, while those behind them go on.
type backlog struct {
	// failing says that the last round failed, and starved that the next waits for memory.
	failing, starved bool
	retryAt          int64
	// roundLimit and cost fit the next round to how the last one went.
	roundLimit int
	cost       int64

	// waiting is in the order of death. Only the reaper uses obstacles.
	waiting               []death
	obstacles             map[uint64]forward.Obstacle
	reviewAt, reviewPause int64
	// takers is the last round's Takers, and the reaper's too.
	takers map[uint64][]uint64

	// The rest is for reaching past the dead when there are too many to hold (bypass.go).
	live     ledger.Scan
	rejected keySet
	sweep    sweep
}

func (q *Dispatcher) needBacklog() *backlog {
	if q.backlog == nil {
		q.backlog = &backlog{roundLimit: maxDying, reviewPause: minReview}
	}
	return q.backlog
}

// roundIsDue sets the alarm if it is not. It needs a backlog.
func (q *Dispatcher) roundIsDue() bool {
	b := q.backlog
	at := b.retryAt
	if len(q.dying) == 0 {
		at = max(at, b.reviewAt)
	}
	if at <= q.pool.ledger.Now() {
		return true
	}
	q.wakeAt(at)
	return false
}

func (q *Dispatcher) noteFailure(err error) {
	b := q.needBacklog()
	if !b.failing && asMending(err) == nil { // the Raft group says why a message is not mended yet
		q.pool.log.Warn("could not dead-letter; the messages stay until that works", append(q.describe(), "error", err)...)
	}
	// One letter shows as well as many whether the trouble is over.
	b.failing = true
	b.roundLimit = 1
	b.cost = 0
	b.retryAt = q.pool.ledger.Now() + failurePause
}

func (q *Dispatcher) noteProgress(r *round) {
	if len(r.Waits) < len(r.Letters) {
		// The rest was copied in vain, and the next round will do no better.
		b := q.needBacklog()
		b.roundLimit = len(r.Waits) + 1
		b.cost = r.Cost
	} else if b := q.backlog; b != nil {
		b.roundLimit = min(4*b.roundLimit, maxDying)
		b.cost = 0
	}
	b := q.backlog
	if b == nil {
		return
	}
	b.failing = false
	b.retryAt = 0
	if !r.wasRetry {
		return
	}
	sent := r.sent()
	if sent > 0 { // the target makes room, and may soon have more
		b.reviewPause = minReview
		b.reviewAt = q.pool.ledger.Now() + minReview
	}
	if sent < len(r.Waits) { // or else each free place would have all that wait read again
		b.roundLimit = min(b.roundLimit, max(2*sent, minRetry))
	}
}

// wait keeps a death until its obstacle clears.
func (q *Dispatcher) wait(d death) {
	b := q.needBacklog()
	switch {
	case q.state == stopped:
	case len(b.waiting) >= int(q.dyingLimit) && q.settings.Load().Delays: // a sweep will find it again
		q.store.Requeue(d.key, false)
	default:
		b.waiting = append(b.waiting, d)
	}
}

// rejoinWaiting spares a round the deaths whose obstacle is back.
func (q *Dispatcher) rejoinWaiting() {
	obstacles := q.backlog.obstacles
	if len(obstacles) == 0 {
		return
	}
	q.dying = slices.DeleteFunc(q.dying, func(d death) bool {
		blocked := obstacles[d.obstacle] != nil
		if blocked {
			q.wait(d)
		}
		return blocked
	})
}

// reviewObstacles gives another try to the deaths whose obstacle has cleared,
// ahead of all others. It is the reaper's, and releases the lock meanwhile.
func (q *Dispatcher) reviewObstacles() {
	b := q.backlog
	now := q.pool.ledger.Now()
	if b == nil || now < b.reviewAt {
		return
	}
	b.reviewAt = now + b.reviewPause
	b.reviewPause = min(2*b.reviewPause, maxReview)
	before := len(b.obstacles)
	q.store.Unlock()
	maps.DeleteFunc(b.obstacles, func(_ uint64, o forward.Obstacle) bool { return o.Cleared() })
	q.store.Lock()
	if len(b.obstacles) == before {
		return
	}
	b.sweep.stale = true
	var freed []death
	b.waiting = slices.DeleteFunc(b.waiting, func(d death) bool {
		free := b.obstacles[d.obstacle] == nil
		if free {
			freed = append(freed, d)
		}
		return free
	})
	q.dying = append(freed, q.dying...)
}

// BeforePurge makes the due messages that wait for a target ready again,
// since they are as much in their queue as those that are not due. It needs the lock.
func (q *Dispatcher) BeforePurge() {
	if q.backlog == nil || q.state == stopped || !q.settings.Load().Delays {
		return
	}
	for _, d := range q.backlog.waiting {
		if !q.isTaken(d.key) {
			q.countDrop(drops.Purged, 1)
		}
		q.store.Requeue(d.key, false)
	}
	q.backlog.waiting = nil
}
