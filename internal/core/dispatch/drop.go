package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// countDrop accounts for messages that leave for neither a consumer nor another
// queue. Only those lost to damage do not pass here, since the ledger counts them.
// It needs the lock.
func (q *Dispatcher) countDrop(reason drops.Reason, count int64) {
	if q.store.Dropped() { // its deletion counted all that it had
		return
	}
	q.pool.ledger.Drops().Record(q.store.ID(), reason, count, q.describe)
}

// describe returns the attributes that name the queue in the log.
func (q *Dispatcher) describe() []any {
	if host, ok := q.host.(interface{ VHost() string }); ok {
		return []any{"vhost", host.VHost(), "queue", q.name}
	}
	return []any{"queue", q.name}
}

// isTaken is false of a message that was taken out of turn, and that a purge
// has removed since without counting it.
func (q *Dispatcher) isTaken(key ledger.Key) bool {
	var item ledger.Item
	return q.store.Lookup(key, &item)
}

// letterReason returns one of the first four reasons as x-death has it.
func letterReason(reason drops.Reason) queue.Reason { return queue.Reason(reason.String()) }
