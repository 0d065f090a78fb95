package classic

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// PurgeUndoably implements queue.Keeper.
func (q *classicQueue) PurgeUndoably(keepFor time.Duration) (queue.UndoablePurge, error) {
	note, err := q.LeavingUndoably(keepFor)
	if err != nil {
		return queue.UndoablePurge{}, err
	}
	return q.PurgeNoted(note)
}

// PurgeNoted is the second step of PurgeUndoably, for a caller that may have to repeat it.
func (q *classicQueue) PurgeNoted(note leaving.Note) (queue.UndoablePurge, error) {
	return q.PurgeWith(note, q.purge)
}

// Forget implements dispatch.Owner.
func (q *classicQueue) Forget(overdue ledger.Overdue) { q.typ.ledger.ForgetKept(q.Store(), overdue) }

// Rewind implements dispatch.Owner.
func (q *classicQueue) Rewind(items []ledger.Item) (int, error) {
	count, position, err := q.typ.ledger.Rewind(q.Store(), items, func() bool { return !q.IsSealed() })
	if err != nil {
		return 0, err
	}
	q.Added(count, 0)
	return count, q.awaitSync(position)
}
