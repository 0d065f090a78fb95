package amqp

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

type conn struct {
	server *Server
	socket net.Conn
	log    *slog.Logger
	in     input
	out    outbox
	writer writer

	// vouchedUser replaces the login of an in-process client.
	vouchedUser *string

	// Set by the handshake.
	info     broker.ClientInfo
	frameMax int
	session  *broker.Session
	features clientFeatures

	// The reader's own.
	channels    map[uint16]*channel
	lastChannel *channel
	publishes   publishBatch
	settlements settleBatch
	// shrinking says that a timer will take the large read buffer back.
	shrinking bool

	// held is charged to the allowance for clients, and writing is what a large write takes just now.
	held, writing int64
	// admitted says that a held message has passed the alarms, and is being written.
	admitted bool
	// halves counts the half-received messages, and transactions those that hold a message.
	halves, transactions int
	// noRoomSince is when the search for room for a half-received message began to fail.
	noRoomSince time.Time
	// returnFailed says that the connection was stopped because a message could not be returned.
	returnFailed bool

	// life ends, with a cause, to end the reader from outside. stopped is its channel.
	life     context.Context
	endLife  func()
	stopped  <-chan struct{}
	stopOnce sync.Once
	cause    error

	tasksMu sync.Mutex
	tasks   []func() error

	heartbeat heartbeat
	blocked   atomic.Bool
}

func newConn(s *Server, socket net.Conn) *conn {
	c := &conn{
		server: s, socket: socket, log: s.log.With("client", socket.RemoteAddr().String()),
		frameMax: s.config.FrameMax, channels: map[uint16]*channel{},
	}
	c.life, c.endLife = context.WithCancel(context.Background())
	c.stopped = c.life.Done()
	c.in.buffers = s.memory.ReadBuffers
	c.in.frames = s.memory.Frames
	c.in.life = c.life
	c.out.answers = s.memory.Answers
	c.in.socket = socket
	c.writer.conn = c
	c.writer.done = make(chan struct{})
	c.out.init()
	return c
}

// stop ends the connection from any goroutine. An *exception is told to the client.
func (c *conn) stop(cause error) {
	c.stopOnce.Do(func() {
		c.cause = cause
		c.endLife()
		_ = c.socket.SetReadDeadline(time.Unix(1, 0))
		_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
	})
}

// Evict implements broker.Client.
func (c *conn) Evict(reason string) {
	c.stop(exceptionf(wire.ConnectionForced, 0, "%s", reason))
	// The reader may be stuck on the disk, and the client must not wait for that.
	time.AfterFunc(3*closeTimeout, func() { _ = c.socket.Close() })
}

// Info implements broker.Client.
func (c *conn) Info() broker.ClientInfo {
	info := c.info
	info.Blocked = c.blocked.Load()
	info.ReceivedBytes = c.in.received.Load()
	info.SentBytes = c.writer.sent.Load()
	return info
}

// interrupt has the reader run task, from any goroutine.
func (c *conn) interrupt(task func() error) {
	c.tasksMu.Lock()
	c.tasks = append(c.tasks, task)
	c.tasksMu.Unlock()
	_ = c.socket.SetReadDeadline(time.Unix(1, 0))
}

// fill reads more input, and attends to whatever interrupts that.
func (c *conn) fill(need int) error {
	err := c.in.fill(need)
	if len(c.in.buffer) > smallBuffer && !c.shrinking {
		// A read that is interrupted starts again with the small buffer.
		c.shrinking = true
		time.AfterFunc(time.Second, func() {
			c.interrupt(func() error {
				c.shrinking = false
				return nil
			})
		})
	}
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return err
	}
	_ = c.socket.SetReadDeadline(time.Time{}) // first, so that a later interruption is not missed
	select {
	case <-c.stopped:
		return c.cause
	default:
	}
	c.tasksMu.Lock()
	tasks := c.tasks
	c.tasks = nil
	c.tasksMu.Unlock()
	for _, task := range tasks {
		if err := task(); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) serve() {
	go c.writer.run()
	err := c.handshake()
	if err == nil {
		c.startHeartbeat()
		err = c.readFrames()
	}
	c.stop(err)
	if errors.Is(err, errStopped) || errors.Is(err, queue.ErrCancelled) {
		err = c.cause
	}
	c.heartbeat.stop()
	c.leave()
	c.logEnd(err)
	c.sayFarewell(err)
	_ = c.socket.Close()
	c.in.release()
	if invariant.Enabled && (c.held != 0 || c.halves != 0 || c.transactions != 0) {
		invariant.Failf("an ended connection holds %d bytes, %d half-received messages and %d transactions", c.held, c.halves, c.transactions)
	}
}

// leave gives up all that the connection holds in the broker.
func (c *conn) leave() {
	if c.session == nil {
		return
	}
	c.awaitConfirms()
	c.writer.between(func() {
		for _, ch := range c.channels {
			ch.end()
		}
	})
	c.session.Close()
}

func (c *conn) logEnd(err error) {
	switch {
	case errors.Is(err, errClosedByClient):
		c.log.Debug("connection closed")
	case c.in.received.Load() == 0: // a health check
	case errors.Is(err, io.EOF):
		c.log.Info("client hung up without closing its connection")
	default:
		c.log.Warn("closing connection", "reason", err.Error())
	}
}
