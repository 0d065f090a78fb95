package dispatch

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A message that expires, overflows or is rejected is evicted: it is taken, and
// listed in Dispatcher.evicted. The list is emptied in rounds, one round of a queue
// at a time, which keeps the order and ends the recursion of dead-letter cycles.
//
// The first round runs on the goroutine that caused it, so that a client finds
// the dead letter there when its call returns. That goroutine may be inside
// another queue's round and hold memory for it, so it never waits for any. All
// other rounds, all of a shared queue and all after a setback (retry.go) are left
// to the forwarders. A queue is lagging while it has work for them.

// A queue has up to maxEvicted messages evicted at a time. When many queues are
// lagging, each gets its share of sharedEvicted instead, and at least minEvicted.
const (
	minEvicted, maxEvicted = 64, 4096
	sharedEvicted          = 8 * maxEvicted
)

func (p *Pool) evictionLimit() int32 {
	lagging := p.laggingQueues.Load()
	if lagging <= sharedEvicted/maxEvicted {
		return maxEvicted
	}
	return max(sharedEvicted/lagging, minEvicted)
}

func (d *Dispatcher) setLagging(lagging bool) {
	lagging = lagging && d.state != stopped && !d.store.Dropped()
	if lagging && !d.lagging {
		d.pool.laggingQueues.Add(1)
	} else if d.lagging && !lagging {
		d.pool.laggingQueues.Add(-1)
	}
	d.lagging = lagging
}

// eviction is a taken message on its way out of the queue.
type eviction struct {
	key ledger.Key
	// obstacle is the key of what it last waited for, or zero.
	obstacle uint64
	reason   drops.Reason
}

// evictedCount includes those that wait for an obstacle.
func (d *Dispatcher) evictedCount() int {
	if d.retry == nil {
		return len(d.evicted)
	}
	return len(d.evicted) + len(d.retry.waiting)
}

func (d *Dispatcher) evictionRoom() int { return int(d.evictionLimit) - d.evictedCount() }

// unlockAndStartRound starts a round if one is due. It reports whether one ran and
// changed what can be delivered. here allows dead-lettering on this goroutine.
func (d *Dispatcher) unlockAndStartRound(here bool) bool {
	d.noteSaturation()
	switch {
	case d.inRound || d.state == stopped:
	case len(d.evicted) == 0 && d.retry == nil:
	case d.isFrozen():
		d.returnEvicted()
	case !d.settings.Load().DeadLetters:
		if d.evictedCount() > 0 {
			return d.unlockAndDropEvicted()
		}
	case d.retry == nil && here && !d.shared:
		d.inRound = true
		return d.unlockAndForward(false)
	case d.retry == nil || d.roundIsDue():
		d.inRound = true
		d.setLagging(true)
		d.pool.workers.runForwarder(d.forwardInBackground)
	}
	d.store.Unlock()
	return false
}

func (d *Dispatcher) forwardInBackground() {
	d.store.Lock()
	d.reviewObstacles()
	d.unlockAndForward(true)
}

// evictedAlike counts the first of the evicted that can leave with one note.
func (d *Dispatcher) evictedAlike() int {
	if d.settings.Load().RewindWindow == 0 {
		return len(d.evicted)
	}
	count := 0
	for count < len(d.evicted) && d.evicted[count].reason == d.evicted[0].reason {
		count++
	}
	return count
}

// unlockAndDropEvicted is a round of a queue that has no dead-letter exchange.
func (d *Dispatcher) unlockAndDropEvicted() bool {
	if retry := d.retry; retry != nil { // it had one
		d.evicted = slices.Concat(retry.waiting, d.evicted)
		retry.waiting = nil
		retry.obstacles = nil
		retry.failing = false
	}
	var counts drops.Counts
	evicted := d.evicted[:d.evictedAlike()]
	keys := make([]ledger.Key, len(evicted))
	for i, e := range evicted {
		keys[i] = e.key
		counts[e.reason]++
	}
	why := leaving.ForDrop(evicted[0].reason)
	for reason, count := range counts {
		d.countDrop(drops.Reason(reason), count)
	}
	d.inRound = true
	d.store.Unlock()
	d.owner.Discard(keys, why)
	d.store.Lock()
	d.evicted = slices.Delete(d.evicted, 0, len(keys))
	d.endRoundAndUnlock()
	return true
}

// unlockAndForward is a round of dead letters, for which the caller has set inRound.
func (d *Dispatcher) unlockAndForward(mayWait bool) bool {
	count, cost := d.planRound()
	charge := forward.Charge{Pool: d.transfers()}
	paid := count > 0 && charge.Cover(cost)
	if count > 0 && !paid && mayWait {
		paid = d.awaitMemory(&charge, cost)
	}
	if !paid || d.state == stopped || !d.settings.Load().DeadLetters {
		charge.Release()
		if count > 0 && !mayWait {
			d.needRetry() // which leaves the round to a forwarder
		}
		d.endRoundAndUnlock()
		return false
	}
	r := d.beginRound(count, &charge)
	d.store.Unlock()
	err := d.runRound(r)
	charge.Release()
	d.store.Lock()
	d.applyRound(r)
	switch {
	case errors.Is(err, forward.ErrUnpaid):
		retry := d.needRetry()
		retry.cost = r.Cost
		retry.roundLimit = len(r.items)
	case err != nil:
		d.noteFailure(err)
	default:
		d.noteProgress(r)
	}
	changed := err == nil || d.isBlocked()
	d.endRoundAndUnlock()
	return changed
}

// awaitMemory releases the lock meanwhile. It fails only when the Pool closes.
func (d *Dispatcher) awaitMemory(charge *forward.Charge, cost int64) bool {
	d.needRetry().awaitsMemory = true
	d.dispatch(0) // consumers need not wait with us
	d.store.Unlock()
	err := charge.Await(d.pool.workers.life, cost)
	d.store.Lock()
	d.retry.awaitsMemory = false
	return err == nil
}

// endRoundAndUnlock leaves any further round to the workers, so that no caller is kept for long.
func (d *Dispatcher) endRoundAndUnlock() {
	defer d.store.Unlock()
	d.inRound = false
	if len(d.evicted) == 0 {
		d.evicted = nil
	}
	d.dispatch(0)
	retryIsOver := d.retry != nil && d.evictedCount() == 0 && len(d.retry.rejected) == 0
	if retryIsOver || d.store.Dropped() {
		d.evicted = nil
		d.retry = nil
	}
	d.setLagging(len(d.evicted) > 0 || d.retry != nil)
	if d.lagging {
		d.wakeAt(atOnce)
	}
}
