// Package classic is the local queue type: consumers, limits and expiry on top
// of the ledger, which stores the messages. A [Leader] offers the same to the
// leader of a replicated queue, which then writes through Raft.
//
// # Invariants
//
//  1. A message that has left the ready state is in exactly one place: a
//     consumer's mailbox, with a client, or among the dying.
//  2. After every change, pump leaves no ready message that a consumer with
//     credit could take, but for shared credit that waits for Resume, and while
//     a full dying list is being reaped.
//  3. A dead letter leaves its queue in the same write that republishes it,
//     or else only after it is safe in the other queues.
//  4. Any other message that no consumer took is counted by countDrop.
//  5. Dead letters are paid for before they are copied, and only a reaper that
//     holds no memory waits for any.
//
// # Goroutines
//
// Work runs on its caller's goroutine, and a queue has none of its own. All share
// one timer, up to maxWakers that pump and up to maxReapers that dead-letter.
// Close stops them and waits.
//
// # Lock order
//
// The ledger's Tx, one queue's lock, then workers.mu or whatever a Sink takes.
// The Host is given letters with no lock held.
package classic

import (
	"log/slog"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Type is the queue.Type of classic queues.
type Type struct {
	ledger  *ledger.Ledger
	log     *slog.Logger
	workers *workers
	// queuesBehind counts the queues whose dead letters are left to the reapers.
	queuesBehind atomic.Int32
	// refusedBytes is the size of all queues' refusals.
	refusedBytes atomic.Int64
}

// New returns the type whose queues are stored in l.
func New(l *ledger.Ledger, log *slog.Logger) *Type {
	return &Type{ledger: l, log: log, workers: newWorkers(l.Now)}
}

// Open implements queue.Type.
func (t *Type) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	q := &classicQueue{typ: t, host: host, name: def.Name, store: t.ledger.Queue(def.ID, def.Durable && def.Owner == 0)}
	q.Configure(settings)
	return q, nil
}

// Start implements queue.Type.
func (t *Type) Start() {
	t.ledger.DropUnclaimed()
	t.workers.start()
}

// Close ends the background work. The ledger is the caller's to close.
func (t *Type) Close() { t.workers.close() }
