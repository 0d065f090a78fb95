package classic

import (
	"time"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/drops"
	"github.com/siltmq/siltmq/internal/ledger"
)

// unlockAndPump ends every change to a queue: it hands out and discards what
// is due, releases the lock, and reports whether it then saw any dead messages off.
func (q *classicQueue) unlockAndPump(now int64) bool {
	q.pump(now)
	if len(q.dying) == 0 || q.reaping || q.resigned {
		q.store.Unlock()
		return false
	}
	if q.shared && q.settings.Load().DeadLetters {
		q.wakeAt(max(q.retryAt, 1))
		q.store.Unlock()
		return false
	}
	return q.unlockAndReap()
}

// pump takes now, in Unix milliseconds, or zero to read the clock if it must.
func (q *classicQueue) pump(now int64) {
	if q.paused || q.halted() {
		return
	}
	clock := func() int64 {
		if now == 0 {
			now = q.typ.ledger.Now()
		}
		return now
	}
	// A message that expires this very millisecond is still delivered, which
	// is what gives a TTL of zero its meaning.
	for len(q.dying) < maxDying && !q.line.empty() {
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
	if q.replica != nil {
		q.store.Head() // which counts what a shard holds back, even with no consumer
	}
	if q.store.Soonest() != 0 && len(q.dying) < maxDying {
		q.expire(clock())
	}
	for settings := q.settings.Load(); settings.Overflow == queue.DropHead && len(q.dying) < maxDying; {
		ready := q.store.Ready()
		if !exceeds(ready.Count, settings.MaxLength) && !exceeds(ready.Bytes, settings.MaxBytes) {
			break
		}
		// What a shard holds back cannot be dropped, and must not push all else out.
		priority, _, ok := q.store.Head()
		if parked := q.store.Parked(); !ok || !exceeds(ready.Count-parked.Count, settings.MaxLength) && !exceeds(ready.Bytes-parked.Bytes, settings.MaxBytes) {
			break
		}
		q.kill(priority, drops.MaxLength)
	}
}

// expire condemns the ready messages that are due, wherever they are in the queue.
func (q *classicQueue) expire(now int64) {
	if q.store.Soonest() <= now {
		for _, key := range q.store.TakeDue(now, maxDying-len(q.dying)) {
			q.dying = append(q.dying, death{key, drops.Expired})
		}
	}
	// With no room for more, the reaper pumps again.
	if soonest := q.store.Soonest(); soonest != 0 && len(q.dying) < maxDying {
		q.wakeAt(soonest)
	}
}

func exceeds(n, limit int64) bool { return limit != queue.Unlimited && n > limit }

func (q *classicQueue) kill(priority uint8, reason drops.Reason) {
	var item ledger.Item
	q.store.Take(priority, &item)
	q.dying = append(q.dying, death{item.Key(), reason})
}

// wakeAt arranges a pump at a Unix time in milliseconds, or sooner.
func (q *classicQueue) wakeAt(at int64) {
	if q.timerAt != 0 && q.timerAt <= at || q.store.Dropped() || q.resigned {
		return
	}
	q.timerAt = at
	wait := time.UnixMilli(at).Sub(time.UnixMilli(q.typ.ledger.Now()))
	if q.timer != nil {
		q.timer.Reset(wait)
		return
	}
	q.timer = time.AfterFunc(wait, func() {
		q.typ.background(func() {
			q.store.Lock()
			q.timerAt = 0
			if q.pump(0); len(q.dying) > 0 && !q.reaping && !q.resigned {
				q.unlockAndReap()
			} else {
				q.store.Unlock()
			}
		})
	})
}
