package classic

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// fullRetry is how often a publisher tries again while the disk is full.
const fullRetry = 100 * time.Millisecond

// manyQueues is the width from which a write holds the log for milliseconds.
const manyQueues = 1000

var errAborted = errors.New("a queue that they go to is full, or may be about to be deleted")

// batchWrite is the state of one Apply.
type batchWrite struct {
	typ   *Type
	batch *queue.Batch
	clock dispatch.Clock
	size  ledger.Sizer

	// targets holds each admitted message's share in turn; ends says where.
	targets []ledger.Target
	ends    []int
	// admissions has one for each queue that the write meets.
	admissions []admission
	refused    []int
	// aborted says that a refusal calls the write off.
	aborted bool
	// removed says of each settlement whether the write itself ended its
	// messages, as it must for a transaction to survive a crash whole.
	removed []bool
	// overflowed were refused by queues that dead-letter what they refuse.
	overflowed []overflow
	// unsent has those of them that are letters, could not go on, and so stay where they came from.
	unsent map[forward.Refusal]bool
}

type overflow struct {
	queue   *classicQueue
	message int
}

var batchWrites = sync.Pool{New: func() any { return new(batchWrite) }}

// Apply implements queue.Type.
func (t *Type) Apply(batch *queue.Batch, done func(refused []int, err error)) {
	a := batchWrites.Get().(*batchWrite)
	a.typ = t
	a.batch = batch
	a.refused = nil
	position, err := a.run()
	refused := a.refused
	unsent := t.unsentError(a.unsent)
	a.recycle()
	if err != nil || position == 0 {
		done(refused, cmp.Or(err, unsent))
		return
	}
	t.ledger.Store().AfterSync(position, func(err error) { done(refused, cmp.Or(err, unsent)) })
}

func (t *Type) unsentError(unsent map[forward.Refusal]bool) error {
	if len(unsent) == 0 {
		return nil
	}
	return &forward.UnsentError{Type: t, Unsent: unsent}
}

// recycle lets go of the buffers of a rare, huge write.
func (a *batchWrite) recycle() {
	const keep = 2 * forward.MaxReferences
	a.batch = nil
	a.unsent = nil
	a.size = ledger.Sizer{} // it points into the batch
	if max(cap(a.targets), cap(a.ends), cap(a.admissions), cap(a.overflowed)) <= keep {
		batchWrites.Put(a)
	}
}

// run writes the batch in as few parts as keep segments near their size,
// and give other writers their turn.
func (a *batchWrite) run() (position msgstore.Address, err error) {
	batch := a.batch
	if len(batch.Messages) > 0 && batch.Mode != queue.Transfer {
		a.typ.pool.Throttle(batch)
	}
	for from, stalled := 0, false; ; {
		to, end, err := a.write(from)
		if disk.IsFull(err) && batch.Mode != queue.Transfer && !batch.Impatient {
			if !stalled && batch.Stalled != nil {
				batch.Stalled(true)
				defer batch.Stalled(false)
			}
			stalled = true
			select {
			case <-time.After(fullRetry):
				continue
			case <-batch.Cancel:
				return 0, queue.ErrCancelled
			}
		}
		if err != nil {
			return 0, err
		}
		position = max(position, end)
		if to == len(batch.Messages) {
			break
		}
		from = to
	}
	// Only publishers and transactions wait for a sync. The rest is safe to redo.
	if batch.Mode == queue.Transfer || len(batch.Messages) == 0 && batch.Mode != queue.Transaction {
		position = 0
	}
	return position, nil
}

