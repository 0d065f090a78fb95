package classic

import (
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

type classicQueue struct {
	dispatch.Dispatcher
	typ *Type
}

func (q *classicQueue) Type() queue.Type { return q.typ }

// Discard implements dispatch.Owner.
func (q *classicQueue) Discard(keys []ledger.Key, why leaving.Why) {
	draft := q.typ.ledger.Draft()
	draft.SettleNoting(q.Store(), keys, q.Leaving(why))
	_, _ = draft.Commit(nil) // it fails only with the store, which stops the node
}

func (q *classicQueue) Purge() (int64, error) { return q.purge(q.Leaving(leaving.Purged)) }

func (q *classicQueue) purge(left leaving.Note) (int64, error) {
	store := q.Store()
	store.Lock()
	q.BeforePurge()
	store.Unlock()
	count, position, err := q.typ.ledger.PurgeNoting(store, left)
	if err != nil {
		return 0, err
	}
	q.AfterPurge(count)
	return count, q.awaitSync(position)
}

func (q *classicQueue) awaitSync(position msgstore.Address) error {
	synced := make(chan error, 1)
	q.typ.ledger.Store().AfterSync(position, func(err error) { synced <- err })
	return <-synced
}

func (q *classicQueue) Seal(ifUnused, ifEmpty bool) (func(), error) {
	tx := q.typ.ledger.Begin() // so that no publish is under way
	defer func() { _, _ = tx.Commit() }()
	return q.Dispatcher.Seal(ifUnused, ifEmpty)
}

func (q *classicQueue) Delete() int64 {
	ready, taken := q.typ.ledger.DropCounting(q.Store())
	q.typ.pool.CountDeleted(ready + taken)
	q.End()
	return ready
}
