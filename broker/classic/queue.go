package classic

import (
	"errors"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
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
	// mended, unless nil, is closed once a damaged message that was next in line
	// can be read or has left. Nothing is handed out until then, to keep the order.
	mended  <-chan struct{}
	replica *ledger.Replica
	// recalledBelow follows the last message that a Leader recalled.
	recalledBelow uint64

	consumers []*consumer // in order of arrival
	active    *consumer   // the single active consumer
	line      line

	dying []death
	// backlog and refusals are nil unless dead letters are held up.
	backlog  *backlog
	refusals *refusals
	wakesAt  int64 // Unix milliseconds, or zero

	published, delivered, redelivered, acked int64
	watchers                                 []func()

	// unusedSeals and emptySeals count the deletions that rely on the queue
	// staying so. Raising emptySeals takes a Tx.
	unusedSeals int32
	emptySeals  atomic.Int32
	// These are places, counted from 1, in workers.alarms and in batchWrite.admissions.
	// They are guarded by workers.mu and by the Tx.
	alarm, admission int32

	// dyingLimit is how many may be dying, as of the last pump.
	dyingLimit int32

	// paused queues hand out and discard nothing, and resigned ones never will again.
	paused, resigned bool
	// shared queues dead-letter in the background, since that may wait for other nodes.
	shared bool
	// yielding says that the active consumer gets no more, since one of higher priority waits.
	yielding bool
	// reaping says that a round is under way, or waits for a reaper.
	reaping bool
	// behind says that it counts in the Type's queuesBehind.
	behind bool
	// bypassed says that it has ever delivered past dead messages.
	bypassed bool
	// awaitsPage says that a pager has it, and will pump and set its alarm again.
	awaitsPage bool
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
	// It does not pump, since the caller may hold locks that dead-lettering needs.
	if settings.Overflow == queue.DropHead && isOverLimit(&settings, q.store.Ready()) || q.dyingCount() > 0 {
		q.wakeAt(1)
	} else if soonest := q.store.Soonest(); soonest != 0 {
		q.wakeAt(soonest)
	}
}

func (q *classicQueue) Status() queue.Status {
	q.store.Lock()
	defer q.store.Unlock()
	ready := q.store.Ready()
	unacked := q.store.Taken()
	if !q.settings.Load().Delays { // where the dying are on their way to be delivered
		unacked = max(unacked-int64(q.dyingCount()), 0)
	}
	return queue.Status{
		Ready: ready.Count, ReadyBytes: ready.Bytes, Unacked: unacked, Consumers: len(q.consumers),
		Held: q.store.Parked().Count, Published: q.published, Delivered: q.delivered, Redelivered: q.redelivered, Acked: q.acked,
		Dropped: q.typ.ledger.Drops().Of(q.store.ID()),
	}
}

// Watch implements watch.Source.
func (q *classicQueue) Watch(changed func()) {
	q.store.Lock()
	defer q.store.Unlock()
	q.watchers = append(q.watchers, changed)
}

// tellWatchers needs the lock, which keeps them from reading until the change is whole.
func (q *classicQueue) tellWatchers() {
	for _, changed := range q.watchers {
		changed()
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
				q.requeue(item.Key(), false)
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
		progressed := q.unlockAndPump(now)
		again = again || deadAhead && progressed
		if found || !again {
			return found, remaining, nil
		}
	}
}

// takeHead takes the message that is next in line, unless that may be dead.
func (q *classicQueue) takeHead(now int64, item *ledger.Item) (found, dead bool) {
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
	q.store.Lock()
	q.readyWaitingForPurge()
	q.store.Unlock()
	count, position, err := q.typ.ledger.Purge(q.store)
	if err != nil {
		return 0, err
	}
	q.store.Lock()
	q.countDrop(drops.Purged, count)
	q.tellWatchers()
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
	add := func(n int32) {
		if ifUnused {
			q.unusedSeals += n
		}
		if ifEmpty {
			q.emptySeals.Add(n)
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
	q.typ.workers.cancelAlarm(q)
	q.setBehind(false)
	return count
}

// partsOf lists what must be copied for a message to outlive the bytes that it points into.
func partsOf(m *queue.Content) [5]*[]byte {
	return [...]*[]byte{&m.Exchange, &m.RoutingKey, &m.HiddenKeys, &m.Properties, &m.Body}
}
