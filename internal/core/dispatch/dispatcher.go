package dispatch

import (
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Owner is the queue type's side of a Dispatcher.
type Owner interface {
	// Discard removes taken messages for good, sooner or later. No lock is held.
	Discard(keys []ledger.Key, why leaving.Why)
	// Forget gives up messages of the past, sooner or later. No lock is held.
	Forget(ledger.Overdue)
	// Rewind queues again, safely, those of some messages that are still kept, and hands them
	// out. They are as for ledger.PlanRewind. A sealed queue returns ledger.ErrStale. No lock is held.
	Rewind(items []ledger.Item) (count int, err error)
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

	// mended, unless nil, is closed once a damaged message that was at the head
	// can be read or has left. Nothing is handed out until then, to keep the order.
	mended <-chan struct{}

	consumers []*consumer // in order of arrival
	active    *consumer   // the single active consumer
	rotation  rotation

	// evicted are the taken messages that are to leave in the next rounds, in order.
	evicted []eviction
	// retry and refusals are nil unless dead letters are held up.
	retry    *retryState
	refusals *refusals
	// trimming is nil unless the queue may have a past.
	trimming *trimming
	wakesAt  int64 // Unix milliseconds, or zero

	published, delivered, redelivered, acked int64
	watchers                                 []func()
	activity                                 activity
	saturation                               queue.Saturation
	oldest                                   oldest

	// unusedSeals and emptySeals count the deletions that rely on the queue staying so.
	unusedSeals int32
	emptySeals  atomic.Int32
	// wakeupIndex is its place in workers.wakeups, counted from 1. workers.mu guards it.
	wakeupIndex int32

	// evictionLimit bounds evictedCount, as of the last dispatch.
	evictionLimit int32

	state          state
	ranksConsumers bool
	// shared queues dead-letter in the background, since that may wait for other nodes.
	shared bool
	// yielding says that the active consumer gets no more, since one of higher priority waits.
	yielding bool
	// inRound says that a round is under way, or waits for a forwarder.
	inRound bool
	// lagging says that it counts in the Pool's laggingQueues.
	lagging bool
	// tookAhead says that it has ever delivered past dead messages (ahead.go).
	tookAhead bool
	// awaitsPage says that a pager has it, and will dispatch and set its wake-up again.
	awaitsPage bool
}

// Init readies d. It calls nobody, and hands out nothing before a consumer comes.
func (d *Dispatcher) Init(pool *Pool, options Options, settings queue.Settings) {
	d.init(pool, options)
	d.state = running
	d.Configure(settings)
}

func (d *Dispatcher) init(pool *Pool, options Options) {
	d.pool = pool
	d.name = options.Name
	d.store = options.Store
	d.host = options.Host
	d.owner = options.Owner
	d.source = options.Source
	d.ranksConsumers = options.RanksConsumers
	d.activity.at = pool.ledger.Now()
}

// Store returns the queue's messages. Its lock is the Dispatcher's too.
func (d *Dispatcher) Store() *ledger.Queue { return d.store }

// Settings returns the settings in force, which must not be modified. It needs no lock.
func (d *Dispatcher) Settings() *queue.Settings { return d.settings.Load() }

// Share implements queue.Shared.
func (d *Dispatcher) Share() {
	d.store.Lock()
	defer d.store.Unlock()
	d.shared = true
}

// Configure implements queue.Queue.
func (d *Dispatcher) Configure(settings queue.Settings) {
	old := d.settings.Swap(&settings)
	d.store.Lock()
	defer d.store.Unlock()
	d.trimIfKeeping()
	// It leaves the dispatch to a waker, since the caller may hold locks that dead-lettering needs.
	mustDropHeads := settings.Overflow == queue.DropHead && isOverLimit(&settings, d.store.Ready())
	thaws := old != nil && old.Frozen && !settings.Frozen
	if mustDropHeads || thaws || d.evictedCount() > 0 {
		d.wakeAt(atOnce)
	} else if soonest := d.store.Soonest(); soonest != 0 {
		d.wakeAt(soonest)
	}
}

// Watch implements watch.Source.
func (d *Dispatcher) Watch(changed func()) {
	d.store.Lock()
	defer d.store.Unlock()
	d.watchers = append(d.watchers, changed)
}

// tellWatchers needs the lock, which keeps them from reading until the change is whole.
func (d *Dispatcher) tellWatchers() {
	for _, changed := range d.watchers {
		changed()
	}
}

// Starved implements queue.Queue.
func (d *Dispatcher) Starved() bool {
	d.store.Lock()
	defer d.store.Unlock()
	return d.store.Ready().Count == 0 && d.rotation.hasRoomFrom(0)
}

func (d *Dispatcher) countDelivery(item *ledger.Item) {
	d.delivered++
	if item.Redelivered {
		d.redelivered++
	}
}

// Added follows the addition of messages to the store, and hands them out. now
// is the Clock's time at their admission, or zero.
func (d *Dispatcher) Added(count int, now int64) {
	d.store.Lock()
	defer d.UnlockAndDispatch(now)
	d.published += int64(count)
}

// AfterPurge accounts for what a purge took.
func (d *Dispatcher) AfterPurge(count int64) {
	d.store.Lock()
	defer d.store.Unlock()
	d.countDrop(drops.Purged, count)
	d.tellWatchers()
}

// Seal implements queue.Queue. The caller sees to it that no admitted message is on its way to the store.
func (d *Dispatcher) Seal(ifUnused, ifEmpty bool) (func(), error) {
	d.store.Lock()
	defer d.store.Unlock()
	switch {
	case ifUnused && len(d.consumers) > 0:
		return nil, queue.ErrInUse
	case ifEmpty && d.store.Ready().Count > 0:
		return nil, queue.ErrNotEmpty
	}
	add := func(n int32) {
		if ifUnused {
			d.unusedSeals += n
		}
		if ifEmpty {
			d.emptySeals.Add(n)
		}
	}
	add(1)
	return func() {
		d.store.Lock()
		defer d.store.Unlock()
		add(-1)
	}, nil
}

// End cancels the consumers and the background work of a queue whose store was dropped.
func (d *Dispatcher) End() {
	d.store.Lock()
	defer d.store.Unlock()
	for len(d.consumers) > 0 {
		c := d.consumers[len(d.consumers)-1]
		d.detach(c)
		c.sink.Cancelled()
	}
	d.pool.workers.cancelWakeup(d)
	d.setLagging(false)
}
