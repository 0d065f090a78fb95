// Package front is what the broker's protocols share: all that a connection
// does between its socket and its session, apart from parsing and encoding.
//
// It lies below package broker and knows no frame or reply code. It reaches the
// core through a type parameter ([Source]), small interfaces that a
// *broker.Publisher satisfies ([Sender], [Settler]) and a function
// ([Config.Alarm]). It fails with the errors in errors.go, which a protocol puts
// into its own words.
//
//	server.go       accepts connections, and closes them at shutdown
//	conn.go         a connection's life: stop, eviction, teardown
//	interrupt.go    wakes the reader, to run a task or to stop
//	transport.go    gives deadlines to a transport that lacks them, such as a WebSocket
//	drain.go        reads the input to its end before the socket is closed
//	heartbeat.go    sends heartbeats, and notices a silent client
//	input.go        the read buffer
//	outbox.go       answers that wait for the writer, and consumers that have messages
//	writer.go       the writer's goroutine and its buffer
//	lend.go         sends large bodies without a copy
//	confirm.go      confirms in publish order
//	unacked.go      unacknowledged deliveries; timeout.go and throttle.go limit them
//	settlements.go  groups settled deliveries by source
//	alarm.go        blocks a publisher while the node is short of something
//	charges.go      charges a publisher's work to the memory budget
//	partial.go      half-received messages, and the admission of large ones
//	spare.go        reuses the memory of large messages
//	txspace.go      the memory and the file of an open transaction
//
// # Memory
//
// Whatever a client can make grow is charged to the node's budget first. When
// its part is used up, a connection does without, and does not wait for others:
//
//   - Socket buffers get small.
//   - Half-received messages and the bodies of open transactions go to files.
//   - Consumers with many unacknowledged deliveries get no more.
//   - A client that does not read its answers is not read from.
//
// # Invariants
//
//  1. Confirms are sent in publish order, and after whatever was put in the
//     outbox before their batch was sent.
//  2. An unacknowledged list is in order of tag, and a delivery leaves it to be
//     settled exactly once.
//  3. Adding to the outbox never blocks. The reader waits for the socket's other
//     direction only in [Outbox.AwaitRoom], to take the writer's lock, and to
//     close. So a client that publishes without reading goes on.
//  4. Every wait of the reader's in this package ends when the connection is
//     stopped, or has a time limit.
//  5. A connection that has ended holds no charge on any budget.
//  6. Nothing is allocated, locked or called indirectly for each message that
//     arrives whole, only for each batch.
//
// # Goroutines
//
// A connection has a reader, which runs the [Protocol] and owns its state, and a
// writer, which pulls deliveries from the queues and writes to the socket. Other
// goroutines reach the reader through [Conn.Interrupt] and [Conn.Stop], and the
// writer through the [Outbox]. A method belongs to the reader unless it says
// otherwise. Each listener has a goroutine, and so has each transport under
// [WithDeadlines]. [Server.Close] waits for all of them.
//
// # Lock order
//
// Writer.mu, the core's and the queues' locks, then Outbox.mu or Unacked.mu.
// heartbeat.mu comes before Outbox.mu. The other locks are leaves.
//
// # Adding a protocol
//
// example_test.go is a whole front end to copy, and broker/amqp a complete one.
// A protocol's package imports both this one and broker, so it goes beside
// broker/amqp.
//
//  1. Make a [Server], and give [Server.Serve] a listener and a function that
//     returns your [Protocol] for a [Conn]. Give a WebSocket to [Server.Start],
//     wrapped by [WithDeadlines].
//  2. In Protocol.Serve, log in and open a broker.Session. Then loop: parse all
//     that is whole in [Input.Unread], hand it to the core as one batch, and
//     call [Outbox.AwaitRoom] and [Conn.Fill].
//  3. To publish, call [Conn.AwaitNoAlarm], add the messages to a
//     broker.Publisher and to a [Batch], and call [Batch.Send]. Store a read's
//     publishes before its acknowledgements, and drop those if that fails.
//     Gather a message that is longer than [LargeBuffer] in a [Partial].
//  4. To consume, give the core a [Sink]. Its pull function reads from the
//     consumer, encodes to [Writer.Frames], and calls [Unacked.Track] before
//     those are flushed. Acknowledgements go through [Unacked.Settle] and
//     [Settlements.Send].
//  5. In Protocol.Leave, requeue what [Unacked.End] returns, cancel the
//     consumers, and close the session.
//  6. Count publishes, unroutable messages, deliveries and acknowledgements in
//     the broker.Channel's Activity, from which the API takes its rates.
package front
