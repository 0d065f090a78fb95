package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A queue is blocked when its evicted messages are at their limit and cannot leave.
// Any more that expire or are rejected then stay where they are, as ready messages.
// Those are dead, and the others live. The queue takes the live ones ahead, by
// scanning its index, which needs no memory for those that it passes.
//
// For example, the disk is full and two messages in five have expired. Consumers
// get the other three, and acknowledge them. GC makes room, a round succeeds, and
// the expired ones are dead-lettered in their order.
//
// A message that is taken ahead has no count of deliveries, and a purge removes it.

func (d *Dispatcher) isBlocked() bool {
	retry := d.retry
	return retry != nil && d.evictionRoom() <= 0 && retry.isStuck()
}

// takeLive offers the live messages to accept, until that returns false. It
// reports whether there may be more than it had time to look at.
func (d *Dispatcher) takeLive(now int64, accept func(*ledger.Item) bool) (more bool) {
	retry := d.retry
	d.tookAhead = true
	return d.store.TakeWhere(&retry.live, func(item *ledger.Item) ledger.Choice {
		switch {
		case item.Expires != 0 && item.Expires < now, retry.rejected.has(item.Key()):
			return ledger.Pass
		case item.Gated || !accept(item): // only at the head is it known whether it is still behind the barrier
			return ledger.Stop
		}
		return ledger.Take
	})
}

// takeFirstLive is takeHead for a blocked queue.
func (d *Dispatcher) takeFirstLive(now int64, item *ledger.Item) (found, more bool) {
	more = d.takeLive(now, func(live *ledger.Item) bool {
		if found {
			return false
		}
		*item = *live
		found = true
		return true
	})
	return found, more
}

// deliverAhead hands out the live messages of a blocked queue.
func (d *Dispatcher) deliverAhead(now int64) {
	if d.rotation.empty() {
		return
	}
	more := d.takeLive(now, func(item *ledger.Item) bool {
		for !d.rotation.empty() {
			if c := d.rotation.next(); c != nil {
				c.mailbox = append(c.mailbox, *item)
				c.posted()
				return true
			}
		}
		return false
	})
	if more {
		d.wakeAt(atOnce)
	}
}

// requeue returns a taken message to its place. seen says whether a consumer got it.
func (d *Dispatcher) requeue(key ledger.Key, seen bool) {
	d.prepareRequeue(key, seen)
	d.store.Requeue(key, seen)
}

// prepareRequeue allows for a message that may have been taken ahead.
func (d *Dispatcher) prepareRequeue(key ledger.Key, seen bool) {
	if !d.tookAhead {
		return
	}
	if d.retry != nil {
		d.retry.live.Rewind(key)
	}
	if seen && d.store.IsAhead(key) {
		d.store.FlagUpTo(key)
	}
}

// reject evicts a delivery. A blocked queue only notes its key, if that frees its memory.
func (d *Dispatcher) reject(key ledger.Key) {
	if d.isBlocked() && d.store.IsAhead(key) && d.isTaken(key) {
		d.retry.rejected.add(key)
		d.store.FlagUpTo(key) // a restart forgets the rejection
		d.store.Requeue(key, false)
		return
	}
	d.evicted = append(d.evicted, eviction{key: key, reason: drops.Rejected})
}

// retakeRejected evicts the rejected messages that were only noted, so that while there is room
// for evictions no ready message is a rejected one. It reports false if it needs a page for that.
func (d *Dispatcher) retakeRejected() bool {
	retry := d.retry
	for len(retry.rejected) > 0 && d.evictionRoom() > 0 {
		key := retry.rejected.pop()
		taken, done := d.store.TakeAt(key)
		if !done {
			retry.rejected.add(key)
			return false
		}
		if taken {
			d.evicted = append(d.evicted, eviction{key: key, reason: drops.Rejected})
		}
	}
	return true
}

// A dueScan takes so many messages in a step, and pauses for so many milliseconds between steps and between scans.
const (
	dueScanMessages           = 1024
	dueScanPause, dueScanRest = 10, 1000
)

// dueScan goes through a blocked queue of delayed messages, and tries those that are
// due: they may be for other targets than the full one. What must wait is put back.
type dueScan struct {
	scan ledger.Scan
	// began is when the latest scan did, and running says that it is not over.
	began   int64
	running bool
	// What was due by tried has been tried, unless an obstacle has cleared and made that stale.
	// That holds only below the key triedBelow, since a message may arrive when it is long due.
	tried      int64
	triedBelow ledger.Key
	stale      bool
	// reached follows the last key that the latest scan has met. All have the same priority.
	reached ledger.Key
	stepAt  int64
}

// scanDue is expire for a blocked queue of delayed messages.
func (d *Dispatcher) scanDue(now int64) {
	s := &d.retry.due
	if len(d.evicted) > 0 { // the end of their round dispatches again
		return
	}
	if now < s.stepAt {
		d.wakeAt(s.stepAt)
		return
	}
	if !s.running {
		if s.stale {
			s.began = 0
		}
		*s = dueScan{began: now, running: true, tried: s.began, triedBelow: s.reached}
	}
	size := 0
	full := false
	more := d.store.TakeWhere(&s.scan, func(item *ledger.Item) ledger.Choice {
		s.reached = item.Key() + 1
		wasTried := item.Expires <= s.tried && item.Key() < s.triedBelow
		if item.Expires > now || wasTried {
			return ledger.Pass
		}
		full = len(d.evicted) >= dueScanMessages || size >= roundBytes
		if full {
			return ledger.Stop
		}
		d.evicted = append(d.evicted, eviction{key: item.Key(), reason: drops.Expired})
		size += int(item.Size)
		return ledger.Take
	})
	s.running = more || full
	s.stepAt = now + dueScanPause
	if !s.running {
		s.stepAt = now + dueScanRest
	}
	d.wakeAt(s.stepAt)
}
