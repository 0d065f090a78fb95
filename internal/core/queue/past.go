package queue

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/base/leaving"
)

// A queue's past is the messages that have left it and are still kept: for its
// RewindWindow, or for the time in which a purge can be undone. Nothing in this
// file is part of the stable API. All times are Unix milliseconds.

// Errors that the methods for a past may return.
var (
	ErrNoPast        = errors.New("cannot keep or rewind messages while a member of the cluster runs release 0.1")
	ErrTooManyPurges = errors.New("has too many purges that can still be undone")
)

// Past makes a Search one of the queue's past, in the order in which that was queued. All parts that are set must fit.
type Past struct {
	// Since is the earliest arrival. A message whose arrival is not known goes by when it left.
	Since int64        `json:",omitempty"`
	Why   *leaving.Why `json:",omitempty"`
	// Purge is the At of an UndoablePurge.
	Purge int64 `json:",omitempty"`
	// PurgeSize is its Size, for reports. It selects nothing.
	PurgeSize int64 `json:"-"`
	// Rewind queues the messages again instead of returning them, and takes them out of the past.
	Rewind bool `json:",omitempty"`
	// Hold keeps the past from shrinking for some seconds, except for lack of disk space. Rewind does so too.
	Hold bool `json:",omitempty"`
}

// Left says when and why a message of the past left its queue.
type Left struct {
	// It left between Earliest and Latest.
	Earliest, Latest int64
	Why              leaving.Why
}

// Kept sums up a queue's past.
type Kept struct {
	// Bytes are those of the bodies.
	Messages, Bytes int64 `json:",omitempty"`
	// Since is when the first of them left.
	Since int64 `json:",omitempty"`
	// Purge is the latest that can still be undone, if any.
	Purge UndoablePurge `json:",omitzero"`
}

// UndoablePurge is a purge whose messages are kept Until some time. It is known by its At.
type UndoablePurge struct {
	At, Until int64
	// Size is how many messages it removed, and Messages how many of those are kept.
	Size, Messages int64
}

// Keeper is a Queue that can have a past.
type Keeper interface {
	// PurgeUndoably is Purge, but keeps the messages for a time, whatever the RewindWindow.
	PurgeUndoably(keepFor time.Duration) (UndoablePurge, error)
	// GiveWay has the queue give up the oldest share of its past, from 0 to 1, on all its nodes. It does not block.
	GiveWay(share float64)
}
