package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// A queue is blocked when its dying list is full and cannot leave. Any more
// that die then stay where they are, as ready messages, and the queue reaches
// past them by scanning its index. That takes no memory for those it passes.
//
// For example, the disk is full and two messages in five have expired. Consumers
// get the other three out of turn, and acknowledge them. GC makes room, a round
// succeeds, and the expired ones are dead-lettered in their order.
//
// A message that is taken out of turn has no count of deliveries, and a purge removes it.

func (q *Dispatcher) isBlocked() bool {
	b := q.backlog
	return b != nil && q.dyingRoom() <= 0 && (b.failing || b.starved || len(b.waiting) > 0)
}

// takeLive offers the live messages to accept, until that returns false. It
// reports whether there may be more than it had time to look at.
func (q *Dispatcher) takeLive(now int64, accept func(*ledger.Item) bool) (more bool) {
	b := q.backlog
	q.bypassed = true
	return q.store.TakeWhere(&b.live, func(item *ledger.Item) ledger.Choice {
		switch {
		case item.Expires != 0 && item.Expires < now, b.rejected.has(item.Key()):
			return ledger.Pass
		case item.Gated || !accept(item): // only its turn tells whether it is still behind the barrier
			return ledger.Stop
		}
		return ledger.Take
	})
}

// takeFirstLive is takeHead for a blocked queue.
func (q *Dispatcher) takeFirstLive(now int64, item *ledger.Item) (found, more bool) {
	more = q.takeLive(now, func(live *ledger.Item) bool {
		if found {
			return false
		}
		*item, found = *live, true
		return true
	})
	return found, more
}

// deliverPastTheDead is pump's work in a blocked queue.
func (q *Dispatcher) deliverPastTheDead(now int64) {
	more := !q.line.empty() && q.takeLive(now, func(item *ledger.Item) bool {
		for !q.line.empty() {
			if c := q.line.next(); c != nil {
				c.mailbox = append(c.mailbox, *item)
				c.posted()
				return true
			}
		}
		return false
	})
	if more {
		q.wakeAt(1)
	}
}

// requeue returns a taken message to its place. seen says whether a consumer got it.
func (q *Dispatcher) requeue(key ledger.Key, seen bool) {
	q.prepareRequeue(key, seen)
	q.store.Requeue(key, seen)
}

// prepareRequeue allows for a message that may have been delivered out of turn.
func (q *Dispatcher) prepareRequeue(key ledger.Key, seen bool) {
	if !q.bypassed {
		return
	}
	if q.backlog != nil {
		q.backlog.live.Rewind(key)
	}
	if seen && q.store.IsAhead(key) {
		q.store.FlagUpTo(key)
	}
}

// reject condemns a delivery. A blocked queue only notes its key, if that frees its memory.
func (q *Dispatcher) reject(key ledger.Key) {
	if q.isBlocked() && q.store.IsAhead(key) && q.isTaken(key) {
		q.backlog.rejected.add(key)
		q.store.FlagUpTo(key) // a restart forgets the rejection
		q.store.Requeue(key, false)
		return
	}
	q.dying = append(q.dying, death{key: key, reason: drops.Rejected})
}

// retakeRejected fills the dying list, so that while it has room no ready message is a rejected one.
// It reports false if it needs a page for that.
func (q *Dispatcher) retakeRejected() bool {
	for b := q.backlog; len(b.rejected) > 0 && q.dyingRoom() > 0; {
		key := b.rejected.pop()
		taken, done := q.store.TakeAt(key)
		if !done {
			b.rejected.add(key)
			return false
		}
		if taken {
			q.dying = append(q.dying, death{key: key, reason: drops.Rejected})
		}
	}
	return true
}

// A sweep goes a step at a time, with these pauses in milliseconds between steps and between sweeps.
const (
	sweepMessages         = 1024
	sweepPause, sweepRest = 10, 1000
)

// sweep goes through a blocked queue of delayed messages, and tries those that are
// due: they may be for other targets than the full one. What must wait is put back.
type sweep struct {
	scan ledger.Scan
	// began is when the latest sweep did, and running says that it is not over.
	began   int64
	running bool
	// What was due by tried has been tried, unless an obstacle has cleared and made that stale.
	// That holds only below the key triedBelow, since a message may arrive when it is long due.
	tried      int64
	triedBelow ledger.Key
	stale      bool
	// reached follows the last key that the latest sweep has met. All have the same priority.
	reached ledger.Key
	stepAt  int64
}

// sweepDue is expire for a blocked queue of delayed messages.
func (q *Dispatcher) sweepDue(now int64) {
	s := &q.backlog.sweep
	if len(q.dying) > 0 { // the reaper pumps again
		return
	}
	if now < s.stepAt {
		q.wakeAt(s.stepAt)
		return
	}
	if !s.running {
		if s.stale {
			s.began = 0
		}
		*s = sweep{began: now, running: true, tried: s.began, triedBelow: s.reached}
	}
	size := 0
	full := false
	more := q.store.TakeWhere(&s.scan, func(item *ledger.Item) ledger.Choice {
		s.reached = item.Key() + 1
		if item.Expires > now || item.Expires <= s.tried && item.Key() < s.triedBelow {
			return ledger.Pass
		}
		full = len(q.dying) >= sweepMessages || size >= roundBytes
		if full {
			return ledger.Stop
		}
		q.dying = append(q.dying, death{key: item.Key(), reason: drops.Expired})
		size += int(item.Size)
		return ledger.Take
	})
	s.running = more || full
	s.stepAt = now + sweepPause
	if !s.running {
		s.stepAt = now + sweepRest
	}
	q.wakeAt(s.stepAt)
}
