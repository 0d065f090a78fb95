// Package dispatch serves the messages of a queue to its consumers, and applies
// its limits and expiry. Every queue type composes a [Dispatcher], and adds only
// how a change is made safe: a classic queue writes it to the log, and the
// [Leader] of a replicated queue proposes it.
//
// The type stores what an [Admission] lets in, and calls [Dispatcher.Added]. The
// message is then ready. It is taken when it leaves the ready ones, and stays in
// the store until it is removed. The Dispatcher does all of that:
//
//   - dispatch.go follows every change. It hands ready messages to the consumers
//     that have credit (credit.go), in rotation (rotation.go).
//   - consumer.go keeps them in a consumer's mailbox until the front end reads them.
//   - settle.go takes them back, or has them removed.
//   - evict.go deals with the evicted: the messages that were taken because they
//     expired, overflowed, were rejected or came back too often. They leave as dead
//     letters, a round at a time (round.go), or are dropped.
//   - retry.go keeps the evicted that cannot leave yet. With too many of those the
//     queue is blocked, and takes live messages ahead of dead ones (ahead.go).
//   - refused.go dead-letters messages that the queue refused, and so never stored.
//   - past.go has messages kept after they leave, and rewind.go finds them and queues them again.
//
// # Invariants
//
//  1. A taken message is in exactly one place: in a consumer's mailbox, with a
//     client, or among the evicted.
//  2. After every change, no message is ready that a consumer with credit could
//     take. There are exceptions while shared credit waits for Resume, the active
//     consumer yields to another, the evicted are at their limit, or the next
//     message waits for its index page, its mending or a barrier.
//  3. A dead letter leaves its queue in the same write that republishes it,
//     or else only after it is safe in the other queues.
//  4. A message that reaches neither a consumer nor another queue is counted (drop.go).
//  5. The evicted are paid for before they are copied, and only a forwarder that
//     holds no memory waits for any. Copies of the refused have a bound instead.
//
// Test builds assert the first three (check.go, round.go), and that nobody waits
// for memory while holding some.
//
// # Goroutines
//
// Work runs on its caller's goroutine, and a queue has none of its own. What no
// caller waits for goes to the workers of the [Pool], which share one timer: up to
// maxWakers dispatch at a wake-up, maxForwarders send dead letters, and maxPagers
// wait for an index. One reads the queues' oldest messages (oldest.go), and one
// trims their pasts (past.go). Close stops them and waits.
//
// # Lock order
//
// The ledger's Tx, one queue's lock, then finder.mu or trimmer.mu and workers.mu, or whatever a Sink takes.
// The Host is given letters with no lock held.
package dispatch
