package client

import (
	"errors"
	"fmt"
	"io"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// maxBodySize is the most that RabbitMQ can be configured to carry.
const maxBodySize = 512 << 20

// maxHeaderFrame leaves room for all that brokers add to the largest properties.
const maxHeaderFrame = 2 * largestFrameMax

// frameReader cuts frames out of large reads.
type frameReader struct {
	buf        []byte
	start, end int
}

// next returns a view that lasts until fill, or wire.ErrShort.
//
// A content header may exceed frameMax. It cannot be split, and brokers send it
// whole after they have added to it, as dead-lettering does.
func (r *frameReader) next(frameMax int) (wire.Frame, error) {
	unread := r.buf[r.start:r.end]
	f, size, err := wire.ParseFrame(unread, frameMax)
	if err != nil && f.Type == wire.FrameHeader {
		f, size, err = wire.ParseFrame(unread, maxHeaderFrame)
	}
	if err != nil {
		return wire.Frame{}, err
	}
	r.start += size
	return f, nil
}

func (r *frameReader) fill(from io.Reader) error {
	unread := r.buf[r.start:r.end]
	if len(unread) == len(r.buf) { // part of one frame, whose size next has checked
		r.buf = make([]byte, 2*len(r.buf))
	}
	r.start = 0
	r.end = copy(r.buf, unread)
	n, err := from.Read(r.buf[r.end:])
	r.end += n
	switch {
	case n > 0 || err == nil: // a lasting error comes again
		return nil
	case errors.Is(err, io.EOF):
		return errors.New("connection lost: the broker hung up")
	}
	return fmt.Errorf("connection lost: %w", err)
}

// read is the reader goroutine. It returns why the connection ends.
func (c *Conn) read() error {
	var touched []*Channel
	for {
		c.dispatching.Store(true)
		var err error
		touched, err = c.dispatch(touched[:0])
		for _, ch := range touched {
			ch.endRead()
		}
		c.dispatching.Store(false)
		if err != nil {
			return err
		}
		if err := c.in.fill(c.stream); err != nil {
			return err
		}
		c.received.Store(true)
	}
}

// dispatch handles the buffered frames and lists the channels that got any.
func (c *Conn) dispatch(touched []*Channel) ([]*Channel, error) {
	var ch *Channel
	for {
		f, err := c.in.next(c.frameMax)
		if err != nil {
			if errors.Is(err, wire.ErrShort) {
				return touched, nil
			}
			return touched, fmt.Errorf("the broker sent a bad frame: %w", err)
		}
		if f.Channel == 0 {
			err = c.controlFrame(f)
		} else {
			if ch == nil || ch.id != f.Channel || ch.in.released {
				ch = c.lookup(f.Channel)
				if ch == nil {
					continue // a close-ok that crossed the broker's own close
				}
				if !ch.in.touched {
					ch.in.touched = true
					touched = append(touched, ch)
				}
			}
			err = ch.receive(f)
		}
		if err != nil {
			return touched, err
		}
	}
}

func (c *Conn) controlFrame(f wire.Frame) error {
	if f.Type == wire.FrameHeartbeat {
		return nil
	}
	if f.Type != wire.FrameMethod {
		return errors.New("the broker sent content on channel 0")
	}
	m, err := decode(f.Payload)
	if err != nil {
		return err
	}
	return c.control(m)
}

func decode(payload []byte) (wire.Method, error) {
	m, err := wire.DecodeMethod(payload)
	if err != nil {
		return nil, fmt.Errorf("the broker sent a bad method: %w", err)
	}
	return m, nil
}

// inbound is the reader's state for one channel.
type inbound struct {
	touched  bool // got a frame in this read
	released bool // the channel's number is free again

	awaited            byte   // the frame type that continues a message, or 0
	method, properties []byte // of that message: views, until endRead copies them
	bodySize           int
	body               []byte // gathers a body of several frames

	ownMethod, ownProperties []byte
	delivery                 Delivery
}

func (ch *Channel) receive(f wire.Frame) error {
	in := &ch.in
	switch {
	case f.Type == wire.FrameMethod && in.awaited == 0:
		return ch.receiveMethod(f.Payload)
	case f.Type != in.awaited:
		return fmt.Errorf("the broker sent a frame of type %d out of order", f.Type)
	case f.Type == wire.FrameHeader:
		size, properties, ok := wire.ParseContentHeader(f.Payload)
		if !ok || size > maxBodySize {
			return errors.New("the broker sent a malformed content header or a body over 512 MiB")
		}
		in.awaited = wire.FrameBody
		in.properties = properties
		in.bodySize = int(size)
		in.body = in.body[:0]
		if size == 0 {
			return ch.complete(nil)
		}
	case len(in.body)+len(f.Payload) > in.bodySize:
		return errors.New("the broker sent a body longer than its header said")
	case len(f.Payload) == in.bodySize:
		return ch.complete(f.Payload)
	default:
		in.body = append(in.body, f.Payload...)
		if len(in.body) == in.bodySize {
			return ch.complete(in.body)
		}
	}
	return nil
}

func (ch *Channel) receiveMethod(payload []byte) error {
	switch wire.PeekMethod(payload) {
	case wire.IDBasicDeliver, wire.IDBasicReturn:
		ch.in.awaited = wire.FrameHeader
		ch.in.method = payload
		return nil
	case wire.IDBasicAck:
		if tag, multiple, ok := wire.ParseAck(payload); ok {
			ch.confirm(tag, multiple, true)
			return nil
		}
	case wire.IDBasicNack:
		if tag, multiple, _, ok := wire.ParseNack(payload); ok {
			ch.confirm(tag, multiple, false)
			return nil
		}
	}
	m, err := decode(payload)
	if err != nil {
		return err
	}
	return ch.control(m)
}

func (ch *Channel) confirm(tag uint64, multiple, ack bool) {
	if ch.handler.Confirm != nil {
		ch.handler.Confirm(tag, multiple, ack)
	}
}

// complete hands a whole message to the handler.
func (ch *Channel) complete(body []byte) error {
	in := &ch.in
	d := &ch.in.delivery
	in.awaited = 0
	var ok bool
	d.ConsumerTag, d.Tag, d.Redelivered, d.Exchange, d.Key, ok = wire.ParseDeliver(in.method)
	if ok {
		d.Properties = in.properties
		d.Body = body
		if ch.handler.Deliver != nil {
			ch.handler.Deliver(d)
		}
		return nil
	}
	m, err := decode(in.method)
	if returned, ok := m.(*wire.BasicReturn); ok && ch.handler.Return != nil {
		ch.handler.Return(returned, in.properties, body)
	}
	return err
}

// endRead runs before the read buffer is overwritten.
func (ch *Channel) endRead() {
	in := &ch.in
	in.touched = false
	if in.awaited != 0 {
		in.ownMethod = append(in.ownMethod[:0], in.method...)
		in.method = in.ownMethod
	}
	if in.awaited == wire.FrameBody {
		in.ownProperties = append(in.ownProperties[:0], in.properties...)
		in.properties = in.ownProperties
	}
	if ch.handler.EndOfRead != nil {
		ch.handler.EndOfRead()
	}
}
