package front

import (
	"errors"
	"fmt"
)

// ErrStopped ends a wait of a connection that was stopped. A Protocol returns it
// from Serve, and is then told the cause that was given to Conn.Stop.
var ErrStopped = errors.New("the connection was stopped")

// EvictedError is the cause with which Conn.Evict stops a connection.
type EvictedError struct{ Reason string }

func (e *EvictedError) Error() string { return e.Reason }

// StoreError is the cause with which a failed Batch stops its connection.
type StoreError struct{ Cause error }

func (e *StoreError) Error() string { return "messages could not be stored: " + e.Cause.Error() }

// SpillError reports that a spill file failed, and not for lack of room. The
// fault is the node's, and the connection should end.
type SpillError struct{ Cause error }

func (e *SpillError) Error() string {
	return "cannot hold the message until it is stored: " + e.Cause.Error()
}

// NoRoomError refuses a message that does not fit in the node's budget and
// cannot wait until it does. The connection may go on.
type NoRoomError struct{ Reason string }

func (e *NoRoomError) Error() string { return e.Reason }

func noRoomf(format string, args ...any) error {
	return &NoRoomError{Reason: fmt.Sprintf(format, args...)}
}
