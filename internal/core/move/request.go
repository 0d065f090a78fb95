package move

import (
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// Action says what becomes of the messages that a move selects.
type Action string

// The actions.
const (
	// ToQueue sends them to the Destination.
	ToQueue Action = "move"
	// Replay sends each dead letter back to the queue that it last died in.
	Replay Action = "replay"
	// Discard deletes them.
	Discard Action = "delete"
	// Rewind queues messages of the queue's past again: there, or as copies in the Destination.
	Rewind Action = "rewind"
)

// Request selects among the messages that are ready in a queue, or in its past, when the move starts.
type Request struct {
	Queue       string
	Action      Action
	Destination string
	Filter      queue.Filter
	// Past is for a Rewind.
	Past queue.Past
	// Limit bounds the messages that are moved, and Rate those in a second. Zero means no bound.
	Limit, Rate int64
	// DryRun only counts, at full speed.
	DryRun bool
	// Notice is for the user, and says why a Rewind may find less than it asks for.
	Notice string
}

// Check reports why a request makes no sense.
func (r *Request) Check() error {
	switch {
	case r.Limit < 0 || r.Rate < 0:
		return errors.New("the limit and the rate cannot be negative")
	case r.Action == Rewind:
		return nil
	case r.Action != ToQueue && r.Action != Replay && r.Action != Discard:
		return fmt.Errorf("the action must be %s, %s, %s or %s, not '%s'", ToQueue, Replay, Discard, Rewind, r.Action)
	case r.Past != queue.Past{}:
		return errors.New("only a rewind selects among messages that have left")
	case (r.Action == ToQueue) != (r.Destination != ""):
		return errors.New("a move needs a destination, and only a rewind takes one too")
	case r.Destination == r.Queue && r.Queue != "":
		return errors.New("the destination is the queue itself")
	}
	return nil
}

// publishes reports whether messages are written anywhere, and so need their bodies.
func (r *Request) publishes() bool { return !r.DryRun && r.Action != Discard && !r.InPlace() }

// pace returns the size of the next step, and how long after the start it is due.
// At a Rate of 100 a step has 6 messages, and after 12 the next is due at 120 ms.
func (r *Request) pace(moved int64) (batch int, due time.Duration) {
	size := int64(maxBatch)
	if r.InPlace() {
		size = maxRewindBatch
	}
	if r.Rate > 0 && !r.DryRun {
		size = min(size, r.Rate/stepsPerSecond+1)
		due = time.Duration(float64(moved) / float64(r.Rate) * float64(time.Second))
	}
	if r.Limit > 0 {
		size = min(size, r.Limit-moved)
	}
	return int(size), due
}

// State is how a move stands.
type State string

// The states.
const (
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

// Status is a move at one moment. Its fields are documented with broker.MoveStatus.
type Status struct {
	Request                                 Request
	ID, VHost, User                         string
	State                                   State
	Error                                   string
	Started, Ended                          time.Time
	Total, Scanned, Moved, Skipped, Damaged int64
	Destinations                            map[string]int64
}
