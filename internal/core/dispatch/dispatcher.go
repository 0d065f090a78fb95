package dispatch

import (
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Owner is the queue type's side of a Dispatcher.
type Owner interface {
	// Discard removes taken messages for good, sooner or later. No lock is held.
	Discard(keys []ledger.Key)
}

// Options say which queue a Dispatcher serves, and how.
type Options struct {
	// Name is for the log.
	Name  string
	Store *ledger.Queue
	Host  queue.Host
	Owner Owner
	// Source, if set, is the queue as the core knows it. The core then acknowledges
	// a dead letter in the write that republishes it. Otherwise the Owner
	// discards it, once it is safe elsewhere.
	Source queue.Queue
	// RanksConsumers makes the single active consumer the one of highest priority, and not the first.
	RanksConsumers bool
}

// state only moves forward.
type state uint8

const (
	// paused dispatchers hand out and discard nothing yet.
	paused state = iota
	running
	// stopped dispatchers no longer own their store, and must not change it.
	stopped
)

// Dispatcher serves one queue. A queue type embeds it, and calls Init first.
type Dispatcher struct {
	pool   *Pool
	host   queue.Host
	owner  Owner
	source queue.Queue
	name   string
	// store's lock guards the fields below too.
	store    *ledger.Queue
	settings atomic.Pointer[queue.Settings]

	// mended, unless nil, is closed once a damaged message that was next in line
	// can be read or has left. Nothing is handed out until then, to keep the order.
	mended <-chan struct{}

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

	// unusedSeals and emptySeals count the deletions that rely on the queue staying so.
	unusedSeals int32
	emptySeals  atomic.Int32
	// alarm is its place in workers.alarms, counted from 1. workers.mu guards it.
	alarm int32

	// dyingLimit is how many may be dying, as of the last pump.
	dyingLimit int32

	state          state
	ranksConsumers bool
	// shared queues dead-letter in the background, since that may wait for other nodes.
	shared bool
	// yielding says that the active consumer gets no more, since one of higher priority waits.
	yielding bool
	// reaping says that a round is under way, or waits for a reaper.
	reaping bool
	// behind says that it counts in the Pool's queuesBehind.
	behind bool
	// bypassed says that it has ever delivered past dead messages.
	bypassed bool
	// awaitsPage says that a pager has it, and will pump and set its alarm again.
	awaitsPage bool
}

// Init readies q. It calls nobody, and hands out nothing before a consumer comes.
func (q *Dispatcher) Init(pool *Pool, options Options, settings queue.Settings) {
	q.init(pool, options)
	q.state = running
	q.Configure(settings)
}

func (q *Dispatcher) init(pool *Pool, options Options) {
	q.pool = pool
	q.name = options.Name
	q.store = options.Store
	q.host = options.Host
	q.owner = options.Owner
	q.source = options.Source
	q.ranksConsumers = options.RanksConsumers
}

// Store returns the queue's messages. Its lock is the Dispatcher's too.
func (q *Dispatcher) Store() *ledger.Queue { return q.store }

// Settings returns those in force, which must not be modified. It needs no lock.
func (q *Dispatcher) Settings() *queue.Settings { return q.settings.Load() }

// Share implements queue.Shared.
func (q *Dispatcher) Share() {
	q.store.Lock()
	defer q.store.Unlock()
	q.shared = true
}

// Configure is queue.Queue's.
func (q *Dispatcher) Configure(settings queue.Settings) {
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

// Status is queue.Queue's.
func (q *Dispatcher) Status() queue.Status {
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
		Dropped: q.pool.ledger.Drops().Of(q.store.ID()),
	}
}

// Watch implements watch.Source.
func (q *Dispatcher) Watch(changed func()) {
	q.store.Lock()
	defer q.store.Unlock()
	q.watchers = append(q.watchers, changed)
}

// tellWatchers needs the lock, which keeps them from reading until the change is whole.
func (q *Dispatcher) tellWatchers() {
	for _, changed := range q.watchers {
		changed()
	}
}

// Starved is queue.Queue's.
func (q *Dispatcher) Starved() bool {
	q.store.Lock()
	defer q.store.Unlock()
	return q.store.Ready().Count == 0 && q.line.hasRoomFrom(0)
}

func (q *Dispatcher) countDelivery(item *ledger.Item) {
	q.delivered++
	if item.Redelivered {
		q.redelivered++
	}
}

// Added follows the addition of messages to the store, and hands them out. now
// is the Clock's time at their admission, or zero.
func (q *Dispatcher) Added(count int, now int64) {
	q.store.Lock()
	defer q.UnlockAndPump(now)
	q.published += int64(count)
}

// AfterPurge accounts for what a purge took.
func (q *Dispatcher) AfterPurge(count int64) {
	q.store.Lock()
	defer q.store.Unlock()
	q.countDrop(drops.Purged, count)
	q.tellWatchers()
}

// Seal is queue.Queue's. The caller sees to it that no admitted message is on its way to the store.
func (q *Dispatcher) Seal(ifUnused, ifEmpty bool) (func(), error) {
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

// End cancels the consumers and the background work of a queue whose store was dropped.
func (q *Dispatcher) End() {
	q.store.Lock()
	defer q.store.Unlock()
	for len(q.consumers) > 0 {
		c := q.consumers[len(q.consumers)-1]
		q.detach(c)
		c.sink.Cancelled()
	}
	q.pool.workers.cancelAlarm(q)
	q.setBehind(false)
}
