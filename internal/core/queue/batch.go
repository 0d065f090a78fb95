package queue

import (
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

// Content is a message as it is stored and delivered: its Exchange, RoutingKey and
// HiddenKeys, the publisher's Properties and Body, and the broker's annotations.
// A queue type keeps all of it.
type Content envelope.Envelope

// Envelope returns c as the storage knows it.
func Envelope(c *Content) *envelope.Envelope { return (*envelope.Envelope)(c) }

// Message is routed Content.
type Message struct {
	Content
	// Queues are distinct, and may be of several types.
	Queues []Queue
	// TTL is in milliseconds, or Unlimited.
	TTL int64
	// Delay counts instead in a queue that Delays.
	Delay      int64
	Priority   uint8
	Persistent bool
	// Rewound has it delivered as redelivered. It is no part of the stable API.
	Rewound bool
	// Stamp is set by a Barrier's entrance, for the node that serves the queue.
	Stamp Stamp
}

// Outcome is what becomes of a delivered message.
type Outcome uint8

// The outcomes.
const (
	// Ack removes it.
	Ack Outcome = iota
	// Requeue returns it to its place.
	Requeue
	// Reject dead-letters it, or else removes it.
	Reject
	// Unseen returns it as if it had never been delivered.
	Unseen
)

// Settlement ends deliveries of one queue. Each is settled exactly once.
type Settlement struct {
	Queue Queue
	// Consumer gets its credit back. It is nil for what came from Get.
	Consumer Consumer
	Outcome  Outcome
	// Why is the cause of death, for the Ack of dead letters. It is no part of the stable API.
	Why leaving.Why
	IDs []uint64
}

// RequeueAll is what becomes of the settlements of a transaction that is called
// off after their client has given the deliveries up.
func RequeueAll(settlements []Settlement) {
	for i := range settlements {
		settlements[i].Outcome = Requeue
	}
}

// Mode says how a Batch's parts depend on each other.
type Mode uint8

// The modes.
const (
	// Independent parts may survive a crash without each other.
	Independent Mode = iota
	// Transaction applies all parts or none: one refused message fails all.
	Transaction
	// Transfer moves messages between queues atomically. It is never held
	// back, and goes on without any message that a full queue refuses. It
	// fails whole if a queue is sealed. If a queue dead-letters what it
	// refuses, the settlements follow that, in a write of their own.
	Transfer
)

// Batch is messages to add and deliveries to settle.
type Batch struct {
	Messages    []Message
	Settlements []Settlement
	Mode        Mode
	// Shares is nil, or has one for each message. It lets queues of different types,
	// or that get the message in different batches, keep one copy. It is no part of the stable API.
	Shares []bundle.Share
	// Strict makes a queue that is unavailable an error, and not a refusal.
	Strict bool
	// Cancel ends a wait for the store, and may be nil.
	Cancel <-chan struct{}
	// Stalled, if set, is told when a wait for disk space begins and ends.
	Stalled func(stalled bool)
	// Impatient makes a full disk an error, and not a wait. None of the messages is stored then.
	Impatient bool
	// Refusing, if set, may be told which queue refuses a message, before the batch is
	// done. It must not block.
	Refusing func(message int, by Queue)
	// Awaits, if set, reports whether the sender keeps what a queue refuses, until that
	// has room. The queue then dead-letters none of it, and a Transfer fails whole.
	Awaits func(by Queue) bool
	// Stored, if set, may be told of a queue that has stored all that it did not refuse,
	// before the batch is done. That tells it apart if another fails. It must not block.
	Stored func(by Queue)
}
