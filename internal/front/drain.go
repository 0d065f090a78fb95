package front

import (
	"errors"
	"os"
	"time"
)

// This file has what a Protocol may call in AwaitClose.
//
// Closing a socket with unread input resets it, which fails the client's writes
// and can destroy our last frames on their way. So the input is read to its end.
// That begins while the writer still runs, since a client may read nothing until
// it has sent all.

// drainTimeout is how long a closing connection reads from a client that goes on sending.
const drainTimeout = 10 * time.Second

// Drain discards input until the client hangs up or falls silent. A client that
// has sent nothing more has hangUpWait to do so, once all is written to it.
func (c *Conn) Drain(hangUpWait time.Duration) {
	timeout := hangUpWait
	if len(c.In.Unread()) > 0 {
		timeout = closeTimeout
	}
	for time.Now().Before(c.drainUntil) {
		c.In.SkipAll()
		allWritten := c.Writer.hasEnded()
		err := c.fillWithin(timeout, 0)
		if err == nil {
			timeout = closeTimeout
		} else if allWritten || !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// FillClosing is Fill for a protocol in which the client answers a close. It
// runs no tasks, and fails if the client is silent or has been sending for too long.
func (c *Conn) FillClosing(need int) error { return c.fillWithin(closeTimeout, need) }

func (c *Conn) fillWithin(timeout time.Duration, need int) error {
	deadline := time.Now().Add(min(timeout, time.Until(c.drainUntil)))
	for time.Now().Before(deadline) { // A late Interrupt may cut a read short.
		_ = c.socket.SetReadDeadline(deadline)
		if err := c.In.fill(need); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return os.ErrDeadlineExceeded
}

// WriteClosing writes frames after all that was in the outbox, which is closed by now.
func (c *Conn) WriteClosing(frames []byte) {
	<-c.Writer.done
	c.limitWrites()
	_, _ = c.socket.Write(frames)
}

// CloseWrite ends the sending direction once all is written, if the socket can.
func (c *Conn) CloseWrite() {
	<-c.Writer.done
	if half, ok := c.socket.(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}
