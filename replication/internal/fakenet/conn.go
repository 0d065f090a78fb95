package fakenet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

const (
	// window is how many unread bytes one direction holds before Write blocks.
	window = 1 << 20
	// maxSegment makes a large write trickle through a throttled link.
	maxSegment = 32 << 10
)

// segment is a piece of a write, or without data, the end of the stream.
type segment struct {
	data    []byte
	arrives time.Time
	stalled bool
}

// conn is one end of a connection.
type conn struct {
	net           *Net
	peer          *conn
	out           direction // of what this end writes
	local, remote address
	delays        *rand.Rand
	changed       sync.Cond
	// alarm is only ever brought forward, since a timer for each wait would cost a fifth of a simulation.
	alarm   *time.Timer
	alarmAt time.Time

	inbound                     []segment
	unread                      int
	readDeadline, writeDeadline time.Time
	writing                     bool      // a Write is under way, and others wait for it
	finished                    bool      // the end of the stream was sent
	orphaned                    bool      // the peer crashed, and a block keeps this end from learning it
	busyUntil                   time.Time // when a throttled link has carried all that was written
	err                         error
}

func (c *conn) LocalAddr() net.Addr  { return c.local }
func (c *conn) RemoteAddr() net.Addr { return c.remote }

// wait sleeps until something changes, or the earliest of the times that are set.
func (c *conn) wait(times ...time.Time) {
	for _, t := range times {
		ringsByThen := !c.alarmAt.IsZero() && !t.Before(c.alarmAt)
		if t.IsZero() || ringsByThen {
			continue
		}
		c.alarmAt = t
		if c.alarm == nil {
			c.alarm = time.AfterFunc(time.Until(t), c.ring)
		} else {
			c.alarm.Reset(time.Until(t))
		}
	}
	c.changed.Wait()
}

// ring wakes all who wait, and they set the alarm again.
func (c *conn) ring() {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.alarmAt = time.Time{}
	c.changed.Broadcast()
}

func (c *conn) check(op string, deadline time.Time) error {
	switch {
	case c.err != nil:
		return failure(op, string(c.remote), c.err)
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return failure(op, string(c.remote), os.ErrDeadlineExceeded)
	}
	return nil
}

func (c *conn) Read(p []byte) (n int, err error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for {
		if err := c.check("read", c.readDeadline); err != nil || len(p) == 0 {
			return 0, err
		}
		var next time.Time
		now := time.Now()
		for n < len(p) && len(c.inbound) > 0 && !c.inbound[0].stalled {
			s := &c.inbound[0]
			if s.arrives.After(now) {
				next = s.arrives
				break
			}
			if s.data == nil {
				if n == 0 {
					return 0, io.EOF
				}
				break
			}
			copied := copy(p[n:], s.data)
			n += copied
			s.data = s.data[copied:]
			if len(s.data) == 0 {
				s.data = nil
				c.inbound = c.inbound[1:]
			}
		}
		if n > 0 {
			c.unread -= n
			c.peer.changed.Broadcast()
			return n, nil
		}
		c.wait(c.readDeadline, next)
	}
}

func (c *conn) Write(p []byte) (n int, err error) {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for c.writing {
		c.changed.Wait()
	}
	c.writing = true
	defer func() {
		c.writing = false
		c.changed.Broadcast()
	}()
	for {
		if err := c.check("write", c.writeDeadline); err != nil {
			return n, err
		}
		peerIsKnownGone := c.peer.err != nil && !c.net.blockedEitherWay(c.out)
		if c.finished || peerIsKnownGone {
			return n, failure("write", string(c.remote), syscall.EPIPE)
		}
		for n < len(p) && c.peer.unread < window {
			size := min(len(p)-n, window-c.peer.unread, maxSegment)
			c.send(bytes.Clone(p[n : n+size]))
			n += size
		}
		if n == len(p) {
			return n, nil
		}
		c.wait(c.writeDeadline)
	}
}

func (c *conn) send(data []byte) {
	s := segment{data: data, arrives: time.Now(), stalled: c.net.blocked[c.out]}
	if rate := c.net.rates[c.out]; rate > 0 {
		if c.busyUntil.Before(s.arrives) {
			c.busyUntil = s.arrives
		}
		c.busyUntil = c.busyUntil.Add(time.Duration(len(data)) * time.Second / time.Duration(rate))
		s.arrives = c.busyUntil
	}
	if c.net.maxDelay > 0 {
		s.arrives = s.arrives.Add(time.Duration(c.delays.Int64N(int64(c.net.maxDelay) + 1)))
	}
	c.peer.inbound = append(c.peer.inbound, s)
	c.peer.unread += len(data)
	c.peer.changed.Broadcast()
}

// CloseWrite ends the sending direction.
func (c *conn) CloseWrite() error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.finish()
	return c.check("close", time.Time{})
}

func (c *conn) finish() {
	if !c.finished && c.err == nil {
		c.finished = true
		c.send(nil)
		c.changed.Broadcast()
	}
}

func (c *conn) Close() error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	c.finish()
	c.end(net.ErrClosed)
	return nil
}

func (c *conn) reset() { c.end(syscall.ECONNRESET) }

func (c *conn) end(cause error) {
	c.err = cause
	c.inbound = nil
	delete(c.net.conns, c)
	c.changed.Broadcast()
	c.peer.changed.Broadcast()
}

func (c *conn) SetDeadline(t time.Time) error      { return c.set(t, &c.readDeadline, &c.writeDeadline) }
func (c *conn) SetReadDeadline(t time.Time) error  { return c.set(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.set(t, &c.writeDeadline) }

func (c *conn) set(t time.Time, deadlines ...*time.Time) error {
	c.net.mu.Lock()
	defer c.net.mu.Unlock()
	for _, d := range deadlines {
		*d = t
	}
	c.changed.Broadcast()
	return nil
}
