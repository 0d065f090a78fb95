package remote

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// A publisher that spreads its batches over a hundred queues makes parts of two or
// three messages, and each part is an entry on every replica. So while many queues
// are waiting for an answer, a small part for one of them is not sent. It and the next
// ones are merged into one, which leaves when that answer comes. Cost then follows the
// messages, and not the batches times the queues. There is no timer.
//
// The merged part has no number until it leaves. So whatever must come after it, or
// changes the route, has it leave first.
const (
	// busyQueues is how many must have messages unanswered before any part is held.
	busyQueues = 8
	// fullPart is the size at which a merged part leaves anyway.
	fullPart = 64 << 10
)

// isPlain reports whether a part's sender asks for nothing but its outcome, so that it can be merged.
func (p *part) isPlain() bool {
	hasHooks := p.refusing != nil || p.stored != nil
	return p.mode == queue.Independent && !p.strict && !p.awaited && !hasHooks && p.stamps == nil
}

// hold merges p with the parts that wait, if there are any or it is to wait itself, and
// reports whether it did. Settlements make them leave, since a consumer's credit depends on those.
func (q *Queue) hold(p *part) bool {
	if !p.isPlain() || p.size >= fullPart {
		return false
	}
	settles := len(p.ending)+len(p.returning) > 0
	if len(q.held) == 0 {
		isBusy := q.spec.Replicated && q.route.link != nil && q.carrying > 0 && q.gateway.carrying.Load() >= busyQueues
		if !isBusy || settles {
			return false
		}
	}
	q.held = append(q.held, p)
	q.heldBytes += p.size
	q.countPinned(p.pinned)
	if settles || q.heldBytes >= fullPart {
		q.release(true)
	}
	return true
}

// release sends the parts that were held, as one. It needs the lock, and more is as for sendPart.
func (q *Queue) release(more bool) {
	parts := q.held
	q.held = nil
	q.heldBytes = 0
	for _, p := range parts {
		q.pinnedBytes -= p.pinned // enqueue counts it again, so lagging stays as it is
	}
	switch len(parts) {
	case 0:
	case 1:
		q.enqueue(parts[0], more)
	default:
		q.enqueue(merge(parts), more)
	}
}

// merge returns one part for several of one queue, of which only the last may have settlements.
func merge(parts []*part) *part {
	last := parts[len(parts)-1]
	merged := &part{queue: last.queue, ending: last.ending, returning: last.returning}
	count := 0
	for _, p := range parts {
		count += len(p.named)
	}
	merged.named = slices.Grow(merged.named, count)
	for _, p := range parts {
		merged.named = append(merged.named, p.named...)
		merged.size += p.size
		merged.pinned += p.pinned
		for _, b := range p.bundles {
			merged.bundles.Include(b)
		}
	}
	merged.places = make([]int, count)
	for i := range merged.places {
		merged.places[i] = i
	}
	merged.outcome = queue.NewJoin(1, func(refused []int, err error) {
		first := 0
		for _, p := range parts {
			var own []int
			for len(refused) > 0 && refused[0] < first+len(p.places) {
				own = append(own, p.places[refused[0]-first])
				refused = refused[1:]
			}
			first += len(p.places)
			p.outcome.Finish(own, err)
		}
	})
	return merged
}

// countCarrying notes that a part with messages has become unanswered or, if change is negative, that so many have ended.
func (q *Queue) countCarrying(change int) {
	was := q.carrying > 0
	q.carrying += change
	if is := q.carrying > 0; is && !was {
		q.gateway.carrying.Add(1)
	} else if was && !is {
		q.gateway.carrying.Add(-1)
	}
}
