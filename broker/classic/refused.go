package classic

import (
	"bytes"
	"errors"

	"github.com/siltmq/siltmq/broker/internal/forward"
	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/drops"
)

// maxRefusedBytes is how much of what one queue refused may wait to be dead-lettered.
// More is dropped: its publisher was told that it was refused.
const maxRefusedBytes = 16 << 20

// unpaidLetters is how many refused messages go in one write while there is no memory to route more.
const unpaidLetters = 16

// refusals are copies of what a shared queue with reject-publish-dlx refused, and
// may not dead-letter on the publisher's goroutine. A reaper sends them, in order.
type refusals struct {
	letters []queue.Letter
	size    int64
	// cost is the memory that the last try lacked.
	cost int64
}

func refusedSize(l *queue.Letter) int64 {
	size := letterCost
	for _, part := range partsOf(&l.Content) {
		size += len(*part)
	}
	return int64(size)
}

// deadLetterRefused keeps nothing of letters, and is called with no lock held.
func (q *classicQueue) deadLetterRefused(letters []queue.Letter) {
	q.store.Lock()
	here := !q.shared && q.refusals == nil
	q.store.Unlock()
	for here && len(letters) > 0 {
		r := forward.Round{Letters: letters, Source: q, Charge: &forward.Charge{Pool: q.transfers()}}
		done := q.sendRefused(&r)
		if done == 0 {
			// The caller has paid for their bytes and cannot wait. Left to a reaper, they could be dropped.
			done = q.sendRefused(&forward.Round{Letters: letters[:min(len(letters), unpaidLetters)], Source: q, Charge: new(forward.Charge)})
		}
		letters, here = letters[done:], done > 0
	}
	if len(letters) > 0 {
		q.keepRefused(letters)
	}
}

// keepRefused cannot charge the copies, since their reaper would then wait for
// memory while it held some. Those of all queues are bounded by as much again.
func (q *classicQueue) keepRefused(letters []queue.Letter) {
	q.store.Lock()
	defer q.store.Unlock()
	if q.refusals == nil {
		q.refusals = new(refusals)
		q.typ.workers.reap(q.drainRefused)
	}
	kept, all := q.refusals, &q.typ.refusedBytes
	for ; len(letters) > 0 && kept.size < maxRefusedBytes && all.Load() < q.transfers().Limit(); letters = letters[1:] {
		l := letters[0]
		for _, part := range partsOf(&l.Content) {
			*part = bytes.Clone(*part)
		}
		kept.letters = append(kept.letters, l)
		kept.size += refusedSize(&l)
		all.Add(refusedSize(&l))
	}
	q.countDrop(drops.RefusedBacklog, int64(len(letters)))
}

// drainRefused sends one round, and takes its turn again if more is left.
func (q *classicQueue) drainRefused() {
	q.store.Lock()
	kept := q.refusals
	r := forward.Round{Letters: kept.letters, Charge: &forward.Charge{Pool: q.transfers()}}
	q.store.Unlock()
	done := 0
	if len(r.Letters) > 0 && r.Charge.Await(q.typ.workers.life, kept.cost) == nil {
		done = q.sendRefused(&r)
	}

	q.store.Lock()
	defer q.store.Unlock()
	kept.cost = r.Cost
	for i := range done {
		size := refusedSize(&kept.letters[i])
		kept.size -= size
		q.typ.refusedBytes.Add(-size)
	}
	clear(kept.letters[:done])
	kept.letters = kept.letters[done:]
	if len(kept.letters) == 0 {
		q.refusals = nil
	} else {
		q.typ.workers.reap(q.drainRefused)
	}
}

// sendRefused releases the round's charge, and returns how many letters it sent
// or dropped. That is none only for lack of memory.
func (q *classicQueue) sendRefused(r *forward.Round) (done int) {
	err := q.forward(r)
	r.Charge.Release()
	if errors.Is(err, forward.ErrUnpaid) {
		return 0
	}
	done, dropped := len(r.Waits), 0
	for _, obstacle := range r.Waits {
		if obstacle != 0 {
			dropped++
		}
	}
	if err != nil {
		done, dropped = len(r.Letters), len(r.Letters)
	}
	if dropped > 0 {
		q.store.Lock()
		defer q.store.Unlock()
		q.countDrop(drops.RefusedBacklog, int64(dropped))
	}
	return done
}
