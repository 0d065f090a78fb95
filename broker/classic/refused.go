package classic

import (
	"bytes"
	"time"

	"github.com/siltmq/siltmq/broker/queue"
)

// maxRefusedBytes is how much of what a shared queue refused may wait to be
// dead-lettered. More is dropped: its publisher was told that it was refused.
const maxRefusedBytes = 16 << 20

// deadLetterRefused keeps nothing of letters, and is called with no lock held.
func (q *classicQueue) deadLetterRefused(letters []queue.Letter) {
	q.store.Lock()
	if !q.shared {
		q.store.Unlock()
		q.sendRefused(letters, queue.Settlement{Queue: q})
		return
	}
	defer q.store.Unlock()
	idle := q.refusedBytes == 0
	for i := 0; i < len(letters) && q.refusedBytes < maxRefusedBytes; i++ {
		const overhead = 160
		l := letters[i]
		for _, part := range partsOf(&l.Content) {
			*part, q.refusedBytes = bytes.Clone(*part), q.refusedBytes+len(*part)
		}
		q.refused, q.refusedBytes = append(q.refused, l), q.refusedBytes+overhead
	}
	if idle {
		q.drainRefusedSoon()
	}
}

// drainRefusedSoon has one round under way at a time, which keeps the order.
func (q *classicQueue) drainRefusedSoon() {
	time.AfterFunc(0, func() {
		q.typ.background(func() {
			q.store.Lock()
			letters, size := q.refused, q.refusedBytes
			q.refused = nil
			q.store.Unlock()
			q.sendRefused(letters, queue.Settlement{})
			q.store.Lock()
			defer q.store.Unlock()
			if q.refusedBytes -= size; q.refusedBytes > 0 {
				q.drainRefusedSoon()
			}
		})
	})
}

func (q *classicQueue) sendRefused(letters []queue.Letter, settle queue.Settlement) {
	if err := q.host.DeadLetter(letters, settle); err != nil {
		q.typ.log.Warn("could not dead-letter refused messages", "queue", q.name, "error", err)
	}
}
