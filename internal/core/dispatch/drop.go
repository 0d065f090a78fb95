package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// countDrop accounts for messages that leave for neither a consumer nor another
// queue. It needs the lock. Three kinds are counted elsewhere: the ledger counts
// those lost to damage, the core counts dead letters that no queue takes, and
// CountDeleted those that go with their queue.
func (d *Dispatcher) countDrop(reason drops.Reason, count int64) {
	if d.store.Dropped() { // its deletion counted all that it had
		return
	}
	d.pool.ledger.Drops().Record(d.store.ID(), reason, count, d.describe)
}

// describe returns the attributes that name the queue in the log.
func (d *Dispatcher) describe() []any {
	if host, ok := d.host.(interface{ VHost() string }); ok {
		return []any{"vhost", host.VHost(), "queue", d.name}
	}
	return []any{"queue", d.name}
}

// isTaken is false of a message that was taken ahead, and that a purge
// has removed since without counting it.
func (d *Dispatcher) isTaken(key ledger.Key) bool {
	var item ledger.Item
	return d.store.Lookup(key, &item)
}

// letterReason returns one of the first four reasons as x-death has it.
func letterReason(reason drops.Reason) queue.Reason { return queue.Reason(reason.String()) }
