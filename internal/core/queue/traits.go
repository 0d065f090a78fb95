package queue

// Describer is a Type that says how its queues differ from plain ones. The core
// asks once, when it starts, and never goes by a type's name.
//
// A Type that is no Describer has none of the behaviours in [Traits], and is
// refused no argument for belonging to another type.
type Describer interface {
	Traits() Traits
}

// Traits are what the core must know of a queue type. The zero value describes
// a plain queue that takes only the arguments that are common to all types.
type Traits struct {
	// Arguments are those that it takes beside the common ones. A declaration of
	// a type that does not list one of them is refused if it has it.
	Arguments []Argument

	// DurableOnly refuses queues that are transient, exclusive, auto-delete or named by the server.
	DurableOnly bool
	// Replicated queues outlive the loss of a node. In a cluster they hold the
	// delayed messages, and only they can be the parts of a sharded queue.
	Replicated bool
	// AlwaysPersistent queues store every message on disk, whatever its delivery
	// mode. A message that is moved out of one stays persistent.
	AlwaysPersistent bool
	// CopiesBodies says that a body is copied in memory before it is stored, once
	// for all such queues, so that a publisher is charged for that.
	CopiesBodies bool
	// CountsReturns says that a requeue counts towards Settings.DeliveryLimit.
	CountsReturns bool
	// KeepsDeadLetters says that a queue can keep a dead letter until another has
	// taken it, which the dead-letter strategy "at-least-once" needs.
	KeepsDeadLetters bool
	// NoSharedPrefetch refuses consumers whose Window has a limit.
	NoSharedPrefetch bool
	// NoGetWithSingleActive refuses Get on a queue with Settings.SingleActiveConsumer.
	NoGetWithSingleActive bool
}

// Argument is a queue argument that only some types take. It is checked when a
// queue is declared, and compared when that is declared again. The type reads
// its value from the definition that Open is given.
type Argument struct {
	// Name is as clients write it, such as "x-max-priority".
	Name string
	// Check says what is wrong with a value. If it is nil, an argument that the
	// core knows keeps the core's check, and any other may have any value.
	Check func(value any) error
}
