// Package dispatch serves the messages of a queue to its consumers, and applies
// its limits and expiry. Every queue type composes a [Dispatcher], and adds only
// how a change is made safe: a classic queue writes it to the log, and the
// [Leader] of a replicated queue proposes it.
//
// The type stores what an [Admission] lets in, and calls [Dispatcher.Added]. From
// there on the Dispatcher does the rest:
//
//   - pump.go hands ready messages to the consumers that have credit (credit.go).
//   - consumer.go keeps them in a mailbox until the front end reads them.
//   - settle.go takes them back, or has them removed.
//   - reap.go sees off those that expire, overflow or are rejected, as dead letters.
//
// # Invariants
//
//  1. A message that has left the ready state is in exactly one place: a
//     consumer's mailbox, with a client, or among the dying.
//  2. After every change, pump leaves no ready message that a consumer with
//     credit could take, but for shared credit that waits for Resume, and while
//     a full dying list is being reaped.
//  3. A dead letter leaves its queue in the same write that republishes it,
//     or else only after it is safe in the other queues.
//  4. Any other message that no consumer took is counted by countDrop.
//  5. Dead letters are paid for before they are copied, and only a reaper that
//     holds no memory waits for any.
//
// # Goroutines
//
// Work runs on its caller's goroutine, and a queue has none of its own. All of a
// [Pool] share one timer, up to maxWakers that pump, maxReapers that dead-letter
// and maxPagers that wait for an index. Close stops them and waits.
//
// # Lock order
//
// The ledger's Tx, one queue's lock, then workers.mu or whatever a Sink takes.
// The Host is given letters with no lock held.
package dispatch
