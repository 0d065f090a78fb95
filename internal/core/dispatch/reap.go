package dispatch

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A message that expires, overflows or is rejected is taken and put on the dying
// list. Reaping sees the list off in rounds, one round of a queue at a time,
// which keeps the order and ends the recursion of dead-letter cycles.
//
// The first round runs on the goroutine that caused it, so that a client finds
// the dead letter there when its call returns. That goroutine may be inside
// another queue's round and hold memory for it, so it never waits for any. All
// other rounds, and all after a setback (backlog.go), are left to the reapers.

// A queue takes up to maxDying messages to be dead-lettered. When many are behind,
// each gets its share of sharedDying instead, and at least minDying.
const (
	minDying, maxDying = 64, 4096
	sharedDying        = 8 * maxDying
)

func (p *Pool) dyingLimit() int32 {
	behind := p.queuesBehind.Load()
	if behind <= sharedDying/maxDying {
		return maxDying
	}
	return max(sharedDying/behind, minDying)
}

func (q *Dispatcher) setBehind(behind bool) {
	behind = behind && q.state != stopped && !q.store.Dropped()
	if behind && !q.behind {
		q.pool.queuesBehind.Add(1)
	} else if q.behind && !behind {
		q.pool.queuesBehind.Add(-1)
	}
	q.behind = behind
}

// death is a taken message on its way out of the queue.
type death struct {
	key ledger.Key
	// obstacle is the key of what it last waited for, or zero.
	obstacle uint64
	reason   drops.Reason
}

// dyingCount includes those that wait for an obstacle.
func (q *Dispatcher) dyingCount() int {
	if q.backlog == nil {
		return len(q.dying)
	}
	return len(q.dying) + len(q.backlog.waiting)
}

func (q *Dispatcher) dyingRoom() int { return int(q.dyingLimit) - q.dyingCount() }

// unlockAndReap starts a round if one is due. It reports whether one ran and
// changed what can be delivered. here allows dead-lettering on this goroutine.
func (q *Dispatcher) unlockAndReap(here bool) bool {
	switch {
	case q.reaping || q.state == stopped || len(q.dying) == 0 && q.backlog == nil:
	case !q.settings.Load().DeadLetters:
		if q.dyingCount() > 0 {
			return q.unlockAndDropDying()
		}
	case q.backlog == nil && here && !q.shared:
		q.reaping = true
		return q.unlockAndForward(false)
	case q.backlog == nil || q.roundIsDue():
		q.reaping = true
		q.setBehind(true)
		q.pool.workers.reap(q.reapInBackground)
	}
	q.store.Unlock()
	return false
}

func (q *Dispatcher) reapInBackground() {
	q.store.Lock()
	q.reviewObstacles()
	q.unlockAndForward(true)
}

// unlockAndDropDying is a round of a queue that has no dead-letter exchange.
func (q *Dispatcher) unlockAndDropDying() bool {
	if b := q.backlog; b != nil { // it had one
		q.dying = slices.Concat(b.waiting, q.dying)
		b.waiting = nil
		b.obstacles = nil
		b.failing = false
	}
	var counts drops.Counts
	keys := make([]ledger.Key, len(q.dying))
	for i, d := range q.dying {
		keys[i] = d.key
		counts[d.reason]++
	}
	for reason, count := range counts {
		q.countDrop(drops.Reason(reason), count)
	}
	q.reaping = true
	q.store.Unlock()
	q.owner.Discard(keys)
	q.store.Lock()
	q.dying = slices.Delete(q.dying, 0, len(keys))
	q.endRoundAndUnlock()
	return true
}

// unlockAndForward is a round of dead letters, for which the caller has set reaping.
func (q *Dispatcher) unlockAndForward(mayWait bool) bool {
	count, cost := q.planRound()
	charge := forward.Charge{Pool: q.transfers()}
	paid := count > 0 && (charge.Cover(cost) || mayWait && q.awaitMemory(&charge, cost))
	if !paid || q.state == stopped || !q.settings.Load().DeadLetters {
		charge.Release()
		if count > 0 && !mayWait {
			q.needBacklog() // which leaves the round to a reaper
		}
		q.endRoundAndUnlock()
		return false
	}
	r := q.beginRound(count, &charge)
	q.store.Unlock()
	err := q.runRound(r)
	charge.Release()
	q.store.Lock()
	q.applyRound(r)
	switch {
	case errors.Is(err, forward.ErrUnpaid):
		b := q.needBacklog()
		b.cost = r.Cost
		b.roundLimit = len(r.items)
	case err != nil:
		q.noteFailure(err)
	default:
		q.noteProgress(r)
	}
	changed := err == nil || q.isBlocked()
	q.endRoundAndUnlock()
	return changed
}

// awaitMemory releases the lock meanwhile. It fails only when the Pool closes.
func (q *Dispatcher) awaitMemory(charge *forward.Charge, cost int64) bool {
	q.needBacklog().starved = true
	q.pump(0) // consumers need not wait with us
	q.store.Unlock()
	err := charge.Await(q.pool.workers.life, cost)
	q.store.Lock()
	q.backlog.starved = false
	return err == nil
}

// endRoundAndUnlock leaves any further round to the workers, so that no caller is kept for long.
func (q *Dispatcher) endRoundAndUnlock() {
	defer q.store.Unlock()
	q.reaping = false
	if len(q.dying) == 0 {
		q.dying = nil
	}
	q.pump(0)
	if q.store.Dropped() || q.dyingCount() == 0 && q.backlog != nil && len(q.backlog.rejected) == 0 {
		q.dying = nil
		q.backlog = nil
	}
	q.setBehind(len(q.dying) > 0 || q.backlog != nil)
	if q.behind {
		q.wakeAt(1)
	}
}
