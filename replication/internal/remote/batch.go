package remote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// maxUnanswered is how much may be on its way to one queue before publishers wait.
const maxUnanswered = 8 << 20

// part is one queue's share of a batch.
type part struct {
	queue  *Queue
	seq    uint64
	mode   queue.Mode
	strict bool
	// awaited is what the batch's Awaits says of the queue.
	awaited bool
	// refusing and stored are the batch's Refusing and Stored.
	stored   func(queue.Queue)
	refusing func(int, queue.Queue)
	// Requeueing is not sent again: a new leader has requeued whatever nobody claims.
	ending, returning, messages []byte
	places                      []int         // of the messages, in the batch
	stamps                      []queue.Stamp // of the messages; nil if none came through an entrance
	size                        int
	settlements                 []*queue.Settlement
	outcome                     *queue.Join
}

// unawaited is the outcome of a part that nobody waits for.
func unawaited() *queue.Join { return queue.NewJoin(1, func([]int, error) {}) }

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
		p.stamps = append(append(p.stamps, make([]queue.Stamp, len(p.places)-len(p.stamps))...), e.stamp)
	}
	p.places = append(p.places, place)
	p.size += contentSize(&m.Content)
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

// unavailable names the queue, since a batch may have many.
func (q *Queue) unavailable() error { return fmt.Errorf("%s %w", q.spec.Name, queue.ErrUnavailable) }

func (q *Queue) submit(p *part, batch *queue.Batch) {
	notice := stallNotice{tell: batch.Stalled}
	defer notice.end()
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(p.places) > 0 && !q.awaitRoom(batch.Cancel, &notice) {
		p.outcome.Finish(nil, queue.ErrCancelled)
		if p.mode == queue.Transaction || len(p.settlements) == 0 {
			return
		}
		// The settlements still go, since nobody would send them again.
		p.places = nil
		p.size = 0
		p.outcome = unawaited()
	}
	if len(p.places) > 0 {
		p.messages = make([]byte, 0, p.size+len(batch.Messages[p.places[0]].Origin))
	}
	var sequence envelope.Sequence
	for n, i := range p.places {
		var stamp queue.Stamp
		if n < len(p.stamps) {
			stamp = p.stamps[n]
		}
		p.messages = appendMessage(p.messages, &sequence, &batch.Messages[i], stamp)
	}
	for _, s := range p.settlements {
		c, _ := s.Consumer.(*consumer)
		p.settle(s.Outcome, q.stillHeld(c, s.IDs))
		if c != nil {
			c.credit.Refund(len(s.IDs))
			c.grant()
		}
	}
	p.settlements = nil
	q.enqueue(p)
}

// awaitRoom needs the lock, and reports false if it was cancelled.
func (q *Queue) awaitRoom(cancel <-chan struct{}, notice *stallNotice) bool {
	// A new queue's definition may get here before its announcement.
	if q.route.link == nil && !q.spec.Replicated && time.Now().Before(q.announcedBy) {
		timeout := time.After(time.Until(q.announcedBy))
		for waiting := true; waiting && q.route.link == nil && !q.deleted; {
			waiting = q.awaitChange(cancel, timeout)
		}
	}
	for (q.unansweredBytes >= maxUnanswered || len(q.deferred.parts) > 0) && !q.deleted {
		if len(q.deferred.parts) > 0 && notice.isDue() {
			q.mu.Unlock()
			notice.begin()
			q.mu.Lock()
		} else if !q.awaitChange(cancel, nil) {
			return false
		}
	}
	return true
}

// stillHeld takes a client's deliveries out of held, and returns the Server's
// ids for them. It leaves out those that were lost with a connection, which may
// be another client's by now. It needs the lock.
func (q *Queue) stillHeld(c *consumer, ids []uint64) []uint64 {
	kept := make([]uint64, 0, len(ids))
	for _, id := range ids {
		id ^= q.salt
		if holder, held := q.held[id]; held && holder == c {
			delete(q.held, id)
			kept = append(kept, id)
		}
	}
	return kept
}

// settle adds to a part.
func (p *part) settle(outcome queue.Outcome, ids []uint64) {
	if outcome == queue.Requeue || outcome == queue.Unseen {
		p.returning = appendSettlement(p.returning, outcome, ids)
	} else {
		p.ending = appendSettlement(p.ending, outcome, ids)
	}
}

// settleUnawaited ends deliveries that no client will, and needs the lock.
func (q *Queue) settleUnawaited(outcome queue.Outcome, ids []uint64) {
	p := &part{queue: q, outcome: unawaited()}
	p.settle(outcome, ids)
	q.enqueue(p)
}

func (q *Queue) enqueue(p *part) {
	switch {
	case q.deleted:
		p.drop()
	case q.route.link == nil && (!q.spec.Replicated || q.gateway.closed()):
		p.failUnavailable()
	case q.leaderlessTooLong() && len(q.unanswered) == 0: // any others are about to fail, and go first
		q.failLeaderless(p)
	default:
		q.number(p)
		q.send(p)
		q.watchOutage()
		p.returning = nil
	}
}

// number lists p as the latest unanswered part.
func (q *Queue) number(p *part) {
	q.lastSeq++
	p.seq = q.lastSeq
	q.unanswered = append(q.unanswered, p)
	q.unansweredBytes += p.size
}

func (p *part) wireMode() uint64 {
	if p.awaited && p.mode == queue.Independent {
		return modeAwaited
	}
	return uint64(p.mode)
}

func (q *Queue) send(p *part) {
	if r := q.route; r.link != nil {
		head := varint.Append(nil, q.spec.ID, r.epoch, q.gateway.boot, p.seq, q.unanswered[0].seq, p.wireMode())
		r.link.pipe.Send(kindBatch, varint.AppendBytes(varint.AppendBytes(head, p.ending), p.returning), p.messages)
	}
}

func (q *Queue) stored(r *varint.Reader) {
	seq := r.Uint()
	err := failure{Text: string(r.Bytes())}.err()
	var refused []uint64
	for len(r.Rest()) > 0 {
		refused = append(refused, r.Uint())
	}
	if !r.Failed() { // a failure that is cut short reads as none
		q.answerBatch(seq, refused, err)
	}
}

// answerBatch ends an unanswered part. positions are those of its refused messages.
func (q *Queue) answerBatch(seq uint64, positions []uint64, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	i, found := slices.BinarySearchFunc(q.unanswered, seq, func(p *part, seq uint64) int { return cmp.Compare(p.seq, seq) })
	if !found {
		return
	}
	p := q.unanswered[i]
	q.unansweredBytes -= p.size
	if i == 0 {
		q.unanswered[0], q.unanswered = nil, q.unanswered[1:]
	} else {
		q.unanswered = slices.Delete(q.unanswered, i, i+1)
	}
	q.signalChange()
	if errors.Is(err, ErrNoRoom) && p.canWait() {
		q.deferPart(p)
		return
	}
	if err != nil {
		p.fail(err)
		return
	}
	if len(p.places) > 0 && len(q.deferred.parts) == 0 {
		q.deferred.pause = 0
	}
	var refused []int
	for _, i := range positions {
		if i < uint64(len(p.places)) {
			refused = append(refused, p.places[i])
		}
	}
	for i := 0; i < len(refused) && p.refusing != nil; i++ {
		p.refusing(refused[i], q)
	}
	if p.stored != nil {
		p.stored(q)
	}
	p.outcome.Finish(refused, nil)
}
