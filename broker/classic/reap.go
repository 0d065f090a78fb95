package classic

import (
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/drops"
	"github.com/siltmq/siltmq/internal/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

const (
	// maxDying is how many messages may wait to be dead-lettered. Beyond it
	// the queue neither delivers nor discards until they have gone.
	maxDying = 4096
	// reapBytes is how much is copied for one dead-lettering write.
	reapBytes = 1 << 20
	// reapRetry is the pause after dead-lettering fails, as on a full disk.
	reapRetry = time.Second
)

// death is a taken message on its way out of the queue.
type death struct {
	key    ledger.Key
	reason drops.Reason
}

// unlockAndReap sees one round of dying messages off, and leaves the rest to
// the timer, so that no caller is kept for long. One goroutine reaps at a
// time, which keeps the order and ends the recursion of dead-letter cycles.
func (q *classicQueue) unlockAndReap() bool {
	if q.retryAt != 0 && q.typ.ledger.Now() < q.retryAt {
		q.wakeAt(q.retryAt)
		q.store.Unlock()
		return false
	}
	q.retryAt = 0
	deadLetters := q.settings.Load().DeadLetters
	var items []ledger.Item
	var reasons []queue.Reason
	var keys []ledger.Key
	var dropped drops.Counts
	size := 0
	for _, d := range q.dying {
		var item ledger.Item
		if deadLetters && q.store.Lookup(d.key, &item) {
			if size += int(item.Size); size > reapBytes && len(items) > 0 {
				break
			}
			items, reasons = append(items, item), append(reasons, letterReason(d.reason))
		} else if !deadLetters {
			dropped[d.reason]++
		}
		keys = append(keys, d.key)
	}
	for reason, count := range dropped {
		q.countDrop(drops.Reason(reason), count)
	}
	q.reaping = true
	q.store.Unlock()

	var err error
	if len(items) > 0 {
		err = q.deadLetter(items, reasons, keys)
	} else {
		q.discard(keys...)
	}

	q.store.Lock()
	defer q.store.Unlock()
	q.reaping = false
	if err != nil {
		if asMending(err) == nil { // the Raft group says why a message is not mended yet
			q.typ.log.Warn("could not dead-letter; trying again shortly", "queue", q.name, "error", err)
		}
		q.retryAt = q.typ.ledger.Now() + reapRetry.Milliseconds()
		q.wakeAt(q.retryAt)
		return false
	}
	if q.dying = slices.Delete(q.dying, 0, len(keys)); len(q.dying) == 0 {
		q.dying = nil
	}
	if q.pump(0); len(q.dying) > 0 {
		q.wakeAt(1)
	}
	return true
}

func (q *classicQueue) deadLetter(items []ledger.Item, reasons []queue.Reason, keys []ledger.Key) error {
	size := 0
	for i := range items {
		size += int(items[i].Size)
	}
	copies := make([]byte, 0, size)
	letters := make([]queue.Letter, 0, len(items))
	err := q.typ.ledger.Store().View(func(r *msgstore.Reader) error {
		for i := range items {
			var m ledger.Message
			if err := q.store.Read(r, &items[i], &m); errors.Is(err, ledger.ErrLost) {
				continue
			} else if err != nil {
				return err
			}
			for _, part := range partsOf((*queue.Content)(&m)) {
				copies = append(copies, *part...)
				*part = copies[len(copies)-len(*part):]
			}
			letters = append(letters, queue.Letter{Content: queue.Content(m), Reason: reasons[i]})
		}
		return nil
	})
	if err != nil {
		return err
	}
	if q.remove == nil {
		return q.host.DeadLetter(letters, queue.Settlement{Queue: q, Outcome: queue.Ack, IDs: keys})
	}
	if err = q.host.DeadLetter(letters, queue.Settlement{}); err == nil {
		q.discard(keys...)
	}
	return err
}
