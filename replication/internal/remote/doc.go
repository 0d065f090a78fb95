// Package remote reaches a queue wherever it is served: a classic queue on
// another node, or the leader of a quorum queue. A Gateway stands in for the
// queue on the client's node, and a Server for the clients on the queue's.
//
// A Server announces each queue that it starts to serve. Every Gateway answers
// by attaching its consumers with the deliveries that they hold, and by sending
// its unanswered batches again. Deliveries start once all have answered.
//
// # Invariants
//
//  1. Each delivery belongs to one connection between two nodes. When that
//     ends, the delivery is requeued, and may be claimed again. Those of a
//     replicated queue's single active consumer wait for the next connection,
//     and once another consumer has been served they cannot be claimed: see tenure.go.
//  2. Batches for a replicated queue are numbered and kept until they are
//     answered, or it has had no leader for 15 s. Those for any other fail with
//     their connection.
//  3. A consumer's unread deliveries and a queue's unanswered batches are bounded,
//     and so are the recent batches of all queues together: see transit.go.
//
// # Goroutines
//
// A Server has one that reports the counts of the queues that changed.
// Each connection has a reader at both ends, and at the Server's a pump for
// deliveries and a goroutine for each call that may wait. A parked attachment
// has one for its grace. Close waits for them.
//
// # Lock order
//
// Gateway.mu, then Queue.mu. session.mu, succession.mu, the Backend's locks,
// then session.wakeMu or Server.mu.
package remote
