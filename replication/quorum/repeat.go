package quorum

import (
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// answerRepeat deals with a batch that has been applied already, and reports
// whether this is one. Its sender did not hear the outcome, which the replica
// remembers, so its messages are neither admitted nor written again.
func (l *leader) answerRepeat(origin ledger.Origin, batch *queue.Batch, done func([]int, error)) bool {
	if origin.Seq == 0 {
		return false
	}
	l.store.Lock()
	refused, applied := l.store.Outcome(origin)
	l.store.Unlock()
	if !applied {
		return false
	}
	l.admitting.Lock()
	defer l.admitting.Unlock()
	_, done = l.refuseStale(batch.Messages, nil, done)
	if err := l.checkSize(len(batch.Messages), payloadSize(batch.Messages)); err != nil {
		_, done = refuseAll(len(batch.Messages), done, err)
	}
	done = l.recallNoRoom(origin, len(batch.Messages), refused, done)
	if len(batch.Settlements) == 0 {
		done(refused, nil)
		return true
	}
	// The deliveries that the first attempt removed could not be claimed, so these
	// are still in the queue: their transaction was aborted, or they were waiting
	// to be dead-lettered when the leader changed.
	if batch.Mode == queue.Transaction && len(refused) > 0 {
		for i := range batch.Settlements {
			batch.Settlements[i].Outcome = queue.Requeue
		}
	}
	c := ledger.Command{Origin: origin}
	l.classic.Settle(batch.Settlements, &c)
	l.propose(origin, proposal{done: done}, c.Data(0)) // whose receipt has the first attempt's refusals
	return true
}
