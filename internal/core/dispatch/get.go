package dispatch

import (
	"errors"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

// Get is queue.Queue's.
func (q *Dispatcher) Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error) {
	for {
		var item ledger.Item
		found, remaining, err := q.takeOne(&item)
		if !found {
			return false, err
		}
		delivery := queue.Delivery{ID: item.Key(), Redelivered: item.Redelivered, Returns: item.Returns}
		err = q.pool.ledger.Store().View(func(r *msgstore.Reader) error {
			err := q.store.Read(r, &item, queue.Envelope(&delivery.Content))
			if err == nil {
				visit(&delivery, remaining)
			}
			return err
		})
		switch {
		case errors.Is(err, ledger.ErrLost):
			q.owner.Discard([]ledger.Key{item.Key()})
		case err != nil:
			q.store.Lock()
			if q.state != stopped {
				q.requeue(item.Key(), false)
			}
			q.UnlockAndPump(0)
			return false, err
		case noAck:
			q.owner.Discard([]ledger.Key{item.Key()})
			return true, nil
		default:
			return true, nil
		}
	}
}

func (q *Dispatcher) takeOne(item *ledger.Item) (found bool, remaining int64, err error) {
	now := q.pool.ledger.Now()
	for {
		q.store.Lock()
		if q.store.Dropped() || q.state == stopped {
			q.store.Unlock()
			return false, 0, queue.ErrDeleted
		}
		q.dispatch(now)
		var again, deadAhead bool
		if q.isBlocked() {
			found, again = q.takeFirstLive(now, item)
		} else {
			found, deadAhead = q.takeHead(now, item)
		}
		if found {
			q.countDelivery(item)
			remaining = q.store.Ready().Count
		}
		if !found && q.store.WantsPage() {
			again = q.store.PageIn(true)
		}
		// Behind more dead messages than leave in one round, there may be a live one.
		progressed := q.UnlockAndPump(now)
		again = again || deadAhead && progressed
		if found || !again {
			return found, remaining, nil
		}
	}
}

// takeHead takes the message that is next in line, unless that may be dead.
func (q *Dispatcher) takeHead(now int64, item *ledger.Item) (found, dead bool) {
	priority, expires, ok := q.store.Head()
	if !ok {
		return false, false
	}
	if expires != 0 && expires <= now || q.backlog != nil && len(q.backlog.rejected) > 0 {
		return false, true
	}
	q.store.Take(priority, item)
	return true, false
}
