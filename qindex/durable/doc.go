// Package durable is a first-in, first-out queue in a directory, for one process. It
// is the broker's own log and index, msgstore and qindex, with nothing left to implement.
//
// [Queue.Append] returns once its messages are on disk. [Queue.Receive] hands out the
// oldest, which stays in the queue until [Queue.Ack]. All methods are safe for concurrent use.
//
// # Promises
//
//  1. What Append has returned for survives kill -9 and power loss. The messages of
//     one call are kept together or not at all.
//  2. Delivery is in order and at least once. A crash may bring back a message that
//     was received, or just acknowledged, and flags it as redelivered.
//  3. Damaged bytes are never delivered. Receive reports each loss as [ErrLost], and
//     Open fails on damage that it cannot put a number to.
//  4. Memory grows with the messages that were received and not acknowledged, and not
//     with those that wait. Their disk space comes back seconds after they are acknowledged.
//
// # Goroutines
//
// The store has three, which Close stops.
//
// # Lock order
//
// Queue.open, the store's Writer, then index.mu.
package durable
