package dispatch

import (
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// The age of a queue's oldest message
//
// Only the log knows when a message arrived, and Status must not read the log. Nor
// may publishing or delivering do any work for it. So a queue remembers which message
// was the oldest when the log was last read. That stays the oldest for as long as it
// stays in the queue, which Status can tell from memory.
//
// Once it has gone, Status hands the queue to the node's finder, which reads the new
// oldest with no lock held. The finder rests between its rounds, so a busy queue costs
// one read a second at most, and none while nobody asks. Until that read, Status gives
// the last answer if that is recent, and otherwise none.
//
// For example, a queue with no consumer is read once, however long it waits. After a
// restart or a change of leader its Dispatcher is new, and it is read once more.

const (
	// finderRest is the time between the finder's rounds, unless someone waits for one.
	finderRest = time.Second
	// oldestGrace is how long after its reading a message that has left still stands for the oldest.
	oldestGrace = 2500 * time.Millisecond
)

// oldest is what a queue knows of its oldest message. Its lock guards it.
type oldest struct {
	queue.Oldest
	key ledger.Key
	// readAt is in Unix milliseconds, and zero if the last reading found no message.
	readAt int64
	// wanted says that the finder has the queue.
	wanted bool
}

// knownOldest needs the lock, and a queue that is not empty. It returns a Finder if a better answer is coming.
func (d *Dispatcher) knownOldest() (queue.Oldest, queue.Finder) {
	o := &d.oldest
	if o.readAt != 0 && d.store.Has(o.key) {
		return o.Oldest, nil
	}
	if !o.wanted {
		o.wanted = true
		d.pool.finder.add(d)
	}
	if d.pool.ledger.Now()-o.readAt > oldestGrace.Milliseconds() {
		return queue.Oldest{}, d.pool.finder
	}
	return o.Oldest, d.pool.finder
}

// findOldest is the finder's work. A message that cannot be read has no known arrival, and is not tried again.
func (d *Dispatcher) findOldest() {
	var found oldest
	for _, item := range d.store.OldestOfEachPriority() {
		var read queue.Oldest
		read.Arrived = d.store.Glance(&item, func(m *envelope.Envelope) {
			var properties wire.Properties
			message.Read((*queue.Content)(m), &properties)
			read.Timestamp = properties.Timestamp
		})
		if found.readAt == 0 || read.Arrived < found.Arrived {
			found = oldest{Oldest: read, key: item.Key(), readAt: d.pool.ledger.Now()}
		}
	}
	d.store.Lock()
	defer d.store.Unlock()
	d.oldest = found
	if found.readAt != 0 {
		d.tellWatchers()
	}
}

// finder is a node's queue.Finder. It runs on one of the workers, while it has queues.
type finder struct {
	workers *workers
	// hurry cuts its rest short.
	hurry chan struct{}

	mu      sync.Mutex
	running bool
	waiting []*Dispatcher
	// done is closed after the latest round that was asked for, which may be under way.
	done chan struct{}
	// readingSince is when it began on the queue that it is at, or zero between rounds.
	readingSince time.Time
}

func newFinder(w *workers) *finder { return &finder{workers: w, hurry: make(chan struct{}, 1)} }

// add puts a queue in the next round. It does not block.
func (f *finder) add(d *Dispatcher) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.waiting) == 0 {
		f.done = make(chan struct{})
	}
	f.waiting = append(f.waiting, d)
	if !f.running {
		f.running = true
		f.workers.submit(&f.workers.finders, f.run)
	}
}

func (f *finder) run() {
	life := f.workers.life
	for {
		round, done := f.takeRound()
		if len(round) == 0 {
			return
		}
		for _, d := range round {
			if life.Err() == nil {
				f.setReadingSince(time.Now())
				d.findOldest()
			}
		}
		f.setReadingSince(time.Time{})
		close(done)
		select {
		case <-time.After(finderRest):
		case <-f.hurry:
		case <-life.Done():
			return
		}
	}
}

// takeRound returns the queues that wait. If there are none, run must end.
func (f *finder) takeRound() (round []*Dispatcher, done chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	round = f.waiting
	f.waiting = nil
	f.running = len(round) > 0
	select {
	case <-f.hurry: // it was meant for this round
	default:
	}
	return round, f.done
}

func (f *finder) setReadingSince(at time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readingSince = at
}

// Await implements queue.Finder. It does not wait at all for a disk that already hangs.
func (f *finder) Await(patience time.Duration) {
	f.mu.Lock()
	done := f.done
	hangs := !f.readingSince.IsZero() && time.Since(f.readingSince) > patience
	if len(f.waiting) > 0 && len(f.hurry) == 0 {
		f.hurry <- struct{}{}
	}
	f.mu.Unlock()
	if hangs {
		return
	}
	select {
	case <-done:
	case <-time.After(patience):
	}
}
