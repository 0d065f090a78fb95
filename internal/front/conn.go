package front

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// closeTimeout bounds each step of a teardown that waits for the client or the disk.
const closeTimeout = 2 * time.Second

// Protocol is a front end's side of one connection. The reader calls the first
// four methods once each, in this order.
type Protocol interface {
	// Serve runs the connection from its handshake on, and returns why it ended.
	Serve() error
	// Leave gives up all that the connection holds in the broker. The confirms
	// that were on their way have been waited for, and the writer still runs.
	Leave()
	// SendClose puts what the client is told of the cause into the outbox.
	// Whatever is added later is dropped.
	SendClose(cause error)
	// AwaitClose reads what the client still sends, most simply by Conn.Drain.
	// The socket is closed when it has returned and the writer has ended.
	AwaitClose(cause error)

	// SendBlocked is told why the node takes no publishes from the client, and,
	// with no reason, that it does again. It may run on any goroutine, and must not block.
	SendBlocked(reason string)
}

// Conn is one client's connection.
type Conn struct {
	In     Input
	Out    Outbox
	Writer Writer

	server   *Server
	socket   net.Conn
	protocol Protocol

	// life ends when the connection is stopped. cause is set before that.
	life     context.Context
	endLife  func()
	stopOnce sync.Once
	cause    error

	tasksMu sync.Mutex
	tasks   []func()

	heartbeat heartbeat
	blocked   atomic.Bool

	// The rest is the reader's own.

	// shrinking says that a timer will take the large read buffer and the spare back.
	shrinking bool
	spare     spare
	// charged is what the connection has of Memory.Clients, and writing what it has of Memory.Writes.
	charged, writing int64
	// admitted says that a Partial has passed the alarms, and is being written.
	admitted bool
	// partials counts the half-received messages, and transactions those that hold a message.
	partials, transactions int
	// noRoomSince is when the search for room for a Partial began to fail.
	noRoomSince time.Time
	// drainUntil is when a closing connection stops reading.
	drainUntil time.Time
}

func newConn(s *Server, socket net.Conn) *Conn {
	c := &Conn{server: s, socket: socket}
	c.life, c.endLife = context.WithCancel(context.Background())
	c.In.init(c.life, socket, &s.Memory)
	c.Out.init(c.life.Done(), s.Memory.Answers)
	c.Writer.init(c)
	c.spare.allowance = s.Memory.ReadBuffers
	return c
}

// Socket is for the connection's addresses and TLS state. Reading, writing and
// deadlines are the Conn's business.
func (c *Conn) Socket() net.Conn { return c.socket }

// Stop ends the connection, from any goroutine. The first cause counts.
func (c *Conn) Stop(cause error) {
	c.stopOnce.Do(func() {
		c.cause = cause
		c.endLife()
		c.wakeReader()
		c.limitWrites()
	})
}

// Stopped is closed by Stop. It is what cancels the waits of a broker.Publisher.
func (c *Conn) Stopped() <-chan struct{} { return c.life.Done() }

// Evict stops the connection with an *EvictedError, from any goroutine. It is
// the method that broker.Client asks for.
func (c *Conn) Evict(reason string) {
	c.Stop(&EvictedError{Reason: reason})
	// The reader may be stuck on the disk, and the client must not wait for that.
	time.AfterFunc(3*closeTimeout, func() { _ = c.socket.Close() })
}

// limitWrites keeps a client that does not read from holding up the teardown.
func (c *Conn) limitWrites() { _ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout)) }

// run is the reader's goroutine. The connection leaves the broker before the
// client hears of the end, so a client that reconnects at once finds its
// deliveries requeued and its exclusive queues gone.
func (c *Conn) run() {
	go c.Writer.run()
	cause := c.protocol.Serve()
	c.Stop(cause)
	if errors.Is(cause, ErrStopped) || errors.Is(cause, queue.ErrCancelled) {
		cause = c.cause
	}
	c.heartbeat.stop()
	c.AwaitConfirms()
	c.protocol.Leave()

	c.protocol.SendClose(cause)
	c.limitWrites()
	c.Out.close()
	c.drainUntil = time.Now().Add(drainTimeout)
	c.protocol.AwaitClose(cause)
	<-c.Writer.done

	_ = c.socket.Close()
	c.releaseBuffers()
	if invariant.Enabled && (c.charged != 0 || c.partials != 0 || c.transactions != 0) {
		invariant.Failf("an ended connection holds %d bytes, %d half-received messages and %d transactions", c.charged, c.partials, c.transactions)
	}
}

func (c *Conn) releaseBuffers() {
	c.In.release()
	c.spare.drop()
}
