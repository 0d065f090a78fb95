// Package bench puts a verified load on any AMQP 0-9-1 broker and measures its
// throughput and latency. Run is one run; Measure repeats scenarios on brokers.
//
// Invariants:
//  1. A run fails if a message is lost, reordered, altered, or duplicated
//     without the redelivered flag.
//  2. Clock reads, locks, writes and wake-ups happen per batch, never per
//     message, so that the generator can share a machine with the broker.
//     The amqp091 driver is the exception: it works as applications do.
//  3. A run deletes only what it created, and never acknowledges a message
//     whose body it cannot verify.
//
// Goroutines: Run's caller prints and decides when the run is over. Each
// producer has one to publish, confirms and deliveries are handled on their
// connection's reader, and one per connection waits for it to fail. Run stops
// them all before it returns. In a load of operations, each client has one.
//
// Lock order: librarySession.mu, tally.mu. No I/O happens under tally.mu.
package bench
