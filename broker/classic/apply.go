package classic

import (
	"cmp"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/idtable"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// fullDiskBackoff is how long a publisher waits between tries while the disk is full.
// Other programs may free the space, so there is nothing here to be notified by.
const fullDiskBackoff = 100 * time.Millisecond

// manyQueues is the width from which a write holds the log for milliseconds.
const manyQueues = 1000

var errAborted = errors.New("a queue that they go to is full, or may be about to be deleted")

// batchWrite is the state of one Apply.
type batchWrite struct {
	typ   *Type
	batch *queue.Batch
	clock dispatch.Clock
	// alone says that the write holds the log from its admission on. Otherwise it is pipelined.
	alone bool
	// stillAdmitted is isStillAdmitted, bound once so that a write allocates nothing.
	stillAdmitted func() bool
	// targets holds those of the message that is being admitted.
	targets []ledger.Target
	// admissions has one for each queue that the write meets, at the place that places gives its id.
	places     idtable.Table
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

var batchWrites = sync.Pool{New: func() any {
	w := new(batchWrite)
	w.stillAdmitted = w.isStillAdmitted
	return w
}}

// Apply implements queue.Type.
func (t *Type) Apply(batch *queue.Batch, done func(refused []int, err error)) {
	w := batchWrites.Get().(*batchWrite)
	w.typ = t
	w.batch = batch
	w.refused = nil
	position, err := w.run()
	refused := w.refused
	unsent := t.unsentError(w.unsent)
	w.recycle()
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
func (w *batchWrite) recycle() {
	const keep = 2 * forward.MaxReferences
	w.batch = nil
	w.unsent = nil
	if max(cap(w.targets), cap(w.admissions), cap(w.overflowed)) <= keep {
		batchWrites.Put(w)
	}
}

// run writes the batch in as few parts as keep segments near their size,
// and let other writers in between.
func (w *batchWrite) run() (position msgstore.Address, err error) {
	batch := w.batch
	if len(batch.Messages) > 0 && batch.Mode != queue.Transfer {
		w.typ.pool.Throttle(batch)
	}
	from := 0
	stalled := false
	for {
		to, end, err := w.write(from)
		if disk.IsFull(err) && batch.Mode != queue.Transfer && !batch.Impatient {
			if !stalled && batch.Stalled != nil {
				batch.Stalled(true)
				defer batch.Stalled(false)
			}
			stalled = true
			select {
			case <-time.After(fullDiskBackoff):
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
	onlySettles := len(batch.Messages) == 0 && batch.Mode != queue.Transaction
	if onlySettles || batch.Mode == queue.Transfer {
		position = 0
	}
	return position, nil
}

// write stores the messages from from up to to, and with the first of them the
// settlements.
func (w *batchWrite) write(from int) (to int, position msgstore.Address, err error) {
	batch := w.batch
	refusedBefore := len(w.refused)
	to, position, err = w.writePipelined(from)
	if errors.Is(err, errLimited) || errors.Is(err, ledger.ErrStale) {
		to, position, err = w.writeAlone(from)
	}
	if err != nil {
		w.refused = w.refused[:refusedBefore]
		return from, 0, err
	}
	if len(w.admissions) > manyQueues {
		runtime.Gosched() // with all cores busy, whoever waited for the log would wait for a time slice too
	}
	if w.aborted && batch.Mode == queue.Transfer {
		return from, 0, errAborted
	}
	if w.aborted {
		return to, 0, nil
	}
	w.handOut()
	if w.settles(from) {
		w.finishSettlements()
	}
	w.deadLetterOverflow()
	if w.settlesLater() && len(w.unsent) == 0 {
		return to, position, w.typ.settleTransfer(batch.Settlements)
	}
	return to, position, nil
}

// writePipelined is for queues that take every message. It holds the log for no
// longer than it must, and so leaves it to other writers meanwhile.
func (w *batchWrite) writePipelined(from int) (to int, position msgstore.Address, err error) {
	if w.mustLogSettlements() {
		return from, 0, errLimited
	}
	draft := w.typ.ledger.Draft()
	to, err = w.fill(draft, from, false)
	if err != nil {
		draft.Discard()
		return from, 0, err
	}
	position, err = draft.Commit(w.stillAdmitted)
	return to, position, err
}

// writeAlone keeps other writers out, so that what a queue admits is what it has room for.
func (w *batchWrite) writeAlone(from int) (to int, position msgstore.Address, err error) {
	tx := w.typ.ledger.Begin()
	to, _ = w.fill(&tx.Draft, from, true) // only a pipelined one fails
	if w.aborted {
		tx.Clear()
	} else if w.mustLogSettlements() && !tx.HasMessages() {
		_ = tx.ReserveVital(0) // Commit reports a lack of room
	}
	position, err = tx.Commit()
	return to, position, err
}

// mustLogSettlements is false outside a transaction, where they go unlogged on a full disk.
func (w *batchWrite) mustLogSettlements() bool {
	return w.batch.Mode == queue.Transaction && len(w.batch.Settlements) > 0
}

// fill drafts one write.
func (w *batchWrite) fill(draft *ledger.Draft, from int, alone bool) (to int, err error) {
	w.alone = alone
	w.places.Reset()
	w.admissions = w.admissions[:0]
	w.overflowed = w.overflowed[:0]
	w.clock = dispatch.Clock{}
	w.aborted = false
	to, err = w.draftMessages(draft, from)
	if err == nil && w.settles(from) {
		w.draftSettlements(draft)
	}
	return to, err
}

// settles reports whether the write that starts at from has the batch's settlements.
func (w *batchWrite) settles(from int) bool { return from == 0 && !w.aborted && !w.settlesLater() }

// What a transfer takes from its queue must stay there until the dead letters of
// the refused are written. A crash in between then repeats messages, and loses none.
func (w *batchWrite) settlesLater() bool {
	return w.batch.Mode == queue.Transfer && len(w.overflowed) > 0
}

func (w *batchWrite) draftSettlements(draft *ledger.Draft) {
	w.removed = w.removed[:0]
	for i := range w.batch.Settlements {
		s := &w.batch.Settlements[i]
		q, ok := s.Queue.(*classicQueue)
		removes := ok && q.Removes(s.Outcome)
		w.removed = append(w.removed, removes)
		if removes {
			draft.SettleNoting(q.Store(), s.IDs, q.NoteFor(s))
		}
	}
}

// handOut lets consumers have what was written, without waiting for the sync.
func (w *batchWrite) handOut() {
	for i := range w.admissions {
		state := &w.admissions[i]
		if state.deleted {
			w.typ.pool.CountDeleted(int64(state.admitted))
		}
		state.queue.Added(state.admitted, w.clock.Now)
	}
}

// settleTransfer writes the settlements of a transfer alone. That waits for no sync.
func (t *Type) settleTransfer(settlements []queue.Settlement) (err error) {
	t.Apply(&queue.Batch{Mode: queue.Transfer, Settlements: settlements}, func(_ []int, failure error) { err = failure })
	return err
}

// finishSettlements dispatches once for neighbours of one queue, so that what
// several consumers requeue goes out again in order.
func (w *batchWrite) finishSettlements() {
	var locked *classicQueue
	for i := range w.batch.Settlements {
		s := &w.batch.Settlements[i]
		q, ok := s.Queue.(*classicQueue)
		if !ok || w.batch.Mode == queue.Transfer {
			continue
		}
		if q != locked {
			if locked != nil {
				locked.UnlockAndDispatch(0)
			}
			locked = q
			q.Store().Lock()
		}
		q.Finish(s, w.removed[i])
	}
	if locked != nil {
		locked.UnlockAndDispatch(0)
	}
}

// deadLetterOverflow has each queue dead-letter what it refused. If that fails, a publish
// is dropped, since its publisher gets a nack. A letter is noted as unsent instead.
func (w *batchWrite) deadLetterOverflow() {
	rest := w.overflowed
	for len(rest) > 0 {
		q := rest[0].queue
		run := rest
		var letters []queue.Letter
		for len(rest) > 0 && rest[0].queue == q {
			letters = append(letters, queue.Letter{Content: w.batch.Messages[rest[0].message].Content, Reason: queue.Overflow})
			rest = rest[1:]
		}
		if !queue.CarriesLetters(w.batch) {
			q.DeadLetterNacked(letters)
			continue
		}
		for _, i := range q.DeadLetterRefused(letters, false) {
			if w.unsent == nil {
				w.unsent = map[forward.Refusal]bool{}
			}
			w.unsent[forward.Refusal{Message: run[i].message, By: q}] = true
		}
	}
}
