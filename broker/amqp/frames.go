package amqp

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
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
			err = c.out.awaitRoom(c.stopped)
		}
		if err == nil {
			err = c.fill(need)
		}
		if err != nil {
			return err
		}
	}
}

// flush hands on what the frames so far have gathered. Publishes are stored
// before acknowledgements, so that a client that forwards a message and then
// acknowledges it never loses it to a crash.
func (c *conn) flush() error {
	refused, err := c.flushPublishes()
	for _, f := range append(c.flushSettlements(), refused...) {
		f.channel.fail(f.exception)
	}
	return err
}

// handleBuffered handles all whole frames, and returns how much the next needs.
func (c *conn) handleBuffered() (need int, err error) {
	for {
		unread := c.in.unread()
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
		if ch == nil || ch.closing {
			err = c.handleWithoutChannel(ch, f)
		} else if f.Type == wire.FrameMethod && ch.incoming == nil && wire.PeekMethod(f.Payload) == wire.IDBasicPublish {
			var content int
			if content, need, err = ch.publish(f.Payload, unread[size:]); need > 0 {
				return size + need, nil
			}
			size += content
		} else {
			err = ch.handle(f)
		}
		c.in.from += size
		if err != nil {
			if err = c.answerFailure(ch, err); err != nil {
				return 0, err
			}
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
	e, ok := errors.AsType[*exception](err)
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
			c.out.send(ch.number, &wire.ChannelCloseOk{})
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
	if id == wire.IDChannelCloseOk { // both sides closed at once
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
		c.out.send(0, &wire.ConnectionUpdateSecretOk{}) // passwords do not expire, so there is nothing to renew
	case wire.IDConnectionBlocked, wire.IDConnectionUnblocked:
	default:
		return exceptionf(wire.ChannelError, id, "unexpected method %v on channel 0", id)
	}
	return c.out.awaitRoom(c.stopped)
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
	var tag uint64
	var multiple, requeue, ok bool
	outcome := queue.Reject
	switch id {
	case wire.IDBasicAck:
		tag, multiple, ok = wire.ParseAck(f.Payload)
		outcome = queue.Ack
	case wire.IDBasicNack:
		tag, multiple, requeue, ok = wire.ParseNack(f.Payload)
	case wire.IDBasicReject:
		tag, requeue, ok = wire.ParseReject(f.Payload)
	default:
		return ch.handleMethod(id, f.Payload)
	}
	if !ok {
		return malformed(id)
	}
	if requeue {
		outcome = queue.Requeue
	}
	b := &ch.conn.settlements
	b.acks = append(b.acks, ack{channel: ch, tag: tag, method: id, multiple: multiple, outcome: outcome})
	return nil
}
