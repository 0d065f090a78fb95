// Package queue is the contract between the broker's core and its queue types.
//
// Work travels in batches and completes asynchronously, so that one callback
// can mean "synced" or "committed by a majority". Delivery ids are opaque,
// consumers grant credit, and any call may fail, since a queue may be remote.
//
// Every type implements [Type], [Queue] and [Consumer], and calls back through
// [Host] and [Sink]. [Placer], [Remote], [Shared] and [Barrier] are optional, and
// matter in a cluster.
//
// The package has no goroutines. A Join's lock is a leaf.
package queue

import (
	"errors"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// Errors that a queue's methods may return.
var (
	ErrDeleted  = errors.New("queue was deleted")
	ErrInUse    = errors.New("in use")
	ErrNotEmpty = errors.New("not empty")
	// ErrExclusive means that an exclusive consumer would not be alone.
	ErrExclusive = errors.New("in exclusive use")
	// ErrCancelled means that a batch's Cancel was closed before it was stored.
	ErrCancelled = errors.New("cancelled")
	// ErrStaleEpoch means that a Barrier refused what was routed in an earlier epoch.
	ErrStaleEpoch = errors.New(StaleEpochText)
	// ErrResharded is release 0.1's name for that.
	ErrResharded = ErrStaleEpoch
	// ErrUnavailable means that no reachable node serves the queue just now.
	ErrUnavailable = errors.New("is unavailable: its node is down, or too few of its replicas are up")
)

// StaleEpochText is ErrStaleEpoch's. Release 0.1 knows the error by it, so it must not change.
const StaleEpochText = "a sharded queue was resized while this node was out of touch"

// Type makes and feeds the queues of one x-queue-type.
type Type interface {
	// Open returns the queue that def describes, with any messages it has stored.
	// It must not call host before it returns.
	Open(def meta.Queue, settings Settings, host Host) (Queue, error)
	// Start follows the Open of every queue that existed at start-up.
	Start()
	// Apply does the part of a batch that concerns this type's queues, and may
	// block to hold the caller back. It keeps nothing of the batch. done is
	// called once, when that part is safe or has failed, and must not block.
	// refused lists, in order, the messages that a queue would not take.
	Apply(batch *Batch, done func(refused []int, err error))
}

// Placer is a Type whose queues are not simply where they were declared.
type Placer interface {
	// Place fills in the Home or the Members of a queue that is about to be created.
	Place(def *meta.Queue)
}

// Queue is one queue. Its methods are safe for concurrent use.
type Queue interface {
	Type() Type
	Configure(Settings)
	Status() Status
	// Starved reports whether a consumer of priority zero or more waits for a message.
	Starved() bool
	Consume(ConsumerOptions) (Consumer, error)
	// Get visits the first ready message, if there is one, along with the
	// number that remain. Unless noAck is set, it must then be settled.
	Get(noAck bool, visit func(d *Delivery, remaining int64)) (found bool, err error)
	// Search returns copies of messages, and changes nothing unless it takes them.
	Search(Search) (Page, error)
	// Purge discards the ready messages, durably, and returns their number.
	Purge() (int64, error)
	// Seal checks the conditions of a deletion, and keeps them true until
	// Delete, or until unseal is called.
	Seal(ifUnused, ifEmpty bool) (unseal func(), err error)
	// Delete ends the consumers and frees the messages, after the definition
	// is gone. It returns the number that were ready.
	Delete() int64
}

// Host is what a queue needs of the core.
type Host interface {
	// DeadLetter republishes letters and applies settle in the same atomic
	// write, if one can hold both. Otherwise, and if settle has no Queue, it
	// first waits until the letters are safe.
	DeadLetter(letters []Letter, settle Settlement) error
	// Use says that a client elsewhere used the queue, and how many consumers
	// it added or, if negative, took away.
	Use(consumers int)
}

// Remote is a Queue that another node may serve. Its Status may be a moment old.
type Remote interface {
	// CurrentStatus asks the serving node, after all earlier batches.
	CurrentStatus() (Status, error)
	Placement() Placement
	// Served reports whether a reachable node serves it, and Here whether that is this one. They take no lock.
	Served() bool
	Here() bool
	// Rearrange changes the replicas or the leader.
	Rearrange(Rearrangement) error
}

// Shared is a Queue that can serve callers who work for many queues.
type Shared interface {
	// Share has the queue dead-letter in the background from now on.
	Share()
}

// Placement says where a Remote queue is.
type Placement struct {
	// Leader is the node that serves it, or empty.
	Leader string
	// The rest is of replicated queues, as their leader last told it.
	Replicas     []Replica
	Term, Commit uint64
}

// Replica is one node's copy of a queue.
type Replica struct {
	Node string
	// A replica has no vote until it has caught up.
	Voter, Online bool
	// Stored is the last entry of the log that it is known to have.
	Stored uint64
}

// Rearrangement names a node in one of its fields.
type Rearrangement struct{ Add, Remove, Lead string }

// Reason is why a message left its queue undelivered, as x-death names it.
type Reason string

// The reasons.
const (
	Rejected Reason = "rejected"
	Expired  Reason = "expired"
	Overflow Reason = "maxlen"
	// Undeliverable messages came back more often than the delivery limit allows.
	Undeliverable Reason = "delivery_limit"
)

// Letter is a message to be dead-lettered.
type Letter struct {
	Content
	Reason Reason
}

// Unlimited stands for the absence of a limit or a time to live.
const Unlimited = -1

// OverflowMode says what a full queue does with another message.
type OverflowMode uint8

// The modes of x-overflow.
const (
	DropHead OverflowMode = iota
	RejectPublish
	RejectPublishDLX
)

// Settings are a queue's arguments and policies, resolved.
type Settings struct {
	// MessageTTL is in milliseconds. All three may be Unlimited.
	MessageTTL, MaxLength, MaxBytes int64
	Overflow                        OverflowMode
	// DeadLetters says whether discarded messages go to the Host.
	DeadLetters bool
	// DeliveryLimit is how often a replicated queue takes a message back, or Unlimited.
	DeliveryLimit int64
	// RewindWindow is for how many milliseconds messages are kept after they have left, and
	// RewindBytes bounds their bodies. Zero keeps none, and is no bound.
	RewindWindow, RewindBytes int64
	// RefusesMessages and RefusesConsumers are set while a deletion relies on the queue staying empty, or unused.
	RefusesMessages, RefusesConsumers bool
	// Frozen is set while a deletion can be undone. The queue then hands out nothing, and loses
	// nothing by itself. It is no part of the stable API.
	Frozen bool
	// The rest never change. A queue that Delays has messages expire after their Delay.
	Delays               bool
	MaxPriority          uint8
	SingleActiveConsumer bool
}

// NoLimits returns the settings that all others start from. A limit of zero lets
// nothing through, so each new one needs its Unlimited here.
func NoLimits() Settings {
	return Settings{MessageTTL: Unlimited, MaxLength: Unlimited, MaxBytes: Unlimited, DeliveryLimit: Unlimited}
}
