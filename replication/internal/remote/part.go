package remote

import (
	"sync"

	"github.com/siltmq/siltmq/internal/base/idtable"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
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
	// named has the messages, which are in bundles. size is what they count for in credit.
	named   []bundle.Ref
	bundles bundle.Table
	size    int
	// pinned is the size of the bundles that stay in memory as long as it does.
	pinned int
	// apart says that it shares no memory with the other parts of its batch.
	apart  bool
	places []int         // of the messages, in the batch
	stamps []queue.Stamp // of the messages; nil if none came through an entrance
	// settlements are the batch's own, until they are encoded.
	settlements []*queue.Settlement
	outcome     *queue.Join
}

// unawaited is the outcome of a part that nobody waits for.
func unawaited() *queue.Join { return queue.NewJoin(1, func([]int, error) {}) }

// split returns a batch's part for each queue that was opened with t. shares says where its messages are.
func split(t queue.Type, batch *queue.Batch, shares []bundle.Share) []*part {
	s := splitters.Get().(*splitter)
	defer s.recycle()
	// The first pass only counts, so that all parts can have their lists in two arrays.
	total := 0
	for i := range batch.Messages {
		for _, target := range batch.Messages[i].Queues {
			if at := s.place(t, target); at >= 0 {
				s.counts[at]++
				total++
			}
		}
	}
	for i := range batch.Settlements {
		s.place(t, batch.Settlements[i].Queue)
	}

	parts := make([]*part, len(s.queues))
	together := make([]part, len(s.queues))
	places := make([]int, total)
	named := make([]bundle.Ref, total)
	for at, q := range s.queues {
		count := s.counts[at]
		p := &together[at]
		if q.lagging.Load() { // it must not keep the others' bundles in memory
			p = &part{apart: true}
		} else {
			p.places = places[:0:count]
			p.named = named[:0:count]
			places = places[count:]
			named = named[count:]
		}
		p.queue = q
		p.mode = batch.Mode
		p.strict = batch.Strict
		p.refusing = batch.Refusing
		p.stored = batch.Stored
		p.awaited = batch.Awaits != nil && batch.Awaits(q)
		parts[at] = p
	}
	for i := range batch.Messages {
		m := &batch.Messages[i]
		size := contentSize(&m.Content)
		for _, target := range m.Queues {
			if at := s.place(t, target); at >= 0 {
				parts[at].add(i, shares[i].Ref, size, target)
			}
		}
	}
	for i := range batch.Settlements {
		if at := s.place(t, batch.Settlements[i].Queue); at >= 0 {
			parts[at].settlements = append(parts[at].settlements, &batch.Settlements[i])
		}
	}
	return parts
}

// splitter is the scratch space of split.
type splitter struct {
	places idtable.Table
	queues []*Queue
	counts []int // of their messages
}

var splitters = sync.Pool{New: func() any { return new(splitter) }}

// place returns that of a target's queue, or -1 unless it was opened with t.
func (s *splitter) place(t queue.Type, target queue.Queue) int {
	q := standIn(target)
	if q == nil || q.spec.Type != t {
		return -1
	}
	at, isNew := s.places.Place(q.spec.ID)
	if isNew {
		s.queues = append(s.queues, q)
		s.counts = append(s.counts, 0)
	}
	return at
}

func (s *splitter) recycle() {
	s.places.Reset()
	clear(s.queues)
	s.queues = s.queues[:0]
	s.counts = s.counts[:0]
	splitters.Put(s)
}

func (p *part) add(place int, m bundle.Ref, size int, target queue.Queue) {
	if e, isEntrance := target.(*entrance); isEntrance {
		unstamped := len(p.places) - len(p.stamps)
		p.stamps = append(p.stamps, make([]queue.Stamp, unstamped)...)
		p.stamps = append(p.stamps, e.stamp)
	}
	p.places = append(p.places, place)
	p.named = append(p.named, m)
	p.bundles.Include(m.Bundle)
	p.size += size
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
