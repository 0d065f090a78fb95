// Package amqp serves AMQP 0-9-1 on top of the broker's core. Frames, delivery
// tags and reply codes end here. What all protocols share, from socket buffers and
// memory budgets to the order of confirms, is in package internal/front.
//
// Each read from a socket is one batch: its publishes go to the store in one
// write, straight from the read buffer, and its acknowledgements in another. A
// batch that reaches very many queues goes in parts. Links on this node connect
// through a pipe ([Server.Connect]), and are served like any client.
//
// To follow a message, start in frames.go, and go on to publish.go, deliver.go and
// settle.go. What is done for the sake of particular clients is in quirks.go.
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
// They are those of package front. A connection's reader owns its protocol state,
// and its writer runs deliver.go. Server.Close waits for all.
//
// # Lock order
//
// The package has no lock of its own.
package amqp
