package ledger

import (
	"sync"

	"github.com/siltmq/siltmq/internal/storage/records"
)

// changes lists what a checkpoint and the sweeper must look at, so that neither
// passes over all queues.
type changes struct {
	// mu is a leaf, which a lane takes once between two checkpoints.
	mu sync.Mutex
	// lanes have changed since the last checkpoint. Some may be gone.
	lanes []records.Owner
	// warm queues may have buffers to give up.
	warm []*Queue
}

func (c *changes) addLanes(owners ...records.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lanes = append(c.lanes, owners...)
}

func (c *changes) takeLanes() (owners []records.Owner) {
	c.mu.Lock()
	defer c.mu.Unlock()
	owners = c.lanes
	c.lanes = nil
	return owners
}

func (c *changes) addWarm(q *Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.warm = append(c.warm, q)
}

func (c *changes) takeWarm() (queues []*Queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	queues = c.warm
	c.warm = nil
	return queues
}

// touch comes with any change to a lane's index. It needs the queue's lock.
func (q *Queue) touch(l *lane) {
	q.noteChanged(l)
	q.noteActive()
}

// noteChanged has the next checkpoint save a lane, with its replica's state. It needs no lock.
func (q *Queue) noteChanged(l *lane) {
	if !l.changed.Load() && !l.changed.Swap(true) {
		q.ledger.changes.addLanes(l.owner)
	}
}

func (q *Queue) noteLanesChanged() {
	for _, l := range q.lanes {
		q.noteChanged(l)
	}
}

func (q *Queue) noteActive() {
	q.active = true
	if !q.warm {
		q.warm = true
		q.ledger.changes.addWarm(q)
	}
}

// shrinkIdle frees the buffers of the queues that have done nothing since it last ran.
func (l *Ledger) shrinkIdle() {
	for _, q := range l.changes.takeWarm() {
		q.Lock()
		if q.active {
			l.changes.addWarm(q)
		} else {
			q.shrink()
		}
		q.active = false
		q.Unlock()
	}
}

func (q *Queue) shrink() {
	for _, lane := range q.lanes {
		lane.Shrink()
	}
	q.warm = false
}
