package quorum

import (
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// answerRepeat deals with a batch that has been applied already, and reports
// whether this is one. Its sender did not hear the outcome, which the replica
// remembers, so its messages are neither admitted nor written again.
func (l *leader) answerRepeat(request raftlog.Request, batch *queue.Batch, done func([]int, error)) bool {
	if request.Seq == 0 {
		return false
	}
	l.store.Lock()
	refused, applied := l.store.Sessions().Outcome(request)
	l.store.Unlock()
	if !applied {
		return false
	}
	l.admitting.Lock()
	defer l.admitting.Unlock()
	_, done = l.refuseStale(batch.Messages, nil, done)
	if err := checkSize(logSize(batch.Messages)); err != nil {
		_, done = refuseAll(len(batch.Messages), done, err)
	}
	done = l.recallNoRoom(request, len(batch.Messages), refused, done)
	if len(batch.Settlements) == 0 {
		done(refused, nil)
		return true
	}
	// The deliveries that the first attempt removed could not be claimed, so these
	// are still in the queue: their transaction was aborted, or they were waiting
	// to be dead-lettered when the leader changed.
	c := queuemachine.Command{Request: request}
	l.settle(batch, refused, &c)
	l.propose(request, proposal{done: done}, c.Data()) // whose receipt has the first attempt's refusals
	return true
}
