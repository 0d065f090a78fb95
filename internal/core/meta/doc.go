// Package meta holds the broker's definitions (vhosts, exchanges, queues,
// bindings, users, permissions, policies and parameters) as a state machine,
// and the Log through which they change. [OpenLocal] keeps them in a bbolt
// file, a cluster feeds that same [Replica] from Raft, and [Backup] copies it.
//
// # Invariants
//
//  1. State does no I/O and reads no clock: the same commands give the same
//     results and the same changes, in the same order.
//  2. An object is younger than everything it refers to and never outlives it.
//     Creation order is therefore a safe order to build in, and its reverse a
//     safe order to tear down in.
//  3. A durable object refers only to durable objects.
//  4. Nobody sees a durable change before it is synced.
//  5. A queue id that anybody saw is never assigned again.
//  6. A Replica that has joined stores all of its state, so a restart changes
//     nothing, and replicas that applied the same commands are identical,
//     apart from the [Lineage] that each node keeps for itself, and from the
//     unlogged objects of a [Block], which no logged command can see.
//
// Objects that come out of the package share their maps and slices with the
// state and must not be modified. Objects that go in are copied.
//
// The package starts no goroutine: a caller of Submit does the work, for itself
// and for those waiting. Lock order: localLog.writing, then either
// localLog.waitingMu or localLog.stateMu.
package meta
