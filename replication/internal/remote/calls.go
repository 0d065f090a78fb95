package remote

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// mayWait reports whether a call needs a goroutine of its own, and a queue that is open.
func (op operation) mayWait() bool {
	switch op {
	case opGet, opSearch, opPurge, opPurgeUndoably, opSeal, opStatus, opRearrange, opTurn, opDiscarded:
		return true
	}
	return false
}

// handle takes a call from the session's reader. One that may wait goes on in the background.
func (s *session) handle(c *call) {
	reply := func(a answer, err error) {
		if c.ID != 0 {
			a.ID = c.ID
			a.failure = failureOf(err)
			sendJSON(s.pipe, kindAnswer, a)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Op == opAttach {
		s.attach(c)
		return
	}
	a := s.attachment(c.Queue, c.OfferID)
	switch {
	case a == nil:
		reply(answer{}, errMoved)
	case c.Op.mayWait():
		s.calls.Go(func() {
			select {
			case <-a.opened:
			case <-s.pipe.Done():
				return
			}
			result, err := s.serveMended(a, c)
			if a.withdrawn.Load() {
				err = errMoved
			}
			reply(result, err)
		})
	default:
		reply(a.serve(c))
	}
}

// serve takes the calls whose order matters. It needs the session's lock.
func (a *attachment) serve(c *call) (result answer, err error) {
	if unseal := a.seals[c.Seal]; unseal != nil && c.Op == opUnseal {
		delete(a.seals, c.Seal)
		unseal()
	}
	if c.Op == opHurry || c.Op == opCancel { // a consumer that leaves may be followed by a stop of its node
		a.backend.Hurry()
	}
	if c.Op == opGiveWay {
		a.backend.GiveWay(c.Share)
	}
	if c.Op == opEvicted {
		a.evicting = false
	}
	for _, sub := range c.Consumers {
		p := a.consumers[sub.ID]
		switch {
		case c.Op == opConsume && p == nil:
			err = a.subscribe(sub)
			if added := a.consumers[sub.ID]; added != nil {
				added.SetPrefetch(sub.Prefetch)
			}
		case p == nil:
		case c.Op == opPrefetch:
			p.SetPrefetch(sub.Prefetch)
		case c.Op == opActive && p.Active():
			result.Count = 1
		case c.Op == opCancel:
			// What the client never saw goes back first, so that the next consumer gets it in order.
			outstanding := make(map[uint64]bool, len(sub.Outstanding))
			for _, id := range sub.Outstanding {
				outstanding[id] = true
			}
			p.SetPrefetch(0)
			a.requeue(a.settleAll(queue.Unseen, func(id uint64, owner *proxy) bool { return owner == p && !outstanding[id] }))
			p.end()
		}
	}
	if a.withdrawn.Load() {
		err = errMoved
	}
	return result, err
}

// requeue applies settlements that return deliveries.
func (o *Offer) requeue(settlements []queue.Settlement) {
	if len(settlements) > 0 && !o.withdrawn.Load() {
		o.backend.Apply(raftlog.Request{}, &queue.Batch{Settlements: settlements}, func([]int, error) {}) // requeueing cannot fail
	}
}

// ownTaken gives the node what a search took.
func (s *session) ownTaken(a *attachment, found []queue.Found) {
	var ids []uint64
	for i := range found {
		ids = append(ids, found[i].ID)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ended {
		a.requeue([]queue.Settlement{{Outcome: queue.Unseen, IDs: ids}})
		return
	}
	for _, id := range ids {
		a.own(id, nil)
	}
	a.tellTenure()
}

// serveSlow takes the calls that may wait. They may outlast the session, whose
// attachments are then no longer its own.
func (s *session) serveSlow(a *attachment, c *call) (result answer, err error) {
	if c.Op != opSearch && c.Op != opSeal { // looking does not put off a queue's expiry
		a.host.Use(0)
	}
	switch c.Op {
	case opSearch:
		result.Page, err = a.backend.Search(*c.Search)
		for i := range result.Page.Messages {
			queue.Envelope(&result.Page.Messages[i].Content).MarkKeys() // the caller may run release 0.1
		}
		if c.Search.Take && len(result.Page.Messages) > 0 {
			s.ownTaken(a, result.Page.Messages)
		}
	case opGet:
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.ended {
			return result, errMoved
		}
		_, err = a.backend.Get(false, func(d *queue.Delivery, remaining int64) {
			// The delivery is valid only during this call, so it is copied, by way of its encoding.
			r := varint.NewReader(appendDelivery(nil, d))
			result.Delivery = new(queue.Delivery)
			readDelivery(&r, result.Delivery)
			result.Count = remaining
			a.own(d.ID, nil)
		})
	case opPurge:
		result.Count, err = a.backend.Purge(s.pipe.Done())
	case opPurgeUndoably:
		if c.Note.Keeps() {
			result.Purge, err = a.backend.PurgeNoted(c.Note, s.pipe.Done())
		} else {
			result.Note, err = a.backend.LeavingUndoably(c.KeepFor)
		}
	case opDiscarded:
		if host, ok := a.host.(interface{ CountDiscarded(int64) }); ok {
			host.CountDiscarded(c.Count)
			a.noteChange()
		}
	case opRearrange:
		err = a.backend.Rearrange(c.Rearrangement, s.pipe.Done())
	case opTurn:
		result.Turn, err = a.backend.Turn(c.Generation, s.pipe.Done())
	case opSeal:
		if (c.IfUnused || c.IfEmpty) && !s.awaitLease() {
			return result, queue.ErrUnavailable
		}
		var unseal func()
		unseal, err = a.backend.Seal(c.IfUnused, c.IfEmpty)
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.ended {
				unseal()
				return result, errMoved
			}
			a.seals[c.Seal] = unseal
		}
	}
	if c.Op == opStatus || c.Op == opSeal || c.Op == opTurn {
		result.Report = new(a.report())
		a.answered.Store(true)
		a.noteChange()
	}
	return result, err
}

// serveMended is serveSlow, repeated if it meets a damaged message that is then
// replaced with another replica's copy. The wait is here because the Backend's
// Get runs under the session's lock.
func (s *session) serveMended(a *attachment, c *call) (answer, error) {
	deadline := time.Now().Add(ledger.MendPatience)
	for {
		result, err := s.serveSlow(a, c)
		mending, damaged := errors.AsType[*ledger.MendingError](err)
		if !damaged || c.Op != opGet {
			return result, err
		}
		if !mending.Await(deadline) {
			return answer{}, queue.ErrUnavailable
		}
	}
}
