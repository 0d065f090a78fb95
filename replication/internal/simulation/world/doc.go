//go:build simulation

// Package world simulates a whole cluster with its clients, on fake disks, a
// fake network and the clock of a testing/synctest bubble. It runs only as the
// tests of the folder above build it. See docs/internals/testing.md.
//
// A seed draws a mix of workloads (work_*.go) and faults (fault_*.go). Clients
// write what they see into a history for each queue. One goroutine inflicts
// fault after fault, and then lets all drain. The audit checks each event as it
// happens where it can, and the rest at the end. The first violation prints its
// report and ends the process.
//
// # Terms
//
//   - An actor is a client, an administrator or the inflicter of faults. Actors come in
//     two groups, producers and consumers, each of which can be suspended (actor.go).
//   - A subject is the workload, or other source, that an event belongs to (timeline.go).
//   - A cluster is whole when every node serves and every Raft group has all its voters (replicas.go).
//   - A target is the node that a fault strikes (aim.go), and a promise is the service
//     that the others owe meanwhile (service.go).
//   - A message is owed from its confirm until a consumer acknowledges it, unless it has
//     an excuse: a reason for its loss that the broker's promises allow (harm.go).
//
// # Invariants
//
//  1. Faults stay within the promises: some replica has each confirmed message intact.
//  2. A client never abandons a request while its node may still act on it. So
//     whatever happens after an answer is the broker's doing.
//  3. A moment is unique, so any two events have an order.
//
// # Goroutines
//
// Those of a node belong to its bubblesync.Process. Other code reaches into a
// node only through ask, since the node may be paused, hung or dead. Each actor has
// a goroutine, and a stream of random numbers of its own.
//
// # Lock order
//
// world.mu guards all that is recorded. It is a leaf but for timeline.mu, and
// nothing sleeps under either.
package world
