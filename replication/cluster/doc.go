// Package cluster makes nodes into one broker: it forms and keeps the
// membership, replicates the definitions through Raft group zero, and plugs in
// the queue types that reach across nodes. A node that runs alone uses it too,
// with no network, for its quorum queues.
//
// # Terms
//
//   - The roster is the list of members. It is stored in the definitions (roster.go).
//   - A run is one life of a node's process, from its start to its end.
//   - A lease is a node's right to act on its own copy of the definitions. It rests
//     on grants from a majority (lease.go).
//   - A change has spread once no node can hold a lease without having applied it.
//   - A member is away once a majority has recorded that its lease has run out (away.go).
//   - An unlogged queue is a transient one that the nodes keep only in memory. It belongs
//     to a block, which its node owns and the others follow (unlogged.go).
//   - A job, such as a shovel, is work that just one member must run (jobs.go).
//   - A member is dropped when an operator forgets it, an empty node replaces it, or
//     a forced recovery leaves it out. It is dismissed once it knows that (dismissal.go).
//   - A fence is a survivor's record of whom a forced recovery dropped (fence.go).
//   - A census asks every member which replicas it has. A quorum queue is stranded
//     if the census finds no majority for it (census.go).
//
// # Invariants
//
//  1. A member id stands for one data directory's Raft state. A node that has
//     lost that joins under a new id, so it never votes with a gap in its memory.
//  2. The roster is a definition like any other. A change to it counts only if it
//     was made to the latest roster, so no id is given out twice.
//  3. A change of definitions takes effect once at most (proposals.go), and is
//     answered once it has spread (lease.go).
//  4. A cluster is founded only when all configured peers say that there is none.
//  5. A majority decides who is away, and a job has one runner.
//  6. The cluster uses only the features that all its members have (features.go).
//  7. A node with a lease has every unlogged queue and binding that was answered.
//
// # Goroutines
//
// There is one for each kind of maintenance (maintenance.go), and there are readers
// for each peer and relayed connection. Close waits for them. Leave starts one that
// ends with Close, as does each change that times out. Those that wait for something
// on this node use await (wait.go).
//
// # Lock order
//
// Cluster.changing or unlogged.opening, definitions.applying, unlogged.mu, the core's locks,
// Cluster.broadcasting, then jobs.mu. Cluster.mu, leases.mu, proposals.mu, link.mu and
// network.mu come after those, and notifier.mu is last.
package cluster
