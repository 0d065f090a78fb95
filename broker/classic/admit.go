package classic

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/invariant"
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

// admit decides which queues take each message from from on, until they fill
// a write, by bytes or by references. It returns where it stopped.
func (w *batchWrite) admit(from int) (to int) {
	w.targets = w.targets[:0]
	w.ends = w.ends[:0]
	w.admissions = w.admissions[:0]
	w.overflowed = w.overflowed[:0]
	w.clock = dispatch.Clock{}
	w.size = ledger.Sizer{}
	w.aborted = false
	messages := w.batch.Messages
	full := int(w.typ.ledger.Store().SegmentSize() / 8)
	maySplit := w.batch.Mode == queue.Independent && !w.batch.Impatient
	references := 0
	for to = from; to < len(messages); to++ {
		m := &messages[to]
		references += len(m.Queues)
		if maySplit && to > from && (w.size.Bytes >= full || references > forward.MaxReferences) {
			break
		}
		if n := len(m.Queues); n > cap(w.admissions) { // growing by steps would leave five times as much garbage
			w.admissions = slices.Grow(w.admissions, n)
			w.targets = slices.Grow(w.targets, n)
		}
		first := len(w.targets)
		refused := false
		for _, target := range m.Queues {
			q, ok := target.(*classicQueue)
			if !ok {
				continue
			}
			if q.admission == 0 {
				w.beginAdmission(q)
			}
			state := &w.admissions[q.admission-1]
			if !state.Admit(m) {
				refused = true
				w.noteRefusal(state, to)
				continue
			}
			state.admitted++
			w.targets = append(w.targets, ledger.Target{
				Queue:    q.Store(),
				Priority: min(m.Priority, state.Settings.MaxPriority),
				Expires:  w.clock.Expiry(w.typ.ledger, m, state.Settings),
			})
		}
		if refused {
			w.refused = append(w.refused, to)
		}
		if n := len(w.targets) - first; n > 0 {
			w.size.Add(queue.Envelope(&m.Content), n)
		}
		w.ends = append(w.ends, len(w.targets))
	}
	return to
}

func (w *batchWrite) beginAdmission(q *classicQueue) {
	w.admissions = append(w.admissions, admission{Admission: q.Admission(nil), queue: q, deleted: q.Store().Dropped()})
	q.admission = int32(len(w.admissions))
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

func (w *batchWrite) endAdmission() {
	for i := range w.admissions {
		q := w.admissions[i].queue
		if invariant.Enabled && int(q.admission) != i+1 {
			invariant.Failf("another write has admitted messages to queue %d during this one", q.Store().ID())
		}
		q.admission = 0
	}
}
