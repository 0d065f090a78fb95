package dispatch

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// A leader's damaged message is fetched from another replica, or removed once
// none has it. That is the Raft group's work. Here, readers wait for the outcome.

// asMending returns nil unless err says that a message is being mended.
func asMending(err error) *ledger.MendingError {
	mending, _ := errors.AsType[*ledger.MendingError](err)
	return mending
}

// halted reports whether deliveries wait for a damaged message.
func (q *Dispatcher) halted() bool {
	if q.mended == nil {
		return false
	}
	select {
	case <-q.mended:
		q.mended = nil
		return false
	default:
		return true
	}
}

// halt stops deliveries until mended is closed, and takes back all that c has not read.
func (c *consumer) halt(mended <-chan struct{}, unread []ledger.Item) {
	q := c.queue
	q.store.Lock()
	defer q.UnlockAndPump(0) // the message may be mended already
	q.mended = mended
	c.giveBack(unread)
	c.emptyMailbox()
}

// look is the store's Look, and waits until the deadline for a damaged message.
func (q *Dispatcher) look(r *msgstore.Reader, item *ledger.Item, m *queue.Content, origins *ledger.Origins, deadline time.Time) (bool, error) {
	for {
		found, err := q.store.Look(r, item, queue.Envelope(m), origins)
		mending := asMending(err)
		if mending == nil || !mending.Await(deadline) {
			return found, err
		}
	}
}
