package amqp

import (
	"errors"
	"io"

	"github.com/siltmq/siltmq/internal/base/wire"
)

var (
	// errClosedByClient ends the reader after a proper connection.close.
	errClosedByClient = errors.New("closed by the client")
	errWrongProtocol  = errors.New("the client does not speak AMQP 0-9-1")
)

// SendClose implements front.Protocol. Only an exception and the client's own
// close have a frame; any other cause just drops the socket.
func (c *conn) SendClose(cause error) {
	if e, ok := asException(cause); ok {
		c.logEnd(e)
		c.send(0, &wire.ConnectionClose{ReplyCode: e.code, ReplyText: e.Error(), ClassID: e.method.Class(), MethodID: e.method.Method()})
		return
	}
	c.logEnd(cause)
	if errors.Is(cause, errClosedByClient) {
		c.send(0, &wire.ConnectionCloseOk{})
	}
}

func (c *conn) logEnd(cause error) {
	switch {
	case errors.Is(cause, errClosedByClient):
		c.log.Debug("connection closed")
	case c.In.Received() == 0:
		// It was a health check, which is not worth a line.
	case errors.Is(cause, io.EOF):
		c.log.Info("client hung up without closing its connection")
	default:
		c.log.Warn("closing connection", "reason", cause.Error())
	}
}

// AwaitClose implements front.Protocol.
func (c *conn) AwaitClose(cause error) {
	_, sentClose := asException(cause)
	switch {
	case sentClose:
		if c.readToClose() == wire.IDConnectionClose { // Both sides closed at once.
			c.WriteClosing(wire.AppendMethod(nil, 0, &wire.ConnectionCloseOk{}))
			c.Drain(hangUpWait)
		} else if len(c.In.Unread()) > 0 {
			c.Drain(hangUpWait)
		}
	case errors.Is(cause, errClosedByClient), errors.Is(cause, errWrongProtocol):
		c.Drain(hangUpWait)
	}
}

// readToClose reads up to the client's close or close-ok, and returns which it
// was. It returns zero, with nothing unread, if neither came.
func (c *conn) readToClose() wire.MethodID {
	for {
		need := 0
		f, size, err := wire.ParseFrame(c.In.Unread(), c.frameMax)
		switch {
		case errors.Is(err, wire.ErrShort):
			need = size
		case err != nil: // The framing is lost, so the answer cannot be found.
			c.CloseWrite()
			c.In.SkipAll()
		default:
			c.In.Skip(size)
			id := wire.PeekMethod(f.Payload)
			if f.Type == wire.FrameMethod && (id == wire.IDConnectionClose || id == wire.IDConnectionCloseOk) {
				return id
			}
			continue
		}
		if c.FillClosing(need) != nil {
			c.In.SkipAll()
			return 0
		}
	}
}
