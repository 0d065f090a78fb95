// Package link moves messages from one broker to another: consume, publish,
// await the confirm, acknowledge. Shovel and federation are built on it.
//
// A Link makes one Attempt after another to connect, and an Attempt runs a Pump,
// which moves the messages. A link's author is the user who defined it.
//
// Both ends speak AMQP through our own client. A local end is an in-process
// connection, so it has one code path with remote ones and its author's permissions.
//
// # Retrying
//
// A quorum queue counts each time that a message comes back to it, and drops the
// message at its delivery limit. So a Pump never requeues. It keeps a copy of each
// unacknowledged message, and retries from that copy over as many channels and
// connections to the destination as it takes. A message goes this way:
//
//	source -> waiting -> sent -> confirmed, and acknowledged at the source
//	             ^        |
//	             +--------+  the channel closed before an answer (destination.go)
//	             + parked +  refused; it waits while the others pass (parked.go)
//
// Messages go back only when the source connection ends. A source that offers
// wire.UncountedRequeue, as every local one does, does not count that either.
//
// # Invariants
//
//  1. With OnConfirm, a message is acknowledged at its source only after the
//     destination has confirmed it and not returned it.
//  2. A Pump lives no longer than its source connection, so no tag from an
//     earlier connection is ever acknowledged.
//  3. The copies exceed copyBudget by no more than one chunk or one message.
//  4. Messages that were never refused are published in the order of their delivery.
//  5. No status, log line or error holds a password.
//  6. Properties that cannot be parsed are sent as they are, for the destination to
//     judge. If it refuses them, the message is parked like any other.
//
// # Goroutines
//
// A Link has one, which runs one Attempt after another; Stop waits for it. A
// Pump takes deliveries on the source's reader and answers on the destination's.
// It has goroutines of its own to send, to supervise, to watch the backlog and
// to close a connection that it has opened itself.
//
// # Lock order
//
// Pump.settling, Pump.mu, Link.mu.
package link
