package amqp

import (
	"bytes"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// incoming is a message that arrives in several pieces.
type incoming struct {
	exchange, key []byte
	mandatory     bool
	// content holds the properties and then the body. It is nil until the header frame.
	content    *holding
	properties int
}

func newIncoming(exchange, key []byte, mandatory bool) *incoming {
	return &incoming{exchange: bytes.Clone(exchange), key: bytes.Clone(key), mandatory: mandatory}
}

func (ch *channel) dropIncoming() {
	if in := ch.incoming; in != nil && in.content != nil {
		in.content.release()
	}
	ch.incoming = nil
}

// receive takes the next frame of the incoming message.
func (ch *channel) receive(f wire.Frame) (err error) {
	in := ch.incoming
	piece := f.Payload
	switch {
	case in.content == nil && f.Type == wire.FrameHeader:
		size, properties, ok := wire.ParseContentHeader(f.Payload)
		if !ok {
			return exceptionf(wire.FrameError, 0, "cannot decode the content header on channel %d", ch.number)
		}
		if err := ch.conn.server.broker.CheckSize(size); err != nil {
			return exceptionFor(err, wire.IDBasicPublish)
		}
		piece = properties
		in.properties = len(properties)
		in.content, err = ch.hold(len(properties) + int(size))
		if in.content == nil {
			return err
		}
	case in.content == nil:
		return exceptionf(wire.UnexpectedFrame, wire.IDBasicPublish, "expected content header for class 60, got non content header frame instead")
	case f.Type != wire.FrameBody:
		return exceptionf(wire.UnexpectedFrame, wire.IDBasicPublish, "expected content body, got non content body frame instead")
	case len(piece) > in.content.missing():
		return exceptionf(wire.FrameError, wire.IDBasicPublish, "the body is longer than its content header says")
	}
	if err := in.content.write(piece); err != nil || in.content.missing() > 0 {
		return cannotHold(err)
	}
	if err := ch.finishIncoming(); err != nil {
		return err
	}
	// Only now, so that a client that does not read keeps nothing that others need.
	return ch.conn.out.awaitRoom(ch.conn.stopped)
}

func (ch *channel) finishIncoming() error {
	in := ch.incoming
	ch.incoming = nil
	defer in.content.release()
	return in.content.use(ch.tx == nil, func(content []byte) error {
		m := broker.Publishing{
			Channel: ch.core, Exchange: in.exchange, RoutingKey: in.key, Properties: content[:in.properties], Body: content[in.properties:],
		}
		if err := ch.gather(&m, in.mandatory); err != nil {
			return err
		}
		return ch.conn.flush()
	})
}
