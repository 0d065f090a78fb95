// Package ledger is the stored state of a node's queues: their messages in
// msgstore, and their order in qindex. It writes the records, replays them and
// checkpoints the indexes. It knows no consumer, name or policy.
//
// A [Queue] has one lane, with one index, for each priority in use. A classic
// queue changes through a [Tx] or, beside other writers, a [Draft]. A replicated one
// has a [Replica], which keeps its Raft log in the same store and applies that to the
// queue's one lane.
//
// The ledger joins parts that are defined in the packages beside it:
//
//   - records has the kinds of record, and their bytes. envelope has a message's.
//   - raftlog has the Raft log, and queuemachine the commands in it and what they do.
//   - repair copies what survives of a damaged ledger into a new one, through a [Loader].
//
// # Where to start
//
// Two comments explain a whole mechanism, with an example. That of [Tx] says how a
// change survives a crash whole, and the one in catchup.go how a follower gets the
// messages that it has missed. Above this package, three more go on from here: the
// doc comment of internal/core/dispatch on who takes messages, credit.go there on
// how many, and broker/forward.go on how a dead letter moves in one Tx.
//
// # Terms
//
//   - A message is ready until it is taken, and taken until it is settled or requeued.
//     It is taken ahead if it lies past its lane's cursor (scan.go).
//   - A checkpoint saves the lanes (checkpoint.go), and replay reads the records
//     after it at start-up (replay.go). A snapshot is Raft's: what catching up sends.
//   - A message that has left may be kept in its queue's past, until it is forgotten or
//     rewound (past.go).
//   - To sweep is to release the records of purged and forgotten messages (purge.go).
//   - A damaged index is rebuilt from the log (rebuild.go). A replica's damaged message
//     is mended with a peer's copy (want.go, copies.go). A repair is of the whole
//     ledger, on a stopped node.
//   - A seam starts a replica's history anew, once its majority is lost (seam.go).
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
//     until a peer's copy mends it or a committed command removes it.
//  5. Whatever changes a lane or its replica notes that, since a checkpoint saves
//     no other (changes.go).
//  6. Index pages are read with no lock held (paging.go), but for a new leader's
//     claims, the end of a snapshot, a seam, and a message that is found damaged.
//  7. A message has the same number in its record as in its lane's index.
//
// Test builds assert the seventh, and the fifth for replicas and for lanes that go.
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
