package quorum

import (
	"context"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/qindex"
)

// An entry that rewinds a message which no replica keeps would count it as
// lost. So the leader proposes a rewind only of messages that will still be kept
// when it is applied: it waits for the last entry that took any out of the past, and
// lets no other such entry in between its check and its proposal.

// PurgeNoted implements remote.Backend.
func (l *leader) PurgeNoted(note leaving.Note, cancel <-chan struct{}) (queue.UndoablePurge, error) {
	l.commanding.Lock()
	defer l.commanding.Unlock()
	return l.PurgeWith(note, func(note leaving.Note) (int64, error) { return l.purge(note, cancel) })
}

// forget does not wait. While its last entry is not applied, it leaves the work to a later call.
func (l *leader) forget(overdue ledger.Overdue) {
	// A purge holds this until it is committed, and one goroutine trims all queues.
	if !l.commanding.TryLock() {
		return
	}
	defer l.commanding.Unlock()
	if isPending(l.forgetting) {
		return
	}
	l.forgetting = l.command(queuemachine.Command{Forget: *overdue[0]})
	l.shrinkingPast = l.forgetting
}

func isPending(applied <-chan struct{}) bool {
	select {
	case <-applied:
		return false
	default:
		return applied != nil
	}
}

// rewindTimeout is how long a step of a rewind may take to be committed. Nothing else ends its wait when the node stops.
const rewindTimeout = 10 * time.Second

// rewind returns once the messages are queued. After an error they may be queued all the same.
func (l *leader) rewind(items []ledger.Item) (int, error) {
	ctx, cancel := context.WithTimeout(context.Background(), rewindTimeout)
	defer cancel()
	l.commanding.Lock()
	for isPending(l.shrinkingPast) {
		earlier := l.shrinkingPast
		l.commanding.Unlock()
		if err := l.await(earlier, ctx.Done()); err != nil {
			return 0, err
		}
		l.commanding.Lock()
	}
	count, err := l.proposeRewind(items)
	applied := l.shrinkingPast
	l.commanding.Unlock()
	if count == 0 {
		return 0, err
	}
	return count, l.await(applied, ctx.Done())
}

// proposeRewind needs commanding.
func (l *leader) proposeRewind(items []ledger.Item) (count int, err error) {
	l.admitting.Lock()
	defer l.admitting.Unlock()
	if l.IsSealed() {
		return 0, ledger.ErrStale
	}
	l.store.Lock()
	items = slices.DeleteFunc(items, func(item ledger.Item) bool { return !l.store.IsKept(item.Key()) })
	l.store.Unlock()
	if len(items) == 0 {
		return 0, nil
	}
	added := qindex.Tally{Count: int64(len(items))}
	for i := range items {
		added.Bytes += int64(items[i].BodySize)
	}
	l.shrinkingPast = l.commandAdding(queuemachine.Command{Rewind: ledger.PlanRewind(items)}, added)
	return len(items), nil
}
