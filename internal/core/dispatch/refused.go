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
// may not dead-letter on the publisher's goroutine. A forwarder sends them, in order.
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
func (d *Dispatcher) DeadLetterNacked(letters []queue.Letter) {
	if unsent := d.DeadLetterRefused(letters, true); len(unsent) > 0 {
		d.store.Lock()
		defer d.store.Unlock()
		d.countDrop(drops.RefusedBacklog, int64(len(unsent)))
	}
}

// DeadLetterRefused dead-letters messages that the queue refused, and returns the
// indexes of those that could not go. nacked says that their publisher is told of the
// refusal. It keeps nothing of letters, and is called with no lock held.
func (d *Dispatcher) DeadLetterRefused(letters []queue.Letter, nacked bool) (unsent []int) {
	d.store.Lock()
	here := !d.shared && d.refusals == nil
	d.store.Unlock()
	from := 0
	for here && from < len(letters) {
		rest := letters[from:]
		charge := &forward.Charge{Pool: d.transfers()}
		done, failed := d.sendRefused(&forward.Round{Letters: rest, Source: d.source, Nacked: nacked, Charge: charge})
		if done == 0 {
			// The caller has paid for their bytes and cannot wait. Left to a forwarder, they could be dropped.
			rest = rest[:min(len(rest), unpaidLetters)]
			done, failed = d.sendRefused(&forward.Round{Letters: rest, Source: d.source, Nacked: nacked, Charge: new(forward.Charge)})
		}
		for _, i := range failed {
			unsent = append(unsent, from+i)
		}
		from += done
		here = done > 0
	}
	if from < len(letters) {
		d.keepRefused(letters[from:])
	}
	return unsent
}

// keepRefused cannot charge the copies, since their forwarder would then wait for
// memory while it held some. Those of all queues are bounded by as much again.
func (d *Dispatcher) keepRefused(letters []queue.Letter) {
	d.store.Lock()
	defer d.store.Unlock()
	if d.refusals == nil {
		d.refusals = new(refusals)
		d.pool.workers.runForwarder(d.drainRefused)
	}
	kept := d.refusals
	all := &d.pool.refusedBytes
	for len(letters) > 0 && kept.size < maxRefusedBytes && all.Load() < d.transfers().Limit() {
		l := letters[0]
		letters = letters[1:]
		queue.Envelope(&l.Content).Detach()
		kept.letters = append(kept.letters, l)
		kept.size += refusedSize(&l)
		all.Add(refusedSize(&l))
	}
	d.countDrop(drops.RefusedBacklog, int64(len(letters)))
}

// drainRefused sends one round, and asks for a forwarder again if more is left.
func (d *Dispatcher) drainRefused() {
	d.store.Lock()
	kept := d.refusals
	r := forward.Round{Letters: kept.letters, Nacked: true, Charge: &forward.Charge{Pool: d.transfers()}}
	d.store.Unlock()
	var done int
	var unsent []int
	if len(r.Letters) > 0 && r.Charge.Await(d.pool.workers.life, kept.cost) == nil {
		done, unsent = d.sendRefused(&r)
	}

	d.store.Lock()
	defer d.store.Unlock()
	d.countDrop(drops.RefusedBacklog, int64(len(unsent)))
	kept.cost = r.Cost
	for i := range done {
		size := refusedSize(&kept.letters[i])
		kept.size -= size
		d.pool.refusedBytes.Add(-size)
	}
	clear(kept.letters[:done])
	kept.letters = kept.letters[done:]
	if len(kept.letters) == 0 {
		d.refusals = nil
	} else {
		d.pool.workers.runForwarder(d.drainRefused)
	}
}

// sendRefused releases the round's charge. It returns how many letters it dealt with,
// which is none only for lack of memory, and the indexes of those that could not go.
func (d *Dispatcher) sendRefused(r *forward.Round) (done int, unsent []int) {
	err := d.forward(r)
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
