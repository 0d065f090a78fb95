package dispatch

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// clockSlack is by how many milliseconds a message may seem to have left before it arrived.
const clockSlack = 1000

// keptCandidate is a message of the past that a search has listed.
type keptCandidate struct {
	ledger.Item
	left queue.Left
}

// pastSearch is one Search of the past.
type pastSearch struct {
	*queue.Search
	queue *Dispatcher
	page  queue.Page

	// The rest is for a rewind. ready is what the queue would hold with the chosen messages.
	chosen []ledger.Item
	ready  qindex.Tally
	clock  Clock
}

// searchPast lists under the lock and reads without it, as Search does.
func (d *Dispatcher) searchPast(search *queue.Search) (queue.Page, error) {
	s := pastSearch{Search: search, queue: d, page: queue.Page{OfPast: true}}
	candidates, err := s.list()
	if err == nil {
		err = d.pool.ledger.Store().View(func(r *msgstore.Reader) error { return s.read(r, candidates) })
	}
	if err != nil || len(s.chosen) == 0 {
		return s.page, err
	}
	first := s.chosen[0].Key()
	count, err := d.owner.Rewind(s.chosen)
	if errors.Is(err, ledger.ErrStale) {
		return queue.Page{OfPast: true, Full: true, Next: &first, Ends: s.page.Ends}, nil
	}
	s.page.Rewound = int64(count)
	return s.page, err
}

// list returns the messages to look at. For a rewind they are of one priority.
func (s *pastSearch) list() (candidates []keptCandidate, err error) {
	d := s.queue
	d.store.Lock()
	defer d.store.Unlock()
	if d.store.Dropped() || d.state == stopped {
		return nil, queue.ErrDeleted
	}
	if s.Past.Hold || s.Past.Rewind {
		d.needTrimming().heldUntil = d.pool.ledger.Now() + holdTime
	}
	s.ready = d.store.Ready()
	s.page.Ends = s.Ends
	if s.Ends == nil {
		s.page.Ends = d.store.KeptEnds()
	}
	from := ledger.FirstKey
	if s.From != nil {
		from = *s.From
	}
	size := 0
	firstSegment := d.pool.ledger.FirstSegmentSince(s.Past.Since)
	err = d.store.EachKept(from, s.page.Ends, s.picker(), func(item *ledger.Item, left *qindex.Departure) bool {
		isFull := int(s.page.Passed)+len(candidates) >= searchMessages || size >= searchBytes
		if isFull || s.Past.Rewind && len(candidates) > 0 && item.Priority != candidates[0].Priority {
			s.page.Next = new(item.Key())
			return false
		}
		isTooOld := len(candidates) == 0 && msgstore.Address(item.Addr).Segment() < firstSegment
		if s.page.Passed < s.Skip || isTooOld {
			s.page.Passed++
			return true
		}
		if candidates == nil {
			candidates = make([]keptCandidate, 0, min(left.Count, searchMessages))
		}
		candidates = append(candidates, keptCandidate{Item: *item, left: queue.Left{Earliest: left.First, Latest: left.At, Why: left.Why}})
		size += int(item.Size)
		return true
	})
	return candidates, err
}

// picker returns what chooses the departures that may have a match.
func (s *pastSearch) picker() func(*qindex.Departure) bool {
	past := s.Past
	leftSince := past.Since - s.queue.pool.ledger.WallAhead() - clockSlack
	return func(d *qindex.Departure) bool {
		hasOtherCause := past.Why != nil && *past.Why != d.Why
		isOtherPurge := past.Purge != 0 && (d.Until == 0 || d.At != past.Purge)
		return d.At >= leftSince && !hasOtherCause && !isOtherPurge
	}
}

func (s *pastSearch) read(r *msgstore.Reader, candidates []keptCandidate) error {
	r.Prefetch(len(candidates), func(i int) msgstore.Location {
		return msgstore.Location{Addr: msgstore.Address(candidates[i].Addr), Size: candidates[i].Size}
	})
	var m queue.Content
	var origins ledger.Origins
	deadline := time.Now().Add(ledger.MendPatience)
	size := 0
	for i := range candidates {
		c := &candidates[i]
		if len(s.page.Messages)+len(s.chosen) == s.Limit || size >= pageBytes {
			s.page.Next = new(c.Key())
			return nil
		}
		found, err := s.queue.look(r, &c.Item, &m, &origins, deadline)
		switch {
		case err != nil && asMending(err) == nil:
			return err
		case !found:
			s.noteUnreadable(c)
		case !s.matches(c, &m):
		case !s.Past.Rewind:
			copied := (&candidate{Item: c.Item}).copyOf(m, s.page.Passed, s.BodyLimit)
			copied.Expires = 0
			copied.Left = new(c.left)
			s.page.Messages = append(s.page.Messages, copied)
			size += len(copied.Properties) + len(copied.Body)
		case !s.choose(c, &m):
			s.page.Full = true
			s.page.Next = new(c.Key())
			return nil
		}
		s.page.Passed++
	}
	return nil
}

// noteUnreadable counts a message as damaged, unless it was forgotten and freed meanwhile.
func (s *pastSearch) noteUnreadable(c *keptCandidate) {
	store := s.queue.store
	store.Lock()
	defer store.Unlock()
	if store.IsKept(c.Key()) {
		s.page.Damaged++
	}
}

func (s *pastSearch) matches(c *keptCandidate, m *queue.Content) bool {
	arrived := envelope.ArrivalOf(m.Origin)
	if arrived == 0 {
		arrived = c.left.Latest
	}
	return arrived >= s.Past.Since && message.Matches(&s.Filter, *m)
}

// choose adds a message to the rewind, if the queue has room for it. Whatever the queue's
// overflow, a rewind never pushes another message out. The time to live starts again.
func (s *pastSearch) choose(c *keptCandidate, m *queue.Content) bool {
	settings := s.queue.settings.Load()
	s.ready.Count++
	s.ready.Bytes += int64(c.BodySize)
	if isOverLimit(settings, s.ready) {
		return false
	}
	timed := queue.Message{TTL: queue.Unlimited}
	if c.Expires != 0 {
		var properties wire.Properties
		message.Read(m, &properties)
		timed.TTL, _ = message.TTL(&properties) // a bad one would not have been published
	}
	item := c.Item
	item.Expires = s.clock.Expiry(s.queue.pool.ledger, &timed, settings)
	s.chosen = append(s.chosen, item)
	return true
}
