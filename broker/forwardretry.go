package broker

import (
	"slices"
	"sync"

	"github.com/siltmq/siltmq/broker/queue"
)

// Where each target decides alone, a write of letters can fail in part, as when the
// disk fills after half of a fanout. The letters then stay and are tried again. So
// that this gives nobody a second copy, the round notes who has them already. Only
// a definite answer is noted, and only in memory: a time-out or a crash may still
// repeat a letter, and nothing can lose one.

// receipts are the queues, and the whole types, that have stored their part of a batch.
type receipts struct {
	mu     sync.Mutex
	queues map[queue.Queue]bool
	types  map[queue.Type]bool
}

// collectReceipts covers the next send.
func (o *outgoing) collectReceipts() *receipts {
	r := &receipts{queues: map[queue.Queue]bool{}, types: map[queue.Type]bool{}}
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

func (r *receipts) has(q *Queue) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.queues[q.queue] || r.types[q.queue.Type()]
}

// rememberTakers follows a failure, once the refusals have been noted.
func (f *forwarding) rememberTakers(stored *receipts) {
	round := f.round
	var previous []uint64
	for _, letter := range f.letters {
		if letter >= len(round.IDs) {
			return // it is in no queue, and has no name by which to know it again
		}
		fate := &f.fates[letter]
		ids := slices.Clone(round.Takers[round.IDs[letter]])
		for _, to := range fate.takers {
			if stored.has(to) {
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
		if round.Takers == nil {
			round.Takers = map[uint64][]uint64{}
		}
		round.Takers[round.IDs[letter]] = ids
		previous = ids
	}
}

// skipTakers removes from a letter's targets those that an earlier try gave it to, and returns them apart.
func (f *forwarding) skipTakers(letter int, queues []target) (rest []target, takers []*Queue) {
	if len(f.round.Takers) == 0 || letter >= len(f.round.IDs) {
		return queues, nil
	}
	ids := f.round.Takers[f.round.IDs[letter]]
	rest = slices.DeleteFunc(queues, func(to target) bool {
		_, has := slices.BinarySearch(ids, to.def.ID)
		if has {
			takers = append(takers, to.Queue)
		}
		return has
	})
	return rest, takers
}
