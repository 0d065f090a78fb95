package bench

import (
	"context"
	"errors"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

const (
	codecDriver   = "codec"
	libraryDriver = "amqp091"
)

// batch is the per-message part of a driver, with the contract of client.Batch.
type batch interface {
	Publish(exchange, key []byte, mandatory bool, properties, body []byte) error
	Ack(tag uint64, multiple bool)
	Flush() error
}

// session is a connection with one channel that carries load. Both drivers
// report to a client.Handler, so that they share all verification.
type session interface {
	newBatch() batch
	// request takes confirm.select, basic.qos or basic.consume.
	request(context.Context, wire.Method) error
	// wait returns why the session ended, or nil if Close ended it.
	wait() error
	Blocked() (reason string, blocked bool)
	Close(context.Context) error
}

type codecSession struct {
	*client.Conn
	channel *client.Channel
}

func (s codecSession) newBatch() batch { return s.channel.NewBatch() }

func (s codecSession) request(ctx context.Context, m wire.Method) error {
	_, err := s.channel.Call(ctx, m)
	return err
}

func (s codecSession) wait() error {
	<-s.channel.Done()
	if errors.Is(s.channel.Err(), client.ErrClosed) {
		return nil
	}
	return s.channel.Err()
}
