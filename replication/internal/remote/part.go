package remote

import (
	"github.com/siltmq/siltmq/internal/core/queue"
)

// part is one queue's share of a batch.
type part struct {
	queue *Queue
	// seq numbers the parts that this Gateway sends to the queue, from 1.
	seq uint64

	// These are the batch's Mode, Strict, Stored and Refusing, and what its Awaits says of the queue.
	mode     queue.Mode
	strict   bool
	stored   func(queue.Queue)
	refusing func(int, queue.Queue)
	awaited  bool

	// ending holds the encoded settlements that remove deliveries, and returning those
	// that requeue them. Only the first are ever sent again, since a new leader has
	// requeued whatever nobody claims.
	ending, returning []byte
	// messages holds the encoded messages, and size is what they count for in credit.
	messages []byte
	size     int
	places   []int         // of the messages, in the batch
	stamps   []queue.Stamp // of the messages; nil if none came through an entrance
	// settlements are the batch's own, until they are encoded.
	settlements []*queue.Settlement
	outcome     *queue.Join
}

// unawaited is the outcome of a part that nobody waits for.
func unawaited() *queue.Join { return queue.NewJoin(1, func([]int, error) {}) }

// split returns a batch's part for each queue that was opened with t.
func split(t queue.Type, batch *queue.Batch) (parts []*part) {
	byQueue := map[*Queue]*part{}
	var last *part
	partFor := func(target queue.Queue) *part {
		q, ok := target.(*Queue)
		if e, isEntrance := target.(*entrance); isEntrance {
			q = e.Queue
			ok = true
		}
		if !ok || q.spec.Type != t {
			return nil
		}
		if last == nil || last.queue != q {
			last = byQueue[q]
			if last == nil {
				last = &part{queue: q, mode: batch.Mode, strict: batch.Strict, refusing: batch.Refusing, stored: batch.Stored}
				last.awaited = batch.Awaits != nil && batch.Awaits(q)
				byQueue[q] = last
				parts = append(parts, last)
			}
		}
		return last
	}
	for i := range batch.Messages {
		for _, target := range batch.Messages[i].Queues {
			if p := partFor(target); p != nil {
				p.add(i, &batch.Messages[i], target)
			}
		}
	}
	for i := range batch.Settlements {
		if p := partFor(batch.Settlements[i].Queue); p != nil {
			p.settlements = append(p.settlements, &batch.Settlements[i])
		}
	}
	return parts
}

func (p *part) add(place int, m *queue.Message, target queue.Queue) {
	if e, isEntrance := target.(*entrance); isEntrance {
		unstamped := len(p.places) - len(p.stamps)
		p.stamps = append(p.stamps, make([]queue.Stamp, unstamped)...)
		p.stamps = append(p.stamps, e.stamp)
	}
	p.places = append(p.places, place)
	p.size += contentSize(&m.Content)
}

// settle adds a settlement to the part.
func (p *part) settle(outcome queue.Outcome, ids []uint64) {
	if outcome == queue.Requeue || outcome == queue.Unseen {
		p.returning = appendSettlement(p.returning, outcome, ids)
	} else {
		p.ending = appendSettlement(p.ending, outcome, ids)
	}
}

func (p *part) wireMode() uint64 {
	if p.awaited && p.mode == queue.Independent {
		return modeAwaited
	}
	return uint64(p.mode)
}

// drop ends a part whose queue is deleted. What came through an entrance belongs
// in another queue by now, so its publisher must not take it for stored.
func (p *part) drop() {
	if p.stamps != nil {
		p.fail(queue.ErrStaleEpoch)
	} else {
		p.outcome.Finish(nil, nil)
	}
}

// fail refuses the part's messages, unless the sender must know the difference.
func (p *part) fail(err error) {
	if p.strict {
		p.outcome.Finish(nil, err)
	} else {
		p.outcome.Finish(p.places, nil)
	}
}

func (p *part) failUnavailable() { p.fail(p.queue.unavailable()) }
