package remote

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// maxUnanswered is how much may be on its way to one queue before publishers wait.
const maxUnanswered = 8 << 20

// unavailable names the queue, since a batch may have many.
func (q *Queue) unavailable() error { return fmt.Errorf("%s %w", q.spec.Name, queue.ErrUnavailable) }

// submit waits until the queue may be sent more, and sends a part. The caller then flushes.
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
		p.named = nil
		p.bundles = nil
		p.size = 0
		p.outcome = unawaited()
	}
	for _, s := range p.settlements {
		c, _ := s.Consumer.(*consumer)
		p.settle(s.Outcome, q.takeOutstanding(c, s.IDs))
		if c != nil {
			c.credit.Refund(len(s.IDs))
			c.grant()
		}
	}
	p.settlements = nil
	if !q.hold(p) {
		q.enqueue(p, true)
	}
}

// awaitRoom needs the lock, and reports false if it was cancelled.
func (q *Queue) awaitRoom(cancel <-chan struct{}, notice *stallNotice) bool {
	// A new queue's definition may get here before its announcement.
	if q.route.link == nil && !q.spec.Replicated && time.Now().Before(q.announcedBy) {
		timeout := time.After(time.Until(q.announcedBy))
		for q.route.link == nil && !q.deleted {
			if !q.awaitChange(cancel, timeout) {
				break
			}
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

// takeOutstanding ends a client's hold on deliveries, and returns the Server's ids
// for them. It leaves out those that were lost with a connection, which may be
// another client's by now. It needs the lock.
func (q *Queue) takeOutstanding(c *consumer, ids []uint64) []uint64 {
	kept := make([]uint64, 0, len(ids))
	for _, id := range ids {
		id ^= q.idMask
		if holder, found := q.outstanding.get(id); found && holder == c {
			q.outstanding.delete(id)
			kept = append(kept, id)
		}
	}
	return kept
}

// settleUnawaited ends deliveries that no client will, and needs the lock.
func (q *Queue) settleUnawaited(outcome queue.Outcome, ids []uint64) {
	p := &part{queue: q, outcome: unawaited()}
	p.settle(outcome, ids)
	q.enqueue(p, false)
}

// enqueue numbers and sends a part, or ends it if it cannot wait for a route. It needs the lock.
func (q *Queue) enqueue(p *part, more bool) {
	q.release(more)
	unreachable := q.route.link == nil && (!q.spec.Replicated || q.gateway.closed())
	switch {
	case q.deleted:
		p.drop()
	case unreachable:
		p.failUnavailable()
	case q.leaderlessTooLong() && len(q.unanswered) == 0: // any others are about to fail, and go first
		q.failLeaderless(p)
	default:
		q.number(p)
		q.send(p, more)
		q.watchOutage()
		p.returning = nil
	}
}

// number lists p as the latest unanswered part.
func (q *Queue) number(p *part) {
	q.lastSeq++
	p.seq = q.lastSeq
	q.unanswered = append(q.unanswered, p)
	q.count(p, 1)
	if invariant.Enabled {
		q.checkUnanswered()
	}
}

// count adds a part to the unanswered bytes, or takes it off if sign is -1.
func (q *Queue) count(p *part, sign int) {
	q.unansweredBytes += sign * p.size
	if len(p.places) > 0 {
		q.countCarrying(sign)
	}
	q.countPinned(sign * p.pinned)
}

// countPinned notes a change in what the queue's parts keep in memory.
func (q *Queue) countPinned(change int) {
	q.pinnedBytes += change
	if lagging := q.pinnedBytes > maxPinned; lagging != q.lagging.Load() {
		q.lagging.Store(lagging)
	}
}

// checkUnanswered checks invariants 2 and 3 of the package's doc comment, and needs the lock.
func (q *Queue) checkUnanswered() {
	count := len(q.unanswered)
	if count > 0 && q.route.link == nil && !q.spec.Replicated {
		invariant.Failf("%s keeps %d batches beyond their connection", q.spec.Name, count)
	}
	if count > 1 && q.unanswered[count-2].seq >= q.unanswered[count-1].seq {
		invariant.Failf("%s has its unanswered batches out of order", q.spec.Name)
	}
	if len(q.held) > 0 && (q.carrying == 0 || q.route.link == nil) {
		invariant.Failf("%s holds back parts, and no answer will release them", q.spec.Name)
	}
	leaked := count == 0 && q.unansweredBytes != 0
	if leaked || q.unansweredBytes < 0 {
		invariant.Failf("%s counts %d bytes for %d unanswered batches", q.spec.Name, q.unansweredBytes, count)
	}
}

// send transmits an unanswered part, if the queue has a route. It needs the lock. more is as for sendPart.
func (q *Queue) send(p *part, more bool) {
	if q.route.link == nil {
		return
	}
	r := request{
		queue:     q.spec.ID,
		offerID:   q.route.offerID,
		numbers:   raftlog.Request{Node: q.gateway.self, Boot: q.gateway.boot, Seq: p.seq, Floor: q.unanswered[0].seq},
		mode:      p.wireMode(),
		ending:    p.ending,
		returning: p.returning,
		named:     p.named,
		stamps:    p.stamps,
	}
	q.route.link.sendPart(&r, p.bundles, more)
}

// stored takes the rest of a kindStored.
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
	// These go while p still counts for their floor, so that they follow it if it was declined.
	if len(p.places) > 0 && (q.carrying == 1 || err != nil) {
		q.release(false)
	}
	q.count(p, -1)
	if i == 0 {
		q.unanswered[0] = nil
		q.unanswered = q.unanswered[1:]
	} else {
		q.unanswered = slices.Delete(q.unanswered, i, i+1)
	}
	if invariant.Enabled {
		q.checkUnanswered()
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
		q.deferred.backoff = 0
	}
	var refused []int
	for _, i := range positions {
		if i < uint64(len(p.places)) {
			refused = append(refused, p.places[i])
		}
	}
	if p.refusing != nil {
		for _, place := range refused {
			p.refusing(place, q)
		}
	}
	if p.stored != nil {
		p.stored(q)
	}
	p.outcome.Finish(refused, nil)
}
