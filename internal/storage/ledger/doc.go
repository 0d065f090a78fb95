// Package ledger is the stored state of a node's queues: their messages in
// msgstore, and their order in qindex. It defines the records, replays them
// and checkpoints the indexes. It knows no consumer, name or policy.
//
// A [Queue] has one lane, with one index, for each priority in use. A classic
// queue changes through a [Tx]. A replicated one changes as its [Replica]
// applies [Command]s, from a Raft log that is kept in the same store.
// [Ledger.Backup] copies a ledger that is in use, and a [Repair] copies what
// survives of a damaged one into a new one.
//
// # Invariants
//
//  1. Whatever changes which messages a queue holds runs under the store's
//     Writer, so a checkpoint sees it together with its records or not at all.
//     Taking and requeueing change no reference, and need only the queue's lock.
//  2. A Tx is one flush: a crash keeps all of it or none.
//  3. The definitions say which queues exist. A queue that they have deleted is
//     dropped after a restart, so deleting one needs no record.
//  4. A replica never drops a damaged message by itself. The message is a [Want]
//     until a peer's copy mends it or a Command removes it.
//  5. Whatever changes a lane or its replica notes that, since a checkpoint saves
//     no other (changes.go).
//  6. Index pages are read with no lock held (paging.go), but for a new leader's
//     claims, the end of a snapshot, a seam, and a message that is found damaged.
//
// # Goroutines
//
// One sweeper releases purged messages and shrinks idle queues. Close stops it.
//
// # Lock order
//
// The store's Writer, then one Queue at a time, then any of the leaves: the table
// of damaged messages, the lists of changes and the published lanes.
package ledger
