package quorum

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

// Apply implements remote.Backend: one batch becomes one entry of the log. Its
// command has the settlements and the refusals, and its bodies are the messages
// that were admitted. done is called by applied, once a majority has the entry.
func (l *leader) Apply(request raftlog.Request, batch *queue.Batch, done func([]int, error)) {
	if l.answerRepeat(request, batch, done) {
		return
	}
	if len(batch.Messages) > 0 {
		l.owner.typ.config.Classic.Pool().Throttle(batch)
	}
	l.admitting.Lock()
	defer l.admitting.Unlock()
	c := queuemachine.Command{Request: request}
	p := proposal{at: l.owner.typ.config.Ledger.Now(), done: done}
	size := logSize(batch.Messages)
	if err := l.claimSpace(request, size); err != nil {
		c.Refused, p.done = refuseAll(len(batch.Messages), done, err)
	} else if size.Messages > 0 {
		defer l.group.Proposed(size.Bytes)
		refused := l.admit(batch)
		c.Refused, p.done = l.refuseStale(batch.Messages, refused, done)
	}
	l.settle(batch, c.Refused, &c)

	storesNothing := isAborted(batch, c.Refused) || len(c.Refused) >= len(batch.Messages)
	if storesNothing {
		p.canWait = l.canWait(batch, p.at)
		l.propose(request, p, c.Data())
		return
	}
	l.publishedAt = p.at
	data, bundles := l.buildEntry(&c, batch, size.Bytes, &p.admitted)
	if invariant.Enabled && int(p.admitted.Count)+len(c.Refused) != len(batch.Messages) {
		invariant.Failf("of %d messages, %d are in the entry and %d are refused", len(batch.Messages), p.admitted.Count, len(c.Refused))
	}
	l.propose(request, p, data, bundles...)
}

// busyPublishers is the pause between two messages, in milliseconds, up to which a third is expected.
const busyPublishers = 10

// canWait reports whether a batch may share the round of the next one with messages.
// It must only acknowledge deliveries, whose consumers have their credit back already
// and are told nothing. It needs admitting.
func (l *leader) canWait(batch *queue.Batch, now int64) bool {
	isOther := func(s queue.Settlement) bool { return s.Outcome != queue.Ack || s.Consumer == nil }
	onlyAcknowledges := len(batch.Messages) == 0 && batch.Mode == queue.Independent && !slices.ContainsFunc(batch.Settlements, isOther)
	return onlyAcknowledges && now-l.publishedAt <= busyPublishers
}

// Hurry implements remote.Backend.
func (l *leader) Hurry() { l.group.Hurry() }

// admit returns the messages that the queue's limits or a seal refuse. It needs admitting.
func (l *leader) admit(batch *queue.Batch) (refused []int) {
	l.mu.Lock()
	admission := l.Admission(l.pending)
	l.mu.Unlock()
	refused = admission.AdmitAll(batch.Messages)
	if len(refused) > 0 && admission.Refusal(batch.Mode, batch.Awaits != nil) == dispatch.DeadLetter {
		l.DeadLetter(batch.Messages, refused)
	}
	return refused
}

// pending sums the messages that are proposed and not yet applied. It needs mu
// and the queue's lock.
func (l *leader) pending() (sum qindex.Tally) {
	for request, p := range l.waiting {
		if _, applied := l.store.Sessions().Outcome(request); !applied {
			sum.Count += p.admitted.Count
			sum.Bytes += p.admitted.Bytes
		}
	}
	return sum
}

// isAborted reports whether a batch is a transaction that fails as a whole.
func isAborted(batch *queue.Batch, refused []int) bool {
	return batch.Mode == queue.Transaction && len(refused) > 0
}

// settle ends the batch's deliveries, and adds that to c.
func (l *leader) settle(batch *queue.Batch, refused []int, c *queuemachine.Command) {
	if isAborted(batch, refused) {
		queue.RequeueAll(batch.Settlements)
	}
	l.Settle(batch.Settlements, c)
}

// buildEntry returns the entry of c and the messages that it does not refuse, and counts
// those in added. It only names them if they are in bundles. It needs admitting.
func (l *leader) buildEntry(c *queuemachine.Command, batch *queue.Batch, size int, added *qindex.Tally) ([]byte, bundle.Table) {
	if len(batch.Shares) == 0 { // they came from a node of release 0.1
		entry := c.Builder(size)
		*added = l.eachAdmitted(batch.Messages, c.Refused, func(i int, place qindex.Entry) {
			entry.Add(queue.Envelope(&batch.Messages[i].Content), place)
		})
		return entry.Data(), nil
	}
	var entry raftlog.BundledBuilder
	entry.Grow(len(batch.Messages))
	*added = l.eachAdmitted(batch.Messages, c.Refused, func(i int, place qindex.Entry) {
		entry.Add(batch.Shares[i].Ref, place)
	})
	l.encoded = c.Append(l.encoded[:0])
	return entry.Data(l.encoded), entry.Bundles
}

// eachAdmitted visits the messages that are not refused, and counts them. It needs admitting.
func (l *leader) eachAdmitted(messages []queue.Message, refused []int, visit func(i int, place qindex.Entry)) (added qindex.Tally) {
	var clock dispatch.Clock
	settings := l.Settings()
	for i := range messages {
		if len(refused) > 0 && refused[0] == i {
			refused = refused[1:]
			continue
		}
		m := &messages[i]
		visit(i, qindex.Entry{Expires: clock.Expiry(l.owner.typ.config.Ledger, m, settings), Gated: l.holdsBack(m.Stamp), Rewound: m.Rewound})
		added.Count++
		added.Bytes += int64(len(m.Body))
	}
	return added
}

// propose has p answered once the entry with data is applied.
func (l *leader) propose(request raftlog.Request, p proposal, data []byte, bundles ...*bundle.Bundle) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if request.Seq != 0 {
		request.Floor = 0 // a repeat may have another, and must find the same key
		l.waiting[request] = p
	}
	if p.canWait {
		l.group.ProposeLater(l.term, data)
	} else {
		l.group.ProposeBundled(l.term, data, bundles)
	}
}

// applied hands out what has arrived, and answers those who wait for these requests.
func (l *leader) applied(receipts []ledger.Receipt) {
	var published, earliest int64
	answers := make([]func([]int, error), len(receipts))
	l.mu.Lock()
	for i, r := range receipts {
		r.Floor = 0
		if p, found := l.waiting[r.Request]; found {
			delete(l.waiting, r.Request)
			answers[i] = p.done
			published += p.admitted.Count
			if p.admitted.Count > 0 && earliest == 0 {
				earliest = p.at
			}
		}
	}
	l.mu.Unlock()
	l.Added(int(published), earliest) // first, so that counts are right when the client asks
	for i, done := range answers {
		if done != nil {
			done(receipts[i].Refused, nil)
		}
	}
	if earliest != 0 {
		l.commitLatency.Store(l.owner.typ.config.Ledger.Now() - earliest)
	}
}
