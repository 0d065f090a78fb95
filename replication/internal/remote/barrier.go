package remote

import "github.com/siltmq/siltmq/internal/core/queue"

// entrance is a Queue as the target of stamped messages.
type entrance struct {
	*Queue
	stamp queue.Stamp
}

// Entrance implements queue.Barrier.
func (q *Queue) Entrance(stamp queue.Stamp) queue.Queue { return &entrance{Queue: q, stamp: stamp} }

// Turn implements queue.Barrier.
func (q *Queue) Turn(generation uint64) (queue.Turn, error) {
	a, err := q.call(call{Op: opTurn, Generation: generation}, q.noteStatus)
	return a.Turn, err
}
