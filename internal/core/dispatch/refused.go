package dispatch

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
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
	return int64(letterCost + queue.Envelope(&l.Content).Size() + len(l.Origin))
}

// DeadLetterNacked is DeadLetterRefused for messages that cannot stay anywhere.
func (q *Dispatcher) DeadLetterNacked(letters []queue.Letter) {
	if unsent := q.DeadLetterRefused(letters, true); len(unsent) > 0 {
		q.store.Lock()
		defer q.store.Unlock()
		q.countDrop(drops.RefusedBacklog, int64(len(unsent)))
	}
}

// DeadLetterRefused returns the indexes of the letters that could not go. It keeps
// nothing of letters, and is called with no lock held.
func (q *Dispatcher) DeadLetterRefused(letters []queue.Letter, nacked bool) (unsent []int) {
	q.store.Lock()
	here := !q.shared && q.refusals == nil
	q.store.Unlock()
	from := 0
	for here && from < len(letters) {
		rest := letters[from:]
		done, failed := q.sendRefused(&forward.Round{Letters: rest, Source: q.source, Nacked: nacked, Charge: &forward.Charge{Pool: q.transfers()}})
		if done == 0 {
			// The caller has paid for their bytes and cannot wait. Left to a reaper, they could be dropped.
			rest = rest[:min(len(rest), unpaidLetters)]
			done, failed = q.sendRefused(&forward.Round{Letters: rest, Source: q.source, Nacked: nacked, Charge: new(forward.Charge)})
		}
		for _, i := range failed {
			unsent = append(unsent, from+i)
		}
		from += done
		here = done > 0
	}
	if from < len(letters) {
		q.keepRefused(letters[from:])
	}
	return unsent
}

// keepRefused cannot charge the copies, since their reaper would then wait for
// memory while it held some. Those of all queues are bounded by as much again.
func (q *Dispatcher) keepRefused(letters []queue.Letter) {
	q.store.Lock()
	defer q.store.Unlock()
	if q.refusals == nil {
		q.refusals = new(refusals)
		q.pool.workers.reap(q.drainRefused)
	}
	kept := q.refusals
	all := &q.pool.refusedBytes
	for ; len(letters) > 0 && kept.size < maxRefusedBytes && all.Load() < q.transfers().Limit(); letters = letters[1:] {
		l := letters[0]
		queue.Envelope(&l.Content).Detach()
		kept.letters = append(kept.letters, l)
		kept.size += refusedSize(&l)
		all.Add(refusedSize(&l))
	}
	q.countDrop(drops.RefusedBacklog, int64(len(letters)))
}

// drainRefused sends one round, and takes its turn again if more is left.
func (q *Dispatcher) drainRefused() {
	q.store.Lock()
	kept := q.refusals
	r := forward.Round{Letters: kept.letters, Nacked: true, Charge: &forward.Charge{Pool: q.transfers()}}
	q.store.Unlock()
	var done int
	var unsent []int
	if len(r.Letters) > 0 && r.Charge.Await(q.pool.workers.life, kept.cost) == nil {
		done, unsent = q.sendRefused(&r)
	}

	q.store.Lock()
	defer q.store.Unlock()
	q.countDrop(drops.RefusedBacklog, int64(len(unsent)))
	kept.cost = r.Cost
	for i := range done {
		size := refusedSize(&kept.letters[i])
		kept.size -= size
		q.pool.refusedBytes.Add(-size)
	}
	clear(kept.letters[:done])
	kept.letters = kept.letters[done:]
	if len(kept.letters) == 0 {
		q.refusals = nil
	} else {
		q.pool.workers.reap(q.drainRefused)
	}
}

// sendRefused releases the round's charge. It returns how many letters it dealt with,
// which is none only for lack of memory, and the indexes of those that could not go.
func (q *Dispatcher) sendRefused(r *forward.Round) (done int, unsent []int) {
	err := q.forward(r)
	r.Charge.Release()
	if errors.Is(err, forward.ErrUnpaid) {
		return 0, nil
	}
	done = len(r.Waits)
	if err != nil {
		done = len(r.Letters)
	}
	for i := range done {
		if err != nil || r.Waits[i] != 0 {
			unsent = append(unsent, i)
		}
	}
	return done, unsent
}
