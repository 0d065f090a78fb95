package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/qindex"
)

// UnlockAndPump ends every change to a queue: it hands out and discards what
// is due, releases the lock, and reports whether it then saw any dead messages off.
func (q *Dispatcher) UnlockAndPump(now int64) bool {
	if q.shared {
		q.pump(now)
	} else {
		q.pumpReading(now)
	}
	return q.unlockAndReap(true)
}

// dispatch does a pump's work as far as the index is in memory.
func (q *Dispatcher) dispatch(now int64) {
	q.tellWatchers()
	if q.state != running || q.halted() {
		return
	}
	clock := func() int64 {
		if now == 0 {
			now = q.pool.ledger.Now()
		}
		return now
	}
	q.dyingLimit = q.pool.dyingLimit()
	if q.backlog != nil && !q.retakeRejected() {
		return
	}
	// A message that expires this very millisecond is still delivered, which
	// is what gives a TTL of zero its meaning.
	for !q.line.empty() && q.dyingRoom() > 0 {
		priority, expires, ok := q.store.Head()
		if !ok {
			break
		}
		if expires != 0 && expires < clock() {
			q.kill(priority, drops.Expired)
		} else if c := q.line.next(); c != nil {
			q.assign(c, priority)
		}
	}
	if q.store.IsReplicated() && !q.isBlocked() {
		q.store.Head() // which counts what waits behind the barrier, even with no consumer
	}
	if invariant.Enabled {
		q.checkNoCreditIsIdle()
	}
	if q.store.Soonest() != 0 && q.dyingRoom() > 0 {
		q.expire(clock())
	}
	q.dropHeads()
	switch {
	case !q.isBlocked():
	case q.settings.Load().Delays:
		q.sweepDue(clock())
	default:
		q.deliverPastTheDead(clock())
	}
}

// expire condemns the ready messages that are due, wherever they are in the queue.
func (q *Dispatcher) expire(now int64) {
	if q.store.Soonest() <= now {
		for _, key := range q.store.TakeDue(now, q.dyingRoom()) {
			q.dying = append(q.dying, death{key: key, reason: drops.Expired})
		}
	}
	// With no room for more the reaper pumps again, and so does whoever reads a page.
	if soonest := q.store.Soonest(); soonest != 0 && q.dyingRoom() > 0 && !q.store.WantsPage() {
		q.wakeAt(soonest)
	}
}

// dropHeads condemns the messages that a queue with drop-head has too many.
func (q *Dispatcher) dropHeads() {
	for settings := q.settings.Load(); settings.Overflow == queue.DropHead && q.dyingRoom() > 0; {
		ready := q.store.Ready()
		if !isOverLimit(settings, ready) {
			return
		}
		// What waits behind the barrier cannot be dropped, and must not push all else out.
		priority, _, ok := q.store.Head()
		parked := q.store.Parked()
		if !ok || !isOverLimit(settings, qindex.Tally{Count: ready.Count - parked.Count, Bytes: ready.Bytes - parked.Bytes}) {
			return
		}
		q.kill(priority, drops.MaxLength)
	}
}

func isOverLimit(settings *queue.Settings, held qindex.Tally) bool {
	return exceeds(held.Count, settings.MaxLength) || exceeds(held.Bytes, settings.MaxBytes)
}

func exceeds(n, limit int64) bool { return limit != queue.Unlimited && n > limit }

func (q *Dispatcher) kill(priority uint8, reason drops.Reason) {
	var item ledger.Item
	q.store.Take(priority, &item)
	q.dying = append(q.dying, death{key: item.Key(), reason: reason})
}

// wakeAt arranges a pump at a Unix time in milliseconds, or sooner.
func (q *Dispatcher) wakeAt(at int64) {
	if q.wakesAt != 0 && q.wakesAt <= at || q.store.Dropped() || q.state == stopped || q.awaitsPage {
		return
	}
	q.wakesAt = at
	q.pool.workers.setAlarm(q, at)
}

// wake is a waker's work.
func (q *Dispatcher) wake() {
	q.store.Lock()
	q.wakesAt = 0
	q.pumpReading(0)
	q.unlockAndReap(false)
}
