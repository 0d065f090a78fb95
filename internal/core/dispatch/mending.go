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
func (d *Dispatcher) halted() bool {
	if d.mended == nil {
		return false
	}
	select {
	case <-d.mended:
		d.mended = nil
		return false
	default:
		return true
	}
}

// halt stops deliveries until mended is closed, and takes back all that c has not read.
func (c *consumer) halt(mended <-chan struct{}, unread []ledger.Item) {
	d := c.queue
	d.store.Lock()
	defer d.UnlockAndDispatch(0) // the message may be mended already
	d.mended = mended
	c.giveBack(unread)
	c.emptyMailbox()
}

// look is the store's Look, and waits until the deadline for a damaged message.
func (d *Dispatcher) look(r *msgstore.Reader, item *ledger.Item, m *queue.Content, origins *ledger.Origins, deadline time.Time) (bool, error) {
	for {
		found, err := d.store.Look(r, item, queue.Envelope(m), origins)
		mending := asMending(err)
		if mending == nil || !mending.Await(deadline) {
			return found, err
		}
	}
}
