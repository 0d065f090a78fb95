package queue

// Barrier is a Queue that keeps order across a change in how messages are routed
// to it. Each routing is an epoch, counted from 1. In the fields and methods that
// release 0.1 named, an epoch is a generation, and the start of one is a turn.
//
// The queue knows nothing of why the routing changes. It does three things:
//
//   - It holds back the messages that are stamped as moved, until their epoch begins.
//   - Once an epoch has begun, it refuses the messages of earlier ones.
//   - It tells how many messages from before the epoch are still unsettled.
//
// Sharded queues are built on that: see the handover in package broker.
type Barrier = Shard

// Shard is release 0.1's name for a Barrier.
type Shard interface {
	// Entrance returns a target for Message.Queues that stamps what passes.
	Entrance(Stamp) Queue
	// Turn durably begins an epoch, unless the queue is there already, and returns how it stands.
	Turn(generation uint64) (Turn, error)
}

// Stamp says how a message was routed to a Barrier.
type Stamp struct {
	// Generation is the epoch of that routing, or zero if the message is of none.
	Generation uint32
	// Moved says that the epoch before sent such messages elsewhere.
	Moved bool
}

// Turn is how a Barrier stands.
type Turn struct {
	// Generation is its latest epoch.
	Generation uint64
	// Earlier is about how many messages from before that are unsettled, and zero exactly when none is.
	Earlier int64
}
