package classic

import (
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

// admit decides which queues take each message from from on, until they fill
// a write, by bytes or by references. It returns where it stopped.
func (a *batchWrite) admit(from int) (to int) {
	a.targets = a.targets[:0]
	a.ends = a.ends[:0]
	a.admissions = a.admissions[:0]
	a.overflowed = a.overflowed[:0]
	a.clock = dispatch.Clock{}
	a.size = ledger.Sizer{}
	a.aborted = false
	messages := a.batch.Messages
	full := int(a.typ.ledger.Store().SegmentSize() / 8)
	maySplit := a.batch.Mode == queue.Independent && !a.batch.Impatient
	references := 0
	for to = from; to < len(messages); to++ {
		m := &messages[to]
		references += len(m.Queues)
		if maySplit && to > from && (a.size.Bytes >= full || references > forward.MaxReferences) {
			break
		}
		if n := len(m.Queues); n > cap(a.admissions) { // growing by steps would leave five times as much garbage
			a.admissions = slices.Grow(a.admissions, n)
			a.targets = slices.Grow(a.targets, n)
		}
		first := len(a.targets)
		refused := false
		for _, target := range m.Queues {
			q, ok := target.(*classicQueue)
			if !ok {
				continue
			}
			if q.admission == 0 {
				a.meet(q)
			}
			state := &a.admissions[q.admission-1]
			if !state.Admit(m) {
				refused = true
				a.noteRefusal(state, to)
				continue
			}
			state.admitted++
			a.targets = append(a.targets, ledger.Target{
				Queue:    q.Store(),
				Priority: min(m.Priority, state.Settings.MaxPriority),
				Expires:  a.clock.Expiry(a.typ.ledger, m, state.Settings),
			})
		}
		if refused {
			a.refused = append(a.refused, to)
		}
		if n := len(a.targets) - first; n > 0 {
			a.size.Add(queue.Envelope(&m.Content), n)
		}
		a.ends = append(a.ends, len(a.targets))
	}
	return to
}

func (a *batchWrite) meet(q *classicQueue) {
	a.admissions = append(a.admissions, admission{Admission: q.Admission(nil), queue: q, deleted: q.Store().Dropped()})
	q.admission = int32(len(a.admissions))
}

func (a *batchWrite) noteRefusal(by *admission, message int) {
	batch := a.batch
	awaited := batch.Awaits != nil && batch.Awaits(by.queue)
	if batch.Refusing != nil {
		batch.Refusing(message, by.queue)
	}
	switch by.Refusal(batch.Mode, awaited) {
	case dispatch.Abort:
		a.aborted = true
	case dispatch.DeadLetter:
		a.overflowed = append(a.overflowed, overflow{queue: by.queue, message: message})
	}
}

func (a *batchWrite) endAdmission() {
	for i := range a.admissions {
		a.admissions[i].queue.admission = 0
	}
}
