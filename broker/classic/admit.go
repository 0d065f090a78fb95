package classic

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// admission is what one write knows of a queue, so that it locks it once.
type admission struct {
	dispatch.Admission
	queue    *classicQueue
	admitted int
	// deleted says that the queue has gone since the messages were routed.
	deleted bool
}

// errLimited reports a queue that may refuse messages, which a pipelined write cannot decide.
var errLimited = errors.New("a queue must be looked at with the log held")

// draftMessages decides which queues take each message from from on, until they
// fill a write, by bytes or by references. It returns where it stopped.
func (w *batchWrite) draftMessages(draft *ledger.Draft, from int) (to int, err error) {
	batch := w.batch
	full := int(w.typ.ledger.Store().SegmentSize() / 8)
	maySplit := batch.Mode == queue.Independent && !batch.Impatient
	references := 0
	for to = from; to < len(batch.Messages); to++ {
		m := &batch.Messages[to]
		references += len(m.Queues)
		if maySplit && to > from && (draft.Size() >= full || references > forward.MaxReferences) {
			break
		}
		if err := w.admit(m, to); err != nil {
			return from, err
		}
		if len(w.targets) == 0 {
			continue
		}
		draft.Publish(queue.Envelope(&m.Content), m.Persistent, w.targets)
		if batch.Shares != nil && batch.Shares[to].Payload != nil {
			draft.Share(batch.Shares[to].Payload)
		}
	}
	return to, nil
}

// admit leaves in targets the queues that take m, which has that place in the batch.
func (w *batchWrite) admit(m *queue.Message, place int) error {
	w.targets = w.targets[:0]
	if n := len(m.Queues); n > cap(w.admissions) { // growing by steps would leave five times as much garbage
		w.admissions = slices.Grow(w.admissions, n)
		w.targets = slices.Grow(w.targets, n)
	}
	refused := false
	for _, target := range m.Queues {
		q, ok := target.(*classicQueue)
		if !ok {
			continue
		}
		at, isNew := w.places.Place(q.Store().ID())
		if isNew && !w.beginAdmission(q) {
			return errLimited
		}
		state := &w.admissions[at]
		if !state.Admit(m) {
			refused = true
			w.noteRefusal(state, place)
			continue
		}
		state.admitted++
		if !state.deleted {
			w.targets = append(w.targets, ledger.Target{
				Queue:    q.Store(),
				Priority: min(m.Priority, state.Settings.MaxPriority),
				Expires:  w.clock.Expiry(w.typ.ledger, m, state.Settings),
				Rewound:  m.Rewound,
			})
		}
	}
	if refused {
		w.refused = append(w.refused, place)
	}
	return nil
}

// beginAdmission reports false if the write is pipelined, and the queue may refuse a message.
func (w *batchWrite) beginAdmission(q *classicQueue) bool {
	state := admission{Admission: q.Admission(nil), queue: q}
	if w.alone {
		state.deleted = q.Store().Dropped()
	}
	w.admissions = append(w.admissions, state)
	return w.alone || state.TakesAll()
}

// isStillAdmitted is the condition of a pipelined write. A queue is sealed with the
// log held, so it either has this write's messages by then, or fails this.
func (w *batchWrite) isStillAdmitted() bool {
	for i := range w.admissions {
		if !w.admissions[i].queue.TakesAll() {
			return false
		}
	}
	return true
}

func (w *batchWrite) noteRefusal(by *admission, message int) {
	batch := w.batch
	awaited := batch.Awaits != nil && batch.Awaits(by.queue)
	if batch.Refusing != nil {
		batch.Refusing(message, by.queue)
	}
	switch by.Refusal(batch.Mode, awaited) {
	case dispatch.Abort:
		w.aborted = true
	case dispatch.DeadLetter:
		w.overflowed = append(w.overflowed, overflow{queue: by.queue, message: message})
	}
}
