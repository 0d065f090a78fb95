package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Removes reports whether an outcome takes its messages out of the store at once.
// The queue type makes that safe, and then calls Finish.
func (d *Dispatcher) Removes(outcome queue.Outcome) bool {
	return outcome == queue.Ack || outcome == queue.Reject && !d.settings.Load().DeadLetters
}

// NoteFor returns the note for a settlement that Removes its messages.
func (d *Dispatcher) NoteFor(s *queue.Settlement) leaving.Note {
	if s.Outcome == queue.Reject {
		return d.Leaving(leaving.Rejected)
	}
	return d.Leaving(s.Why)
}

// Finish does the part of a settlement that is not a write. removed is what
// Removes said of it. It needs the lock, and UnlockAndDispatch follows.
func (d *Dispatcher) Finish(s *queue.Settlement, removed bool) {
	switch {
	case s.Outcome == queue.Ack:
		d.acked += int64(len(s.IDs))
	case s.Outcome == queue.Requeue || s.Outcome == queue.Unseen:
		for _, id := range s.IDs {
			mayBeAhead := s.Consumer == nil || d.tookAhead
			if mayBeAhead && !d.isTaken(id) {
				d.countDrop(drops.Purged, 1)
			}
			d.requeue(id, s.Outcome == queue.Requeue)
		}
	case removed:
		d.countDrop(drops.Rejected, int64(len(s.IDs)))
	default:
		for _, id := range s.IDs {
			d.reject(id)
		}
	}
	if c, ok := s.Consumer.(*consumer); ok {
		c.refund(len(s.IDs))
	}
}
