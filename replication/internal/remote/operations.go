package remote

import (
	"cmp"
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// These are the operations that a Queue must ask the serving node for. calls.go answers them.

// A call waits so long for a replicated queue to have a leader and answer, and
// so long for the announcement of any other.
const (
	leaderTimeout   = 10 * time.Second
	announceTimeout = time.Second
)

// activeTimeout is how long a listing waits to hear whether a consumer is active.
const activeTimeout = time.Second

// tell sends a call that needs no answer, and needs the lock.
func (q *Queue) tell(c call) {
	if r := q.route; r.link != nil {
		c.Queue = q.spec.ID
		c.OfferID = r.offerID
		r.link.sendCall(c)
	}
}

// call asks whichever node serves the queue, after all earlier batches. If
// answered is set, it runs under the lock while that node still serves it.
func (q *Queue) call(c call, answered func(*answer)) (answer, error) {
	deadline := time.NewTimer(leaderTimeout)
	defer deadline.Stop()
	q.mu.Lock()
	defer q.mu.Unlock()
	q.release(false)
	lastBatch := q.lastSeq
	if len(q.unanswered) > 0 {
		q.tell(call{Op: opHurry})
	}
	var tried route
	for {
		r := q.route
		timeout := deadline.C
		if r.link == nil && !q.spec.Replicated {
			timeout = time.After(announceTimeout)
		}
		needsRoute := r.link == nil || r == tried
		behindBatches := len(q.unanswered) > 0 && q.unanswered[0].seq <= lastBatch
		switch {
		case q.deleted:
			return answer{}, queue.ErrDeleted
		case needsRoute || behindBatches:
			if !q.awaitChange(nil, timeout) {
				return answer{}, queue.ErrUnavailable
			}
			continue
		}
		c.ID = q.gateway.lastID.Add(1)
		c.Queue = q.spec.ID
		c.OfferID = r.offerID
		reply := r.link.ask(c)
		q.mu.Unlock()
		a, err := r.link.await(c.ID, reply, deadline.C, func(late *answer) { q.undo(&c, r, late) })
		q.mu.Lock()
		tried = r
		moved := errors.Is(err, errMoved) || errors.Is(err, ErrResigned)
		outdated := err == nil && answered != nil && q.route != r
		if moved || outdated {
			continue
		}
		if err == nil && answered != nil {
			answered(&a)
		}
		return a, err
	}
}

// undo gives back what a call got after its caller had given up: deliveries or
// a seal that nobody would own.
func (q *Queue) undo(c *call, from route, a *answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.route != from { // then the Server takes back all that is not claimed
		return
	}
	var taken []uint64
	switch {
	case c.Op == opSeal:
		q.tell(call{Op: opUnseal, Seal: c.Seal})
	case c.Op == opGet && a.Delivery != nil:
		taken = append(taken, a.Delivery.ID)
	case c.Op == opSearch && c.Search.Take:
		for i := range a.Page.Messages {
			taken = append(taken, a.Page.Messages[i].ID)
		}
	}
	if len(taken) > 0 {
		q.settleUnawaited(queue.Unseen, taken)
	}
}

func (q *Queue) noteStatus(a *answer) { q.setReport(a.Report.heard()) }

// CurrentStatus implements queue.Remote.
func (q *Queue) CurrentStatus() (queue.Status, error) {
	a, err := q.call(call{Op: opStatus}, q.noteStatus)
	if err != nil {
		return queue.Status{}, err
	}
	return a.Report.Status, nil
}

// Rearrange implements queue.Remote.
func (q *Queue) Rearrange(change queue.Rearrangement) error {
	_, err := q.call(call{Op: opRearrange, Rearrangement: change}, nil)
	if err == nil {
		_, _ = q.CurrentStatus() // for the new Placement, which otherwise comes with the next report
	}
	return err
}

// Get implements queue.Queue.
func (q *Queue) Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error) {
	a, err := q.call(call{Op: opGet}, func(a *answer) {
		if a.Delivery != nil && noAck {
			q.settleUnawaited(queue.Ack, []uint64{a.Delivery.ID})
		} else if a.Delivery != nil {
			q.outstanding.set(a.Delivery.ID, nil)
			a.Delivery.ID ^= q.idMask
		}
	})
	if err != nil || a.Delivery == nil {
		return false, err
	}
	q.addDeliveryCount(a.Delivery)
	visit(a.Delivery, a.Count)
	return true, nil
}

// Search implements queue.Queue.
func (q *Queue) Search(s queue.Search) (queue.Page, error) {
	a, err := q.call(call{Op: opSearch, Search: &s}, func(a *answer) {
		if !s.Take {
			return
		}
		for i := range a.Page.Messages {
			m := &a.Page.Messages[i]
			q.outstanding.set(m.ID, nil)
			m.ID ^= q.idMask
		}
	})
	for i := range a.Page.Messages {
		found := &a.Page.Messages[i]
		queue.Envelope(&found.Content).UnmarkKeys()
		if !s.Take {
			q.addDeliveryCount(&found.Delivery)
		}
	}
	return a.Page, err
}

// Purge implements queue.Queue.
func (q *Queue) Purge() (int64, error) {
	a, err := q.call(call{Op: opPurge}, nil)
	return a.Count, err
}

// PurgeUndoably implements queue.Keeper. A call is repeated when its answer is lost, and an undo
// must cover what each attempt took. So the first call only settles the note that all will have.
func (q *Queue) PurgeUndoably(keepFor time.Duration) (queue.UndoablePurge, error) {
	a, err := q.call(call{Op: opPurgeUndoably, KeepFor: keepFor}, nil)
	if err != nil || !a.Note.Keeps() {
		return queue.UndoablePurge{}, cmp.Or(err, queue.ErrNoPast)
	}
	a, err = q.call(call{Op: opPurgeUndoably, Note: a.Note}, nil)
	if err == nil {
		_, _ = q.CurrentStatus() // for the purge, which otherwise comes with the next report
	}
	return a.Purge, err
}

// GiveWay implements queue.Keeper.
func (q *Queue) GiveWay(share float64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.tell(call{Op: opGiveWay, Share: share})
}

// CountDiscarded has the serving node account for messages that a move has deleted.
func (q *Queue) CountDiscarded(count int64) error {
	_, err := q.call(call{Op: opDiscarded, Count: count}, nil)
	return err
}

// Seal implements queue.Queue. A queue that cannot be reached can still be
// deleted, if there are no conditions.
func (q *Queue) Seal(ifUnused, ifEmpty bool) (func(), error) {
	id := q.gateway.lastID.Add(1)
	if q.Served() || ifUnused || ifEmpty {
		_, err := q.call(call{Op: opSeal, Seal: id, IfUnused: ifUnused, IfEmpty: ifEmpty}, q.noteStatus)
		if err != nil && (ifUnused || ifEmpty) {
			return nil, err
		}
	}
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.tell(call{Op: opUnseal, Seal: id})
	}, nil
}
