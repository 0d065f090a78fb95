package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// ErrClosed is the Err of a connection or channel that this side closed.
var ErrClosed = errors.New("closed by the client")

// CloseError is the broker's reason for closing a connection or channel.
type CloseError struct {
	Code uint16
	Text string
}

func (e *CloseError) Error() string { return fmt.Sprintf("the broker answered %d %q", e.Code, e.Text) }

// Conn is a connection to a broker. Its methods are safe for concurrent use.
type Conn struct {
	socket     net.Conn // closed directly, because closing TLS waits on the peer
	stream     net.Conn // the socket, or TLS over it
	server     wire.Table
	frameMax   int
	channelMax uint16

	life    context.Context // its cause is Err
	end     context.CancelCauseFunc
	running sync.WaitGroup

	in      frameReader // the reader's own
	blocked atomic.Pointer[string]

	received    atomic.Bool // bytes came since watchHeartbeats last looked
	dispatching atomic.Bool // the reader is busy with frames, not listening
	writing     atomic.Bool

	writeMu sync.Mutex
	closing bool // connection.close was sent or answered

	mu       sync.Mutex
	channels map[uint16]*Channel
}

// Server returns the properties that the broker announced. Do not change them.
func (c *Conn) Server() wire.Table { return c.server }

// Offers reports whether the broker announced a capability.
func (c *Conn) Offers(capability string) bool {
	offered, _ := c.server["capabilities"].(wire.Table)
	return wire.Equal(offered[capability], true)
}

// Blocked reports whether the broker has said that it reads no publishes, and why.
func (c *Conn) Blocked() (reason string, blocked bool) {
	if p := c.blocked.Load(); p != nil {
		return *p, true
	}
	return "", false
}

// Done is closed when the connection has ended.
func (c *Conn) Done() <-chan struct{} { return c.life.Done() }

// Err returns why the connection ended, or nil while it lives.
func (c *Conn) Err() error { return context.Cause(c.life) }

// Close ends the connection, and returns nil if the broker agreed before ctx
// was done. No Handler function runs after it returns, and none may call it.
func (c *Conn) Close(ctx context.Context) error {
	defer c.failWith(ctx, "connection.close")()
	c.sendLast(&wire.ConnectionClose{ReplyCode: wire.ReplySuccess})
	c.running.Wait()
	if err := c.Err(); !errors.Is(err, ErrClosed) {
		return err
	}
	return nil
}

func (c *Conn) fail(cause error) {
	c.end(cause)
	_ = c.socket.Close() // wakes all I/O; the cause is what matters
}

// failWith ends the connection if ctx is done before release is called. An
// abandoned request leaves a write half done or an answer on its way, so the
// connection cannot be used again.
func (c *Conn) failWith(ctx context.Context, awaited string) (release func() bool) {
	return context.AfterFunc(ctx, func() {
		c.fail(fmt.Errorf("gave up waiting for the broker to answer %s: %w", awaited, context.Cause(ctx)))
	})
}

func (c *Conn) send(m wire.Method) error { return c.write(wire.AppendMethod(nil, 0, m)) }

// sendLast sends connection.close or close-ok, after which only a close-ok may follow.
func (c *Conn) sendLast(m wire.Method) {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	if m.ID() == wire.IDConnectionCloseOk {
		c.closing = false
	}
	_ = c.writeLocked(wire.AppendMethod(nil, 0, m)) // a failure becomes Err
	c.closing = true
}

func (c *Conn) write(frames []byte) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return c.writeLocked(frames)
}

func (c *Conn) writeLocked(frames []byte) error {
	if err := c.Err(); err != nil {
		return err
	}
	if c.closing {
		return ErrClosed
	}
	c.writing.Store(true)
	_, err := c.stream.Write(frames)
	c.writing.Store(false)
	if err == nil {
		return nil
	}
	// A broker that hangs up has often said why, so let the reader get there first.
	select {
	case <-c.Done():
	case <-time.After(100 * time.Millisecond):
		c.fail(fmt.Errorf("connection lost: %w", err))
	}
	return c.Err()
}

// control handles a method on channel 0. An error ends the connection.
func (c *Conn) control(m wire.Method) error {
	switch m := m.(type) {
	case *wire.ConnectionBlocked:
		c.blocked.Store(&m.Reason)
	case *wire.ConnectionUnblocked:
		c.blocked.Store(nil)
	case *wire.ConnectionCloseOk:
		return ErrClosed
	case *wire.ConnectionClose:
		err := &CloseError{Code: m.ReplyCode, Text: m.ReplyText}
		// The answer is a courtesy: a stalled write must not hide the reason.
		giveUp := time.AfterFunc(50*time.Millisecond, func() { c.fail(err) })
		defer giveUp.Stop()
		c.sendLast(&wire.ConnectionCloseOk{})
		return err
	default:
		return fmt.Errorf("the broker sent an unexpected %v", m.ID())
	}
	return nil
}

func (c *Conn) sendHeartbeats(interval time.Duration) {
	frame := wire.AppendHeartbeat(nil)
	c.every(interval/2, func() { _ = c.write(frame) }) // a failure becomes Err
}

// watchHeartbeats gives up on a silent broker. Time spent in a Handler is not held
// against the broker, unless a write to it is stalled as well.
func (c *Conn) watchHeartbeats(interval time.Duration) {
	silent := 0
	c.every(interval/2, func() {
		received := c.received.Swap(false)
		inHandler := c.dispatching.Load() && !c.writing.Load()
		if received || inHandler {
			silent = 0
			return
		}
		silent++
		if silent == 4 { // half intervals
			c.fail(fmt.Errorf("connection lost: no heartbeat from the broker for %v", 2*interval))
		}
	})
}

func (c *Conn) every(period time.Duration, do func()) {
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			do()
		case <-c.Done():
			return
		}
	}
}
