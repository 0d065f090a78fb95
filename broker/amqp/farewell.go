package amqp

import (
	"errors"
	"os"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	// closeTimeout is how long a closing connection waits for a silent client,
	// and hangUpWait how long one does that expects nothing more from it.
	closeTimeout = 2 * time.Second
	hangUpWait   = 250 * time.Millisecond
	// drainTimeout is how long it reads from a client that goes on sending.
	drainTimeout = 10 * time.Second
)

var (
	// errClosedByClient ends the reader after a proper connection.close.
	errClosedByClient = errors.New("closed by the client")
	errWrongProtocol  = errors.New("the client does not speak AMQP 0-9-1")
)

// sayFarewell tells the client why the connection ends, if the protocol has
// words for that, and ends the writer.
//
// Closing a socket with unread input resets it, which fails the client's writes
// and can destroy our last words on their way. So the input is read to its end,
// and at once, since a client may read nothing until it has sent all.
func (c *conn) sayFarewell(cause error) {
	e, isException := errors.AsType[*exception](cause)
	closedByClient := errors.Is(cause, errClosedByClient)
	if isException {
		c.out.send(0, &wire.ConnectionClose{ReplyCode: e.code, ReplyText: e.Error(), ClassID: e.method.Class(), MethodID: e.method.Method()})
	} else if closedByClient {
		c.out.send(0, &wire.ConnectionCloseOk{})
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
	c.out.close()
	defer func() { <-c.writer.done }()

	end := time.Now().Add(drainTimeout)
	switch {
	case isException:
		if c.awaitClose(end) == wire.IDConnectionClose { // both sides closed at once
			<-c.writer.done
			_ = c.socket.SetWriteDeadline(time.Now().Add(closeTimeout))
			_, _ = c.socket.Write(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
			c.drain(end)
		} else if len(c.in.unread()) > 0 {
			c.drain(end)
		}
	case closedByClient, errors.Is(cause, errWrongProtocol):
		c.drain(end)
	}
}

// awaitClose reads up to the client's close or close-ok, and returns which it
// was. It returns zero, with nothing unread, if neither came.
func (c *conn) awaitClose(end time.Time) wire.MethodID {
	for {
		need := 0
		f, size, err := wire.ParseFrame(c.in.unread(), c.frameMax)
		switch {
		case errors.Is(err, wire.ErrShort):
			need = size
		case err != nil: // the framing is lost, so the answer cannot be found
			<-c.writer.done
			if half, ok := c.socket.(interface{ CloseWrite() error }); ok {
				_ = half.CloseWrite()
			}
			c.in.from = c.in.to
		default:
			c.in.from += size
			id := wire.PeekMethod(f.Payload)
			if f.Type == wire.FrameMethod && (id == wire.IDConnectionClose || id == wire.IDConnectionCloseOk) {
				return id
			}
			continue
		}
		if c.readWithin(closeTimeout, end, need) != nil {
			c.in.from = c.in.to
			return 0
		}
	}
}

// drain discards input until the client hangs up or falls silent. The client
// should hang up first, or amqp091-go may report the end as a failure.
func (c *conn) drain(end time.Time) {
	patience := hangUpWait
	if len(c.in.unread()) > 0 {
		patience = closeTimeout
	}
	for time.Now().Before(end) {
		c.in.from = c.in.to
		told := c.writer.hasEnded() // silence counts only after our last words
		err := c.readWithin(patience, end, 0)
		if err == nil {
			patience = closeTimeout
		} else if told || !errors.Is(err, os.ErrDeadlineExceeded) {
			return
		}
	}
}

// readWithin reads once, and gives up when patience runs out or at end.
func (c *conn) readWithin(patience time.Duration, end time.Time, need int) error {
	deadline := time.Now().Add(min(patience, time.Until(end)))
	for time.Now().Before(deadline) { // a late interrupt may cut a read short
		_ = c.socket.SetReadDeadline(deadline)
		if err := c.in.fill(need); !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
	}
	return os.ErrDeadlineExceeded
}
