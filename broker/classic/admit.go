package classic

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/forward"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// admission is what one write knows of a queue, so that it locks it once.
type admission struct {
	queue           *classicQueue
	settings        *queue.Settings
	admitted        int
	sealed, deleted bool
	// For a queue that refuses when full: what it holds, and how many messages
	// would go straight to consumers.
	limited      bool
	count, bytes int64
	credit       int
}

// admit decides which queues take each message from from on, until they fill
// a write, by bytes or by references. It returns where it stopped and the log space needed.
func (a *batchWrite) admit(from int) (to, size int) {
	a.targets = a.targets[:0]
	a.ends = a.ends[:0]
	a.admissions = a.admissions[:0]
	a.overflowed = a.overflowed[:0]
	a.now = 0
	a.aborted = false
	messages := a.batch.Messages
	full := int(a.typ.ledger.Store().SegmentSize() / 8)
	whole := a.batch.Mode != queue.Independent || a.batch.Impatient
	references := 0
	for to = from; to < len(messages); to++ {
		m := &messages[to]
		first := len(a.targets)
		refused := false
		references += len(m.Queues)
		if !whole && to > from && (size >= full || references > forward.MaxReferences) {
			break
		}
		if n := len(m.Queues); n > cap(a.admissions) { // growing by steps would leave five times as much garbage
			a.admissions = slices.Grow(a.admissions, n)
			a.targets = slices.Grow(a.targets, n)
		}
		for _, target := range m.Queues {
			q, ok := target.(*classicQueue)
			if !ok {
				continue
			}
			if q.admission == 0 {
				a.meet(q)
			}
			state := &a.admissions[q.admission-1]
			if state.sealed || state.limited && !state.fits(len(m.Body)) {
				refused = true
				a.noteRefusal(state, to)
				continue
			}
			state.admitted++
			a.targets = append(a.targets, ledger.Target{
				Queue: q.store, Priority: min(m.Priority, state.settings.MaxPriority), Expires: a.expiry(a.typ.ledger, m, state.settings),
			})
		}
		if refused {
			a.refused = append(a.refused, to)
		}
		if n := len(a.targets) - first; n > 0 {
			size += ledger.MessageSize((*ledger.Message)(&m.Content), n)
		}
		a.ends = append(a.ends, len(a.targets))
	}
	return to, size
}

func (a *batchWrite) meet(q *classicQueue) {
	a.admissions = append(a.admissions, q.assess())
	q.admission = int32(len(a.admissions))
}

func (a *batchWrite) noteRefusal(by *admission, message int) {
	// A sealed queue may not be deleted after all, and must not have cost a dead letter then.
	kept := by.sealed || a.batch.Awaits != nil && a.batch.Awaits(by.queue)
	if a.batch.Refusing != nil {
		a.batch.Refusing(message, by.queue)
	}
	if mode := a.batch.Mode; mode == queue.Transaction || mode == queue.Transfer && kept {
		a.aborted = true
	} else if !kept && by.settings.Overflow == queue.RejectPublishDLX && by.settings.DeadLetters {
		a.overflowed = append(a.overflowed, overflow{queue: by.queue, message: message})
	}
}

func (q *classicQueue) assess() admission {
	settings := q.settings.Load()
	state := admission{queue: q, settings: settings, deleted: q.store.Dropped(), sealed: q.emptySeals.Load() > 0 || settings.RefusesMessages}
	if !refusesWhenFull(settings) {
		return state
	}
	q.store.Lock()
	defer q.store.Unlock()
	ready := q.store.Ready()
	state.limited = true
	state.count = ready.Count
	state.bytes = ready.Bytes
	if ready.Count == 0 {
		state.credit = q.sureCredit()
	}
	return state
}

func refusesWhenFull(s *queue.Settings) bool {
	return s.Overflow != queue.DropHead && (s.MaxLength != queue.Unlimited || s.MaxBytes != queue.Unlimited)
}

func (q *classicQueue) sureCredit() (credit int) {
	for _, c := range q.consumers {
		if c.inLine {
			credit += c.credible()
		}
	}
	return credit
}

// credible is the room that c is sure to have, whatever its Window allows.
func (c *consumer) credible() int {
	if !c.NoAck && c.Window.Limit() != 0 {
		return 0
	}
	return c.room()
}

func (s *admission) fits(body int) bool {
	if exceeds(s.count+1, s.settings.MaxLength) || exceeds(s.bytes+int64(body), s.settings.MaxBytes) {
		return false
	}
	if s.credit > 0 {
		s.credit--
	} else {
		s.count++
		s.bytes += int64(body)
	}
	return true
}

func (a *batchWrite) endAdmission() {
	for i := range a.admissions {
		a.admissions[i].queue.admission = 0
	}
}

// clock reads the time at most once for a batch, and only if a message expires.
type clock struct {
	now int64 // in Unix milliseconds, or zero
}

func (c *clock) expiry(l *ledger.Ledger, m *queue.Message, settings *queue.Settings) int64 {
	// As unsigned numbers, Unlimited is the greatest.
	ttl := int64(min(uint64(m.TTL), uint64(settings.MessageTTL)))
	if settings.Delays {
		ttl = m.Delay + 1 // now is rounded down, and it must not come early
	}
	if ttl == queue.Unlimited {
		return 0
	}
	if c.now == 0 {
		c.now = l.Now()
	}
	return c.now + ttl
}
