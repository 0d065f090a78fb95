package classic

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/drops"
	"github.com/siltmq/siltmq/internal/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

type classicQueue struct {
	typ  *Type
	host queue.Host
	name string
	// store's lock guards the fields below too.
	store    *ledger.Queue
	settings atomic.Pointer[queue.Settings]

	// remove, if set, takes messages away instead of a write of our own.
	remove func(*ledger.Command)
	// paused queues hand out and discard nothing, and resigned ones never will again.
	paused, resigned bool
	// mended, unless nil, is closed once a damaged message that was next in line
	// can be read or has left. Nothing is handed out until then, to keep the order.
	mended  <-chan struct{}
	replica *ledger.Replica
	// recalledBelow follows the last message that a Leader recalled.
	recalledBelow uint64
	// shared queues dead-letter on the timer, since that may wait for other nodes.
	shared bool

	consumers []*consumer // in order of arrival
	active    *consumer   // the single active consumer
	yielding  bool        // it gets no more, since one of higher priority waits
	line      line
	// unusedSeals and emptySeals count the deletions that rely on the queue
	// staying so. Raising emptySeals takes a Tx.
	unusedSeals int
	emptySeals  atomic.Int32

	dying   []death
	reaping bool
	retryAt int64 // Unix milliseconds before which reaping would only fail again
	timer   *time.Timer
	timerAt int64 // Unix milliseconds, or zero

	refused      []queue.Letter
	refusedBytes int // with those that are being sent

	published, delivered, redelivered, acked int64

	// Guarded by the Tx.
	admission admission
}

func (q *classicQueue) Type() queue.Type { return q.typ }

func (q *classicQueue) Share() {
	q.store.Lock()
	defer q.store.Unlock()
	q.shared = true
}

func (q *classicQueue) Configure(settings queue.Settings) {
	q.settings.Store(&settings)
	q.store.Lock()
	defer q.store.Unlock()
	if q.store.Ready().Count > 0 {
		q.wakeAt(1) // the caller may hold locks that dead-lettering needs
	}
}

func (q *classicQueue) Status() queue.Status {
	q.store.Lock()
	defer q.store.Unlock()
	ready, unacked := q.store.Ready(), q.store.Taken()
	if !q.settings.Load().Delays { // where the dying are on their way to be delivered
		unacked = max(unacked-int64(len(q.dying)), 0)
	}
	return queue.Status{
		Ready: ready.Count, ReadyBytes: ready.Bytes, Unacked: unacked, Consumers: len(q.consumers),
		Held: q.store.Parked().Count, Published: q.published, Delivered: q.delivered, Redelivered: q.redelivered, Acked: q.acked,
		Dropped: q.typ.ledger.Drops().Of(q.store.ID()),
	}
}

func (q *classicQueue) Starved() bool {
	q.store.Lock()
	defer q.store.Unlock()
	return q.store.Ready().Count == 0 && q.line.hasRoomFrom(0)
}

func (q *classicQueue) Get(noAck bool, visit func(*queue.Delivery, int64)) (bool, error) {
	for {
		var item ledger.Item
		found, remaining, err := q.takeOne(&item)
		if !found {
			return false, err
		}
		delivery := queue.Delivery{ID: item.Key(), Redelivered: item.Redelivered, Returns: item.Returns}
		err = q.typ.ledger.Store().View(func(r *msgstore.Reader) error {
			err := q.store.Read(r, &item, (*ledger.Message)(&delivery.Content))
			if err == nil {
				visit(&delivery, remaining)
			}
			return err
		})
		switch {
		case errors.Is(err, ledger.ErrLost):
			q.discard(item.Key())
		case err != nil:
			q.store.Lock()
			if !q.resigned {
				q.store.Requeue(item.Key(), false)
			}
			q.unlockAndPump(0)
			return false, err
		case noAck:
			q.discard(item.Key())
			return true, nil
		default:
			return true, nil
		}
	}
}

func (q *classicQueue) takeOne(item *ledger.Item) (found bool, remaining int64, err error) {
	now := q.typ.ledger.Now()
	for {
		q.store.Lock()
		if q.store.Dropped() || q.resigned {
			q.store.Unlock()
			return false, 0, queue.ErrDeleted
		}
		q.pump(now)
		priority, expires, ok := q.store.Head()
		if found = ok && (expires == 0 || expires > now); found {
			q.store.Take(priority, item)
			q.countDelivery(item)
			remaining = q.store.Ready().Count
		}
		// Behind more expired messages than die in one round, there may be a live one.
		if progressed := q.unlockAndPump(now); found || !ok || !progressed {
			return found, remaining, nil
		}
	}
}

func (q *classicQueue) countDelivery(item *ledger.Item) {
	q.delivered++
	if item.Redelivered {
		q.redelivered++
	}
}

// discard removes taken messages.
func (q *classicQueue) discard(keys ...ledger.Key) {
	if q.remove != nil {
		var c ledger.Command
		q.store.Lock()
		if !q.resigned {
			c.Remove(q.store, keys)
		}
		q.store.Unlock()
		q.remove(&c)
		return
	}
	tx := q.typ.ledger.Begin()
	tx.Settle(q.store, keys)
	_, _ = tx.Commit() // it fails only with the store, which stops the node
}

func (q *classicQueue) Purge() (int64, error) {
	count, position, err := q.typ.ledger.Purge(q.store)
	if err != nil {
		return 0, err
	}
	q.store.Lock()
	q.countDrop(drops.Purged, count)
	q.store.Unlock()
	synced := make(chan error, 1)
	q.typ.ledger.Store().AfterSync(position, func(err error) { synced <- err })
	return count, <-synced
}

func (q *classicQueue) Seal(ifUnused, ifEmpty bool) (func(), error) {
	tx := q.typ.ledger.Begin() // so that no publish is under way
	defer func() { _, _ = tx.Commit() }()
	q.store.Lock()
	defer q.store.Unlock()
	switch {
	case ifUnused && len(q.consumers) > 0:
		return nil, queue.ErrInUse
	case ifEmpty && q.store.Ready().Count > 0:
		return nil, queue.ErrNotEmpty
	}
	add := func(n int) {
		if ifUnused {
			q.unusedSeals += n
		}
		if ifEmpty {
			q.emptySeals.Add(int32(n))
		}
	}
	add(1)
	return func() {
		q.store.Lock()
		defer q.store.Unlock()
		add(-1)
	}, nil
}

func (q *classicQueue) Delete() int64 {
	count, taken := q.typ.ledger.DropCounting(q.store)
	q.typ.countDeleted(count + taken)
	q.store.Lock()
	defer q.store.Unlock()
	for len(q.consumers) > 0 {
		c := q.consumers[len(q.consumers)-1]
		q.detach(c)
		c.Sink.Cancelled()
	}
	if q.timer != nil {
		q.timer.Stop()
	}
	return count
}

// partsOf lists what must be copied for a message to outlive the bytes that it points into.
func partsOf(m *queue.Content) [5]*[]byte {
	return [...]*[]byte{&m.Exchange, &m.RoutingKey, &m.HiddenKeys, &m.Properties, &m.Body}
}
