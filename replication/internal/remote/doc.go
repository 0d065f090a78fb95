// Package remote reaches a queue wherever it is served: a classic queue on
// another node, or the leader of a quorum queue. A Gateway stands in for the
// queue on the client's node, and a Server for the clients on the queue's.
//
// A Server announces each queue that it starts to serve. If the queue is
// replicated, every Gateway answers by attaching its consumers with their
// outstanding deliveries, and by sending its unanswered batches again. Deliveries
// start once all have answered. The comment in replication/quorum/failover.go follows
// a change of leader from end to end.
//
// # Terms
//
//   - A link is a Gateway's end of its connection to a Server, and a session is the
//     Server's end. All queues of the two nodes share it.
//   - An Offer is one spell of serving a queue, from its announcement until it is
//     withdrawn. A route is the link and the Offer by which a Gateway reaches a queue.
//   - An attachment is what one session has of one Offer: consumers, deliveries and seals.
//   - A delivery is outstanding from when a client gets it until the client settles
//     it. To claim it is to ask for it back after the route has changed.
//   - A bundle is a batch's messages, encoded once for all its queues (bundling.go).
//   - A part is one queue's share of a batch. Its floor is the number of the oldest
//     part that is unanswered when it is sent.
//   - A tenure is a run of deliveries to single active consumers in which no node
//     lost any. A node that has missed one is evicted: see tenure.go.
//
// # Invariants
//
//  1. Each delivery belongs to one connection between two nodes. When that
//     ends, the delivery is requeued, and may be claimed again. Those of a
//     replicated queue's single active consumer wait for the next connection,
//     and once another consumer has been served they cannot be claimed.
//  2. Batches for a replicated queue are numbered and kept until they are
//     answered, or it has had no leader for 15 s. Those for any other fail with
//     their connection.
//  3. A consumer's unread deliveries and a queue's unanswered batches are bounded,
//     and so are the recent batches of all queues together: see transit.go.
//  4. No reader waits for the store, a lease or a bundle: see backlog.go.
//
// # Goroutines
//
// A Server has one that reports the counts of the queues that changed.
// Each lane of a connection has a reader at both ends (lane.go). A session also has a
// pump for deliveries, one for its backlog, and one for each call that may wait. A parked
// attachment has one for its grace period. Close waits for them. A node's link to
// itself mostly runs on its callers' (local.go).
//
// # Lock order
//
// A mailbox's handling lock, and then either of these chains. Gateway.mu, Queue.mu,
// link.lending. session.mu, tenureState.mu, the Backend's locks, then session.wakeMu or
// Server.mu. A local answer takes the first chain under none of the second but the
// leader's lock on admission.
package remote
