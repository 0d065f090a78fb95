package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/qindex"
)

// UnlockAndDispatch ends every change to a queue. It hands out and evicts what is
// due, and releases the lock. It reports whether it then ran a round that may have
// changed what can be delivered. now is in Unix milliseconds, or zero if not known.
func (d *Dispatcher) UnlockAndDispatch(now int64) bool {
	if d.shared {
		d.dispatch(now)
	} else {
		d.dispatchReading(now)
	}
	return d.unlockAndStartRound(true)
}

// dispatchInMemory hands out and evicts as far as the index is in memory. Its callers
// in paging.go differ in how they get the next page.
func (d *Dispatcher) dispatchInMemory(now int64) {
	if invariant.Enabled {
		d.checkLocked()
	}
	d.tellWatchers()
	if d.state != running || d.halted() || d.isFrozen() {
		return
	}
	clock := func() int64 {
		if now == 0 {
			now = d.pool.ledger.Now()
		}
		return now
	}
	d.evictionLimit = d.pool.evictionLimit()
	if d.retry != nil && !d.retakeRejected() {
		return
	}
	// A message that expires this very millisecond is still delivered, which
	// is what gives a TTL of zero its meaning.
	for !d.rotation.empty() && d.evictionRoom() > 0 {
		priority, expires, ok := d.store.Head()
		if !ok {
			break
		}
		if expires != 0 && expires < clock() {
			d.evictHead(priority, drops.Expired)
		} else if c := d.rotation.next(); c != nil {
			d.assign(c, priority)
		}
	}
	if d.store.IsReplicated() && !d.isBlocked() {
		d.store.Head() // which counts what waits behind the barrier, even with no consumer
	}
	if invariant.Enabled {
		d.checkNoCreditIsIdle()
	}
	if d.store.Soonest() != 0 && d.evictionRoom() > 0 {
		d.expire(clock())
	}
	d.dropHeads()
	switch {
	case !d.isBlocked():
	case d.settings.Load().Delays:
		d.scanDue(clock())
	default:
		d.deliverAhead(clock())
	}
}

// expire evicts the ready messages that are due, wherever they are in the queue.
func (d *Dispatcher) expire(now int64) {
	if d.store.Soonest() <= now {
		for _, key := range d.store.TakeDue(now, d.evictionRoom()) {
			d.evicted = append(d.evicted, eviction{key: key, reason: drops.Expired})
		}
	}
	// With no room for more, the end of a round dispatches again. So does whoever reads a page.
	if soonest := d.store.Soonest(); soonest != 0 && d.evictionRoom() > 0 && !d.store.WantsPage() {
		d.wakeAt(soonest)
	}
}

// dropHeads evicts the messages that a queue with drop-head has too many.
func (d *Dispatcher) dropHeads() {
	settings := d.settings.Load()
	for settings.Overflow == queue.DropHead && d.evictionRoom() > 0 {
		ready := d.store.Ready()
		if !isOverLimit(settings, ready) {
			return
		}
		// What waits behind the barrier cannot be dropped, and must not push all else out.
		priority, _, ok := d.store.Head()
		parked := d.store.Parked()
		droppable := qindex.Tally{Count: ready.Count - parked.Count, Bytes: ready.Bytes - parked.Bytes}
		if !ok || !isOverLimit(settings, droppable) {
			return
		}
		d.evictHead(priority, drops.MaxLength)
	}
}

func isOverLimit(settings *queue.Settings, ready qindex.Tally) bool {
	return queue.IsOverLimit(settings, ready.Count, ready.Bytes)
}

func (d *Dispatcher) evictHead(priority uint8, reason drops.Reason) {
	var item ledger.Item
	d.store.Take(priority, &item)
	d.evicted = append(d.evicted, eviction{key: item.Key(), reason: reason})
}

// atOnce is a time for wakeAt that has always passed.
const atOnce = 1

// wakeAt has a waker dispatch at a Unix time in milliseconds, or sooner.
func (d *Dispatcher) wakeAt(at int64) {
	wakesInTime := d.wakesAt != 0 && d.wakesAt <= at
	if wakesInTime || d.store.Dropped() || d.state == stopped || d.awaitsPage {
		return
	}
	d.wakesAt = at
	d.pool.workers.setWakeup(d, at)
}

// wake is a waker's work.
func (d *Dispatcher) wake() {
	d.store.Lock()
	d.wakesAt = 0
	d.dispatchReading(0)
	d.unlockAndStartRound(false)
}
