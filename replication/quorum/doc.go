// Package quorum is the replicated queue type: a Raft group for each queue,
// whose entries the ledger applies, and whose leader serves the consumers.
//
// Every node opens every quorum queue, as a stand-in from package remote. Those
// that hold a replica also run its group (replicated.go). The replica that leads
// has a leader (leader.go), which turns the batches of all nodes into entries (apply.go).
// The comment in failover.go follows a change of leader from end to end.
//
// # Invariants
//
//  1. A publish is confirmed once a majority has synced it and the leader has applied it.
//  2. Time and consumers never enter the replicated state. The leader decides
//     what expires, overflows or is acknowledged, and proposes the removal.
//  3. Data that another member id wrote is dropped, and comes back by snapshot,
//     unless that member was the only voter.
//  4. An entry has all of its batch's messages that were not refused, or none if
//     a refusal has aborted a transaction.
//  5. A replica has one leader at most, which resigns before the replica is dropped.
//
// # Goroutines
//
// One for each replica that is being dropped. Close waits for them.
//
// # Lock order
//
// Type.mu, replicated.mu, leader.commanding, leader.admitting, leader.mu, then the ledger's locks.
package quorum
