package broker

import (
	"errors"
	"slices"
	"sync"

	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Where each target decides alone, a write of letters can fail in part, as when the
// disk fills after half of a fanout, or another publisher takes one target's last
// place. The letters then stay and are tried again. So that this gives nobody a
// second copy, the round notes who has them already. Only a definite answer is
// noted, and only in memory: a time-out or a crash may still repeat a letter, and
// nothing can lose one.

// receipts are the queues, and the whole types, that have stored their part of a batch.
type receipts struct {
	mu     sync.Mutex
	queues map[queue.Queue]bool
	types  map[queue.Type]bool
	// all says that every type has, and unsent has the exceptions to any of these.
	all    bool
	unsent map[forward.Refusal]bool
}

func newReceipts() *receipts {
	return &receipts{queues: map[queue.Queue]bool{}, types: map[queue.Type]bool{}}
}

// collectReceipts covers the next send.
func (o *outgoing) collectReceipts() *receipts {
	r := newReceipts()
	o.Stored = func(by queue.Queue) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.queues[by] = true
	}
	o.storedByType = func(t queue.Type) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.types[t] = true
	}
	return r
}

// noteOutcome adds what the answer to the whole batch tells.
func (r *receipts) noteOutcome(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = err == nil
	if inPart, ok := errors.AsType[*forward.UnsentError](err); ok {
		r.types[inPart.Type] = true
		r.unsent = inPart.Unsent
	}
}

func (r *receipts) has(message int, q *Queue) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored := r.all || r.queues[q.queue] || r.types[q.queue.Type()]
	return stored && !r.unsent[forward.Refusal{Message: message, By: q.queue}]
}

// noteOutcome follows noteRefusals, and returns the error that keeps all letters in their queue.
func (f *forwarding) noteOutcome(stored *receipts, err error) error {
	stored.noteOutcome(err)
	_, inPart := errors.AsType[*forward.UnsentError](err)
	if !inPart || len(f.round.IDs) > 0 {
		return err
	}
	// These letters were refused themselves, and that queue must learn which did not go.
	for message, letter := range f.letters {
		d := &f.dispositions[letter]
		if slices.ContainsFunc(d.recipients, func(to *Queue) bool { return !stored.has(message, to) }) {
			d.blockBy(f.awaitChange(f.source))
		}
	}
	return f.checkAllOrNone()
}

// rememberRecipients notes in the round who has the letters that stay, which are all
// if the write has failed. It follows noteRefusals.
func (f *forwarding) rememberRecipients(stored *receipts, failed bool) {
	round := f.round
	var previous []uint64
	for message, letter := range f.letters {
		if letter >= len(round.IDs) {
			return // it is in no queue, and has no name by which to know it again
		}
		d := &f.dispositions[letter]
		if !failed && !f.stays(d) {
			continue
		}
		ids := slices.Clone(round.Recipients[round.IDs[letter]])
		for _, to := range d.recipients {
			if stored.has(message, to) {
				ids = append(ids, to.def.ID)
			}
		}
		if len(ids) == 0 {
			continue
		}
		slices.Sort(ids)
		ids = slices.Compact(ids)
		if slices.Equal(ids, previous) {
			ids = previous // a fanout's letters share one list
		}
		if round.Recipients == nil {
			round.Recipients = map[uint64][]uint64{}
		}
		round.Recipients[round.IDs[letter]] = ids
		previous = ids
	}
}

// skipRecipients removes from a letter's targets those that an earlier try gave it to, and returns them apart.
func (f *forwarding) skipRecipients(letter int, queues []target) (rest []target, earlier []*Queue) {
	if len(f.round.Recipients) == 0 || letter >= len(f.round.IDs) {
		return queues, nil
	}
	ids := f.round.Recipients[f.round.IDs[letter]]
	rest = slices.DeleteFunc(queues, func(to target) bool {
		_, has := slices.BinarySearch(ids, to.def.ID)
		if has {
			earlier = append(earlier, to.Queue)
		}
		return has
	})
	return rest, earlier
}
