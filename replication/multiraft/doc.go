// Package multiraft runs all of a node's Raft groups, on etcd's RawNode, over
// the node's one log: the entries of all groups in a round share one write, one
// sync, and one frame to each peer (frames.go). Most only name their bodies, which
// come in bundles that all groups share (attach.go).
//
// A group ticks only while it is awake, and quiesces when it has nothing to do.
// Whether a node is alive is known from its control connection, so a quiesced group
// sends and writes nothing, and a leader's death is acted on as soon as that
// connection closes. The comment in replication/quorum/failover.go follows a change
// of leader from there to the clients.
//
// The engine knows no state machine. A group's is behind one interface (state.go),
// and its Spec says how the group behaves. Group zero is the control group, whose
// entries never wait behind those of the ordinary groups.
//
// # Terms
//
//   - A body is a payload that an entry carries, and that the ledger keeps until a
//     later entry removes it. Here a message is what one Raft sends to another.
//   - A peer is reached by a data connection, for the ordinary groups' entries, and
//     a control connection for all else (outbox.go).
//   - A replica is evicted when it learns that it is no member (evict.go).
//   - A damaged body is mended with a peer's copy (mend.go). A replica that has lost
//     Raft state is rebuilt (rebuild.go). A group that has lost its majority is
//     reseated on one survivor, and the seam is where its new history starts (reseat.go).
//
// # Invariants
//
//  1. No vote or acknowledgement of entries leaves before its sync.
//  2. A replica that has lost Raft state serves nothing until the leader has
//     removed it, and votes only if it is one of two. It then returns empty, as
//     a learner. An empty one never votes.
//  3. A Machine leads only after it has applied an entry of its own term.
//  4. Memory holds a bounded tail of applied entries. A follower that needs
//     older ones gets a snapshot, on a connection of its own. Bodies that groups
//     share come ahead of that, for all of them together (joint.go).
//  5. One budget bounds what waits for a peer, and one what waits for the disk,
//     whatever the number of groups. The appends of the control group wait for neither.
//  6. A damaged body is fetched from a peer. No entry or snapshot leaves
//     without it, and it is removed only once no voter has it intact.
//
// Test builds check these: see invariants.go.
//
// # Goroutines
//
// A few loops share the groups. Each owns its groups' RawNodes and calls their
// Machines, and all others post work to it.
// One goroutine watches the disk's free space. Each peer has four readers, and
// each snapshot a sender. A group has one while its state machine is prepared or
// its log is emptied, and one while any of its bodies is damaged. Close waits for
// all but the readers that the transport owns.
//
// # Lock order
//
// A dataPipe's lock is held while it sends. Those of the Engine, its room, and a
// loop's tasks and intake are leaves.
package multiraft
