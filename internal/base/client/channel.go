package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// Handler receives what a broker sends on a channel unasked. Any function may
// be nil. All run on the connection's reader, so they may flush a Batch but must
// not wait for an answer on the same connection, as Call and Close do.
type Handler struct {
	// Deliver gets a message, which is valid until it returns.
	Deliver func(*Delivery)
	// Confirm gets an ack or a nack for publishes, which count from 1.
	Confirm func(tag uint64, multiple, ack bool)
	// Return gets a mandatory message back; the slices are valid until it returns.
	Return func(reason *wire.BasicReturn, properties, body []byte)
	// Cancel says that the broker has ended a consumer.
	Cancel func(consumerTag string)
	// EndOfRead follows the frames of each read: the time to flush acks.
	EndOfRead func()
}

// Delivery is a view of a message for a consumer.
type Delivery struct {
	ConsumerTag   []byte
	Tag           uint64
	Redelivered   bool
	Exchange, Key []byte
	Properties    []byte // as sent, for wire.Properties.Parse or Batch.Publish
	Body          []byte
}

// Channel is an open channel. Its methods are safe for concurrent use.
type Channel struct {
	conn    *Conn
	id      uint16
	handler Handler
	in      inbound

	life context.Context // its cause is Err
	end  context.CancelCauseFunc

	callMu  sync.Mutex
	awaited atomic.Uint32 // the MethodID that answers the call under way
	answer  chan wire.Method

	closing bool // channel.close was sent; guarded by Conn.writeMu
}

// Channel opens a channel. If ctx is done first, the connection ends.
func (c *Conn) Channel(ctx context.Context, h Handler) (*Channel, error) {
	ch := &Channel{conn: c, handler: h, answer: make(chan wire.Method, 1)}
	ch.life, ch.end = context.WithCancelCause(c.life)
	if err := c.register(ch); err != nil {
		ch.end(err)
		return nil, err
	}
	if _, err := ch.Call(ctx, &wire.ChannelOpen{}); err != nil {
		return nil, err
	}
	return ch, nil
}

func (c *Conn) register(ch *Channel) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n := range c.channelMax {
		if c.channels[n+1] == nil {
			ch.id = n + 1
			c.channels[n+1] = ch
			return nil
		}
	}
	return fmt.Errorf("all %d channels are in use", c.channelMax)
}

func (c *Conn) lookup(id uint16) *Channel {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.channels[id]
}

// Done is closed when the channel or its connection has ended.
func (ch *Channel) Done() <-chan struct{} { return ch.life.Done() }

// Err returns why the channel ended, or nil while it lives.
func (ch *Channel) Err() error { return context.Cause(ch.life) }

// Call sends a request and returns its -ok answer; a refusal is a *CloseError.
// The request must have NoWait unset, and basic.get is not supported. If ctx is
// done first, the connection ends.
func (ch *Channel) Call(ctx context.Context, request wire.Method) (wire.Method, error) {
	id := request.ID()
	defer ch.conn.failWith(ctx, id.String())()
	ch.callMu.Lock()
	defer ch.callMu.Unlock()
	awaited := id + 1
	if id == wire.IDExchangeUnbind {
		awaited = wire.IDExchangeUnbindOk
	}
	ch.awaited.Store(uint32(awaited))
	if err := ch.write(wire.AppendMethod(nil, ch.id, request), id == wire.IDChannelClose); err != nil {
		return nil, err
	}
	select {
	case m := <-ch.answer:
		return m, nil
	case <-ch.Done():
		if len(ch.answer) > 0 { // answered just before the end
			return <-ch.answer, nil
		}
		return nil, ch.Err()
	}
}

// Close closes the channel and frees its number.
func (ch *Channel) Close(ctx context.Context) error {
	_, err := ch.Call(ctx, &wire.ChannelClose{ReplyCode: wire.ReplySuccess})
	if errors.Is(err, ErrClosed) {
		return nil
	}
	return err
}

func (ch *Channel) write(frames []byte, last bool) error {
	ch.conn.writeMu.Lock()
	defer ch.conn.writeMu.Unlock()
	if err := ch.Err(); err != nil {
		return err
	}
	if ch.closing {
		return ErrClosed
	}
	ch.closing = last
	return ch.conn.writeLocked(frames)
}

// control handles a method that is no part of a message or confirm. An error
// ends the connection.
func (ch *Channel) control(m wire.Method) error {
	switch m := m.(type) {
	case *wire.BasicCancel:
		if ch.handler.Cancel != nil {
			ch.handler.Cancel(m.ConsumerTag)
		}
	case *wire.ChannelClose:
		ch.conn.writeMu.Lock()
		defer ch.conn.writeMu.Unlock()
		if !ch.closing { // else the number stays taken until our own close is answered
			ch.release()
		}
		ch.end(&CloseError{Code: m.ReplyCode, Text: m.ReplyText})
		_ = ch.conn.writeLocked(wire.AppendMethod(nil, ch.id, &wire.ChannelCloseOk{})) // a failure becomes Err
	case *wire.ChannelCloseOk:
		ch.release()
		ch.end(ErrClosed)
	default:
		if !ch.awaited.CompareAndSwap(uint32(m.ID()), 0) {
			return fmt.Errorf("the broker sent an unexpected %v", m.ID())
		}
		select {
		case ch.answer <- m:
		case <-ch.Done():
		}
	}
	return nil
}

func (ch *Channel) release() {
	ch.in.released = true
	ch.conn.mu.Lock()
	defer ch.conn.mu.Unlock()
	delete(ch.conn.channels, ch.id)
}
