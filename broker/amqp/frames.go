package amqp

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// readFrames runs the open connection until it returns why that ended.
func (c *conn) readFrames() error {
	for {
		need, err := c.handleBuffered()
		// What came before a fatal frame still counts.
		if flushErr := c.flush(); flushErr != nil {
			return flushErr
		}
		if err == nil {
			err = c.Out.AwaitRoom()
		}
		if err == nil {
			err = c.Fill(need)
		}
		if err != nil {
			return err
		}
	}
}

// flush hands on what the frames so far have gathered. Publishes go before
// acknowledgements, so that a client that forwards a message between this node's
// classic queues and then acknowledges it never loses it to a crash.
func (c *conn) flush() error {
	refused, err := c.flushPublishes()
	unknownTags := c.flushSettlements()
	for _, f := range append(unknownTags, refused...) {
		f.channel.fail(f.exception)
	}
	return err
}

// handleBuffered handles all whole frames, and returns how much the next needs.
func (c *conn) handleBuffered() (need int, err error) {
	for {
		unread := c.In.Unread()
		f, size, err := wire.ParseFrame(unread, c.frameMax)
		if err != nil {
			if errors.Is(err, wire.ErrShort) {
				return size, nil
			}
			return 0, c.frameException(f, err)
		}
		ch := c.lastChannel
		if ch == nil || ch.number != f.Channel {
			ch = c.channels[f.Channel]
			c.lastChannel = ch
		}
		switch {
		case ch == nil || ch.closing:
			err = c.handleWithoutChannel(ch, f)
		case f.Type == wire.FrameMethod && ch.incoming == nil && wire.PeekMethod(f.Payload) == wire.IDBasicPublish:
			var content int
			content, need, err = ch.publish(f.Payload, unread[size:])
			if need > 0 { // The method is read again, once its content has come.
				return size + need, nil
			}
			size += content
		default:
			err = ch.handle(f)
		}
		c.In.Skip(size)
		if err == nil {
			continue
		}
		if fatal := c.answerFailure(ch, err); fatal != nil {
			return 0, fatal
		}
	}
}

func (c *conn) frameException(f wire.Frame, err error) *exception {
	if errors.Is(err, wire.ErrFrameTooLarge) {
		return exceptionf(wire.FrameError, 0, "type %d frame on channel %d is larger than frame_max (%d)", f.Type, f.Channel, c.frameMax)
	}
	return exceptionf(wire.FrameError, 0, "type %d frame on channel %d: %v", f.Type, f.Channel, err)
}

func notAMethod(f wire.Frame) *exception {
	return exceptionf(wire.UnexpectedFrame, 0, "type %d frame on channel %d, which expects a method", f.Type, f.Channel)
}

// answerFailure closes ch if that is enough, and otherwise returns err.
func (c *conn) answerFailure(ch *channel, err error) error {
	e, ok := asException(err)
	if !ok || ch == nil || e.closesConnection() {
		return err
	}
	if err := c.flush(); err != nil {
		return err
	}
	ch.fail(e)
	return nil
}

// handleWithoutChannel takes frames for channel 0, and for channels that are
// not open: ch is nil, or waits for its close-ok.
func (c *conn) handleWithoutChannel(ch *channel, f wire.Frame) error {
	id := wire.PeekMethod(f.Payload)
	switch {
	case f.Type == wire.FrameHeartbeat && f.Channel == 0:
		return nil
	case ch != nil:
		if f.Type == wire.FrameMethod && id == wire.IDChannelClose {
			c.send(ch.number, &wire.ChannelCloseOk{})
		} else if f.Type == wire.FrameMethod && id == wire.IDChannelCloseOk {
			c.forget(ch)
		}
		return nil
	case int(f.Channel) > c.info.ChannelMax:
		return exceptionf(wire.NotAllowed, 0, "channel %d is past the negotiated channel_max (%d)", f.Channel, c.info.ChannelMax)
	case f.Type != wire.FrameMethod:
		return notAMethod(f)
	}
	m, err := wire.DecodeMethod(f.Payload)
	if err != nil {
		return exceptionFor(err, id)
	}
	if err := c.flush(); err != nil {
		return err
	}
	if f.Channel == 0 {
		return c.handleConnectionMethod(m)
	}
	if id == wire.IDChannelCloseOk { // Both sides closed at once.
		return nil
	}
	if id != wire.IDChannelOpen {
		return exceptionf(wire.ChannelError, id, "expected 'channel.open'")
	}
	return c.openChannel(f.Channel)
}

func (c *conn) handleConnectionMethod(m wire.Method) error {
	switch id := m.ID(); id {
	case wire.IDConnectionClose:
		return errClosedByClient
	case wire.IDConnectionUpdateSecret:
		c.send(0, &wire.ConnectionUpdateSecretOk{}) // Passwords do not expire, so there is nothing to renew.
	case wire.IDConnectionBlocked, wire.IDConnectionUnblocked:
		// A client that is itself a broker may send these. Its socket holds the writer back.
	default:
		return exceptionf(wire.ChannelError, id, "unexpected method %v on channel 0", id)
	}
	return c.Out.AwaitRoom()
}

// handle takes any frame but a basic.publish that starts a message.
func (ch *channel) handle(f wire.Frame) error {
	if ch.incoming != nil && f.Type != wire.FrameHeartbeat {
		return ch.receive(f)
	}
	if f.Type != wire.FrameMethod {
		return notAMethod(f)
	}
	id := wire.PeekMethod(f.Payload)
	switch id {
	case wire.IDBasicAck, wire.IDBasicNack, wire.IDBasicReject:
		return ch.gatherAck(id, f.Payload)
	}
	return ch.handleMethod(id, f.Payload)
}
