package quorum

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/qindex"
)

// A replica that does not keep a message which an entry rewinds must take itself for
// damaged. So the leader proposes a rewind only of messages that will still be kept
// when it is applied: it waits for the last entry that took any out of the past, and
// lets no other such entry in between its check and its proposal.

// PurgeUndoably implements remote.Backend.
func (l *leader) PurgeUndoably(keepFor time.Duration, cancel <-chan struct{}) (queue.UndoablePurge, error) {
	l.commanding.Lock()
	defer l.commanding.Unlock()
	note, err := l.LeavingUndoably(keepFor)
	if err != nil {
		return queue.UndoablePurge{}, err
	}
	count, err := l.purge(note, cancel)
	return queue.UndoablePurge{At: note.At, Until: note.Until, Messages: count}, err
}

// forget does not wait. While its last entry is not applied, it leaves the work to a later call.
func (l *leader) forget(overdue ledger.Overdue) {
	l.commanding.Lock()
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

// rewind returns once the messages are queued, or the term of office has ended.
func (l *leader) rewind(items []ledger.Item) (int, error) {
	l.commanding.Lock()
	for isPending(l.shrinkingPast) {
		earlier := l.shrinkingPast
		l.commanding.Unlock()
		if err := l.await(earlier, nil); err != nil {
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
	return count, l.await(applied, nil)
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
