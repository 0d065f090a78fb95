// Package forward is how the queue types of this module hand dead letters and
// due messages to the core. It is queue.Host's DeadLetter in bounded steps: each
// is paid for first, and a letter that cannot go yet holds up no other.
//
// The package has no goroutines and no locks.
package forward

import (
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// MaxReferences is about how many places in queues one write fills, unless it is
// a transaction or a single message. It keeps the log's lock for a few milliseconds.
const MaxReferences = 16 << 10

// PageBytes is the size from which a Search copies no further message.
const PageBytes = 4 << 20

// Host is a queue.Host that takes Rounds.
type Host interface {
	// Transfers returns the pool that pays for them.
	Transfers() *budget.Pool
	// Forward deals with as many of the first letters as make one write. After
	// an error none has left its queue, though other queues may have copies.
	Forward(*Round) error
}

// Round is some letters of one queue, in order.
type Round struct {
	Letters []queue.Letter
	// Source, if set, has the letters that go acknowledged by their IDs: in the same
	// write if one can hold both. Otherwise Forward returns once they are safe.
	Source queue.Queue
	IDs    []uint64
	// Why goes with that acknowledgement.
	Why leaving.Why
	// Charge covers Cost, which is what the caller holds. Forward raises both to
	// pay for routing. If it cannot for even one letter, it returns ErrUnpaid.
	Charge *Charge
	Cost   int64
	// Obstacles are what the queue's earlier letters wait for, so that later ones
	// do not overtake them. Forward adds to them, and the caller deletes those that clear.
	Obstacles map[uint64]Obstacle
	// Recipients has, by the ID of a letter, the ids of the queues that got it in a try that
	// failed. Forward maintains it, and the caller passes it on to the next Round.
	Recipients map[uint64][]uint64
	// Nacked says that the letters are publishes that their queue refused. They have
	// nowhere to wait, so a full queue is offered them and does as it sees fit.
	Nacked bool

	// Waits is the result. For each letter that was dealt with, it has the key
	// of the obstacle that keeps it in its queue, or zero if it went.
	Waits []uint64
}

// Obstacle is a reason for letters to wait, such as a full queue.
type Obstacle interface {
	// Cleared reports whether they are worth another try. It needs no lock held.
	Cleared() bool
}

// Refusal is one queue's refusal of one message of a batch.
type Refusal struct {
	Message int
	By      queue.Queue
}

// UnsentError is a queue type's answer to a batch of letters, when a full queue could not
// dead-letter some that it refused. The type has stored or passed on all others, and settled nothing.
type UnsentError struct {
	Type   queue.Type
	Unsent map[Refusal]bool
}

func (*UnsentError) Error() string { return "a full queue could not dead-letter what it refused" }
