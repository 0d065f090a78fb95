package amqp

import (
	"bytes"
	"errors"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

// errChannelClosed ends the search for space for a message whose channel was
// closed by something that the client sent before it.
var errChannelClosed = errors.New("the channel was closed")

// incoming is a message that arrives in several pieces.
type incoming struct {
	exchange, key []byte
	mandatory     bool
	// content holds the properties and then the body. It is nil until the header frame.
	content        *front.Partial
	propertiesSize int
}

func newIncoming(exchange, key []byte, mandatory bool) *incoming {
	return &incoming{exchange: bytes.Clone(exchange), key: bytes.Clone(key), mandatory: mandatory}
}

func (ch *channel) dropIncoming() {
	if in := ch.incoming; in != nil && in.content != nil {
		in.content.Release()
	}
	ch.incoming = nil
}

// receive takes the next frame of the incoming message.
func (ch *channel) receive(f wire.Frame) error {
	content := ch.incoming.content
	switch {
	case content == nil && f.Type == wire.FrameHeader:
		return ch.receiveHeader(f.Payload)
	case content == nil:
		return exceptionf(wire.UnexpectedFrame, wire.IDBasicPublish, "expected content header for class 60, got non content header frame instead")
	case f.Type != wire.FrameBody:
		return exceptionf(wire.UnexpectedFrame, wire.IDBasicPublish, "expected content body, got non content body frame instead")
	case len(f.Payload) > content.Missing():
		return exceptionf(wire.FrameError, wire.IDBasicPublish, "the body is longer than its content header says")
	}
	return ch.receivePiece(f.Payload)
}

// receiveHeader blocks the publisher until there is space for the whole message.
func (ch *channel) receiveHeader(payload []byte) error {
	c := ch.conn
	bodySize, properties, ok := wire.ParseContentHeader(payload)
	if !ok {
		return exceptionf(wire.FrameError, 0, "cannot decode the content header on channel %d", ch.number)
	}
	if err := c.server.broker.CheckSize(bodySize); err != nil {
		return exceptionFor(err, wire.IDBasicPublish)
	}
	inTransaction := ch.tx != nil && ch.tx.size > 0
	content, err := c.NewPartial(len(properties)+int(bodySize), inTransaction, ch.flushWhileOpen)
	if errors.Is(err, errChannelClosed) {
		return nil
	}
	if err != nil {
		return err
	}
	ch.incoming.content = content
	ch.incoming.propertiesSize = len(properties)
	return ch.receivePiece(properties)
}

// flushWhileOpen comes before each wait of an incoming message.
func (ch *channel) flushWhileOpen() error {
	err := ch.conn.flush()
	if err == nil && ch.closing {
		return errChannelClosed
	}
	return err
}

func (ch *channel) receivePiece(piece []byte) error {
	content := ch.incoming.content
	if err := content.Write(piece); err != nil {
		return err
	}
	if content.Missing() > 0 {
		return nil
	}
	if err := ch.finishIncoming(); err != nil {
		return err
	}
	// This comes last, so that a client that does not read keeps nothing that others need.
	return ch.conn.Out.AwaitRoom()
}

// finishIncoming publishes the message. It flushes, since the content is gone afterwards.
func (ch *channel) finishIncoming() error {
	c := ch.conn
	in := ch.incoming
	ch.incoming = nil
	defer in.content.Release()
	toLog := ch.tx == nil
	err := in.content.Use(toLog, ch.flushWhileOpen, func(content []byte) error {
		m := broker.Publishing{
			Channel:    ch.core,
			Exchange:   in.exchange,
			RoutingKey: in.key,
			Properties: content[:in.propertiesSize],
			Body:       content[in.propertiesSize:],
		}
		if err := ch.gather(&m, in.mandatory); err != nil {
			return err
		}
		return c.flush()
	})
	if errors.Is(err, errChannelClosed) {
		return nil
	}
	return err
}
