// Package classic is the local queue type. A queue is a dispatcher, which serves
// its consumers, over the ledger, which stores its messages. What this package
// adds is the write: one for a whole batch, however many queues it reaches.
//
// # Invariants
//
//  1. A batch's messages are admitted and stored under one hold of the ledger's
//     Tx, so limits and seals see every message that is on its way.
//  2. A batch's done is called only after the sync that covers its write.
//
// # Goroutines
//
// None but those of its dispatch.Pool. Close stops them and waits.
//
// # Lock order
//
// That of package dispatch.
package classic

import (
	"log/slog"

	"github.com/siltmq/siltmq/internal/core/dispatch"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Type is the queue.Type of classic queues.
type Type struct {
	ledger *ledger.Ledger
	pool   *dispatch.Pool
}

// New returns the type whose queues are stored in l.
func New(l *ledger.Ledger, log *slog.Logger) *Type {
	return &Type{ledger: l, pool: dispatch.NewPool(l, log)}
}

// Pool returns what the dispatchers of other queue types share with these. It is no part of the stable API.
func (t *Type) Pool() *dispatch.Pool { return t.pool }

// Open implements queue.Type.
func (t *Type) Open(def meta.Queue, settings queue.Settings, host queue.Host) (queue.Queue, error) {
	q := &classicQueue{typ: t}
	store := t.ledger.Queue(def.ID, def.Durable && def.Owner == 0)
	q.Init(t.pool, dispatch.Options{Name: def.Name, Store: store, Host: host, Owner: q, Source: q}, settings)
	return q, nil
}

// Start implements queue.Type.
func (t *Type) Start() {
	t.ledger.DropUnclaimed()
	t.pool.Start()
}

// Close ends the background work. The ledger is the caller's to close.
func (t *Type) Close() { t.pool.Close() }
