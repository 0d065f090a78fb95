package queue

// Shard is a Queue that can hand keys over to others, and take them, in order.
// Each change of the ring in front of it is a generation, counted from 1.
type Shard interface {
	// Entrance returns a target for Message.Queues that stamps what passes.
	Entrance(Stamp) Queue
	// Turn durably moves the shard on to a generation, unless it is there
	// already, and returns how it stands. From then on it refuses messages of
	// earlier generations, and delivers the moved ones of this one.
	Turn(generation uint64) (Turn, error)
}

// Stamp says how a message was routed to a Shard.
type Stamp struct {
	// Generation is zero if it did not come through the ring.
	Generation uint32
	// Moved says that the generation before sent its key elsewhere.
	Moved bool
}

// Turn is how a Shard stands.
type Turn struct {
	Generation uint64
	// Earlier is about how many messages from before the turn are unsettled,
	// and zero exactly when none is.
	Earlier int64
}
