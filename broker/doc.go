// Package broker is the core: vhosts, exchanges, queues, publishing and
// consuming, behind one API that checks permissions for every front end.
//
// Definitions change only through the metadata log: a method submits a
// command, and the tables that publishers read follow what comes back. Queue
// types are plugged in through package queue, and are told apart only by their
// queue.Traits; queuetype_test.go is the recipe for one. The core knows no frame,
// delivery tag or reply code, and returns an *Error with a Kind instead.
//
// This package has the tables, the router and the sessions. What needs none of
// those is below it, in internal/core: policy resolves arguments and policies,
// access has principals and their rights, move runs moves, and route matches
// one exchange's bindings.
//
// # A message's way
//
// A front end opens a [Session], and gives messages to a [Publisher]. That
// checks them, has its router follow the exchanges to the queues, and hands one
// batch to each queue type, whose callback becomes the confirm. Later the queue
// wakes a [Consumer], the front end reads deliveries from it, and their
// settlements go back through the Publisher.
//
// Five things reuse that way, and so work for every queue type:
//
//   - A dead letter is routed again when its queue hands it to the core (forward.go).
//   - A delayed message waits in a queue of its exchange's own, and is routed
//     like a dead letter when it expires there.
//   - A move ([Session.StartMove]) takes messages out of a queue, and commits them
//     elsewhere like a client's transaction.
//   - A sharded queue is a hash exchange in front of quorum queues. The router
//     stamps what passes with the ring's epoch, so that each key keeps its
//     order through a [Handover].
//   - Events (events.go) and the firehose's copies (trace.go) are published by the
//     broker itself, after the fact (outlet.go).
//
// What spans brokers registers itself as [Cluster], [Shards] or [Links], so
// that neither the core nor a front end imports it.
//
// # Invariants
//
//  1. The tables mirror the log's state, and change only in an update (update.go),
//     which matches no policy and opens no queue under Broker.mu.
//  2. A queue's messages are freed only after its definition is gone for good.
//  3. A publisher routes a batch from a copy of the tables that does not change
//     meanwhile, with no lock (readers.go), and calls no queue while it does.
//  4. In a cluster, a batch is routed only after a lease has shown the tables to
//     be current (lease.go), and a deletion's condition holds until it is decided (mark.go).
//
// # Goroutines
//
// One for each move of messages, each change whose outcome is unknown, each outlet
// that has messages, and each deletion that asks other nodes for counts. A timer
// for each queue with x-expires, each mark, each deletion that must be tried
// again, and each session whose principal expires. Up to maxBackgroundChanges
// delete queues. Close waits for any that are at work, and the others do nothing more.
//
// # Lock order
//
// vhost.declaring, the log's apply, Broker.mu or a pass, then a queue type's locks or
// Queue.mu. After any of those, Broker.sessionsMu and then Session.mu. Only
// vhost.declaring is held across meta.Log.Submit. alarms.mu,
// backgroundChanges.mu and epoch.mu take no other lock but outlet.mu, which is a leaf.
package broker