// write stores the messages from from up to to, and with the first of them the
// settlements.
func (a *batchWrite) write(from int) (to int, position msgstore.Address, err error) {
	batch := a.batch
	refusedBefore := len(a.refused)
	tx := a.typ.ledger.Begin()
	to = a.admit(from)
	// What a transfer takes from its queue must stay there until the dead letters of the refused
	// are written. A crash in between then repeats messages, and loses none.
	settlesLater := batch.Mode == queue.Transfer && len(a.overflowed) > 0
	settles := from == 0 && !a.aborted && !settlesLater
	if settles {
		a.addSettlements(tx)
	}
	if !a.aborted {
		a.addMessages(tx, from)
	}
	a.endAdmission()
	if position, err = tx.Commit(); err != nil {
		a.refused = a.refused[:refusedBefore]
		return from, 0, err
	}
	if len(a.admissions) > manyQueues {
		runtime.Gosched() // with all cores busy, whoever waited for the log would wait for a time slice too
	}
	if a.aborted && batch.Mode == queue.Transfer {
		return from, 0, errAborted
	}
	if a.aborted {
		return to, 0, nil
	}
	a.handOut()
	if settles {
		a.finishSettlements()
	}
	a.deadLetterOverflow()
	if settlesLater && len(a.unsent) == 0 {
		return to, position, a.typ.settleTransfer(batch.Settlements)
	}
	return to, position, nil
}

func (a *batchWrite) addSettlements(tx *ledger.Tx) {
	a.removed = a.removed[:0]
	for i := range a.batch.Settlements {
		s := &a.batch.Settlements[i]
		q, ok := s.Queue.(*classicQueue)
		removes := ok && q.Removes(s.Outcome)
		a.removed = append(a.removed, removes)
		if removes {
			tx.Settle(q.Store(), s.IDs)
		}
	}
}

// addMessages leaves it to Commit to report a lack of room.
func (a *batchWrite) addMessages(tx *ledger.Tx, from int) {
	// Settlements outside a transaction need no room: on a full disk they go unlogged.
	needsRoom := a.size.Messages > 0 || a.batch.Mode == queue.Transaction
	if !needsRoom || tx.ReserveFor(&a.size) != nil {
		return
	}
	start := 0
	for i, end := range a.ends {
		m := &a.batch.Messages[from+i]
		tx.Publish(queue.Envelope(&m.Content), m.Persistent, a.targets[start:end])
		start = end
	}
}

// handOut lets consumers have what was written, without waiting for the sync.
func (a *batchWrite) handOut() {
	for i := range a.admissions {
		state := &a.admissions[i]
		if state.deleted {
			a.typ.pool.CountDeleted(int64(state.admitted))
		}
		state.queue.Added(state.admitted, a.clock.Now)
	}
}

// settleTransfer writes the settlements of a transfer alone. That waits for no sync.
func (t *Type) settleTransfer(settlements []queue.Settlement) (err error) {
	t.Apply(&queue.Batch{Mode: queue.Transfer, Settlements: settlements}, func(_ []int, failure error) { err = failure })
	return err
}

// finishSettlements pumps once for neighbours of one queue, so that what
// several consumers requeue goes out again in order.
func (a *batchWrite) finishSettlements() {
	var locked *classicQueue
	for i := range a.batch.Settlements {
		s := &a.batch.Settlements[i]
		q, ok := s.Queue.(*classicQueue)
		if !ok || a.batch.Mode == queue.Transfer {
			continue
		}
		if q != locked {
			if locked != nil {
				locked.UnlockAndPump(0)
			}
			locked = q
			q.Store().Lock()
		}
		q.Finish(s, a.removed[i])
	}
	if locked != nil {
		locked.UnlockAndPump(0)
	}
}

func (a *batchWrite) deadLetterOverflow() {
	// Only forwarding asks who refuses. Its messages were confirmed long ago, and no publisher would send them again.
	nacked := a.batch.Refusing == nil
	for rest := a.overflowed; len(rest) > 0; {
		q := rest[0].queue
		run := rest
		var letters []queue.Letter
		for ; len(rest) > 0 && rest[0].queue == q; rest = rest[1:] {
			letters = append(letters, queue.Letter{Content: a.batch.Messages[rest[0].message].Content, Reason: queue.Overflow})
		}
		if nacked {
			q.DeadLetterNacked(letters)
			continue
		}
		for _, i := range q.DeadLetterRefused(letters, false) {
			if a.unsent == nil {
				a.unsent = map[forward.Refusal]bool{}
			}
			a.unsent[forward.Refusal{Message: run[i].message, By: q}] = true
		}
	}
}
