package dispatch

import (
	"log/slog"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Pool is what all Dispatchers of a node share, whatever their queues' types.
type Pool struct {
	ledger  *ledger.Ledger
	log     *slog.Logger
	workers *workers
	finder  *finder
	trimmer *trimmer
	// laggingQueues counts the queues whose dead letters are left to the forwarders.
	laggingQueues atomic.Int32
	// refusedBytes is the size of all queues' refusals.
	refusedBytes atomic.Int64
}

// NewPool returns the pool for the queues that are stored in l.
func NewPool(l *ledger.Ledger, log *slog.Logger) *Pool {
	workers := newWorkers(l.Now)
	return &Pool{ledger: l, log: log, workers: workers, finder: newFinder(workers), trimmer: newTrimmer(workers)}
}

// Start lets the background work begin, once all queues and bindings exist.
func (p *Pool) Start() { p.workers.start() }

// Close ends the background work.
func (p *Pool) Close() { p.workers.close() }

// CountDeleted accounts for messages that go with their queue, and so count only for the node.
func (p *Pool) CountDeleted(count int64) {
	p.ledger.Drops().Record(drops.NoQueue, drops.QueueDeleted, count, nil)
}

// Throttle waits until the store can keep up with a batch's messages.
func (p *Pool) Throttle(batch *queue.Batch) {
	const few = 16
	references := 0
	for i := 0; i < len(batch.Messages) && references <= few; i++ {
		references += max(len(batch.Messages[i].Queues), 1)
	}
	if references <= few {
		p.ledger.Store().ThrottleSmall(batch.Cancel)
	} else {
		p.ledger.Store().Throttle(batch.Cancel)
	}
}
