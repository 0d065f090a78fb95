// Package amqp serves AMQP 0-9-1 on top of the broker's core. Frames, delivery
// tags and reply codes end here.
//
// Each read from a socket is one batch: its publishes go to the store in one
// write, straight from the read buffer, and its acknowledgements in another. A
// batch that reaches very many queues goes in parts. Links on this node connect
// through a pipe ([Server.Connect]), and are served like any client.
//
// # Memory
//
// Whatever a client can make grow is charged to the node's budget first. When
// its part is used up, a connection does without, and does not wait for others:
//
//   - Socket buffers get small (input.go, writer.go).
//   - Half-received messages and the bodies of open transactions go to files
//     (holding.go, tx.go), and are read back in turn to be written.
//   - Channels with many unacknowledged deliveries get no more (throttle.go).
//   - A client that does not read its answers is not read from (outbox.go).
//
// # Invariants
//
//  1. A connection's requests take effect in the order they were sent, except
//     that a publish may overtake an acknowledgement from the same read. No
//     acknowledgement counts after a publish that closed its channel.
//  2. Confirms are sent in publish order, and after the message's return.
//  3. A delivery is on its channel's unacknowledged list before the client can
//     have all of it, and leaves that list to be settled exactly once.
//  4. The reader waits for the socket's other direction only when the outbox
//     is full, for basic.get and to close, so a client that publishes without
//     reading goes on.
//  5. A connection that has ended holds no charge on any budget.
//
// # Goroutines
//
// A connection has a reader, which owns its protocol state, and a writer, which
// pulls deliveries from the queues. Other goroutines reach the reader through
// interrupt and the writer through the outbox. Server.Close waits for all.
//
// # Lock order
//
// writer.mu, the core's and the queues' locks, then outbox.mu or unacked.mu.
package amqp
