package dispatch

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// Get implements queue.Queue.
func (d *Dispatcher) Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error) {
	for {
		var item ledger.Item
		found, remaining, err := d.takeOne(&item)
		if !found {
			return false, err
		}
		delivery := queue.Delivery{ID: item.Key(), Redelivered: item.Redelivered, Returns: item.Returns}
		err = d.pool.ledger.Store().View(func(r *msgstore.Reader) error {
			err := d.store.Read(r, &item, queue.Envelope(&delivery.Content))
			if err == nil {
				visit(&delivery, remaining)
			}
			return err
		})
		switch {
		case errors.Is(err, ledger.ErrLost):
			d.owner.Discard([]ledger.Key{item.Key()}, leaving.Damaged)
		case err != nil:
			d.store.Lock()
			if d.state != stopped {
				d.requeue(item.Key(), false)
			}
			d.UnlockAndDispatch(0)
			return false, err
		case noAck:
			d.owner.Discard([]ledger.Key{item.Key()}, leaving.Acknowledged)
			return true, nil
		default:
			return true, nil
		}
	}
}

func (d *Dispatcher) takeOne(item *ledger.Item) (found bool, remaining int64, err error) {
	now := d.pool.ledger.Now()
	for {
		d.store.Lock()
		if d.store.Dropped() || d.state == stopped || d.isFrozen() {
			d.store.Unlock()
			return false, 0, queue.ErrDeleted
		}
		d.dispatchInMemory(now)
		var again, deadAhead bool
		if d.isBlocked() {
			found, again = d.takeFirstLive(now, item)
		} else {
			found, deadAhead = d.takeHead(now, item)
		}
		if found {
			d.countDelivery(item)
			remaining = d.store.Ready().Count
		}
		if !found && d.store.WantsPage() {
			again = d.store.PageIn(true)
		}
		// Behind more dead messages than leave in one round, there may be a live one.
		progressed := d.UnlockAndDispatch(now)
		again = again || deadAhead && progressed
		if found || !again {
			return found, remaining, nil
		}
	}
}

// takeHead takes the first ready message, unless that may be dead.
func (d *Dispatcher) takeHead(now int64, item *ledger.Item) (found, dead bool) {
	priority, expires, ok := d.store.Head()
	if !ok {
		return false, false
	}
	expired := expires != 0 && expires <= now
	mayBeRejected := d.retry != nil && len(d.retry.rejected) > 0
	if expired || mayBeRejected {
		return false, true
	}
	d.store.Take(priority, item)
	return true, false
}
