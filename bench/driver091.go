package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// librarySession uses amqp091-go as an application would: one call, and so one
// write, for each publish and each ack.
type librarySession struct {
	cfg     Config
	socket  net.Conn
	conn    *amqp.Connection
	channel *amqp.Channel
	closed  chan *amqp.Error
	ended   chan struct{} // closed once wait has set cause
	cause   error
	blocked atomic.Pointer[amqp.Blocking]
	closing atomic.Bool // the library may take the hang-up after close-ok for a failure

	mu      sync.Mutex // one Handler call at a time
	handler client.Handler
	pumps   sync.WaitGroup // they end when the library closes its channels
}

func dialLibrary(ctx context.Context, cfg Config, name string, h client.Handler) (session, error) {
	uri, err := amqp.ParseURI(cfg.URL)
	if err != nil { // which may quote the password
		return nil, errors.New("amqp091-go does not accept the URL")
	}
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(uri.Host, fmt.Sprint(uri.Port)))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the broker: %w", err)
	}
	s := &librarySession{cfg: cfg, socket: socket, handler: h, ended: make(chan struct{})}
	err = s.within(ctx, func() (err error) {
		s.conn, err = amqp.DialConfig(cfg.URL, amqp.Config{
			Properties: amqp.Table{"product": "amqp091-go", "connection_name": name},
			Dial:       func(string, string) (net.Conn, error) { return socket, nil },
		})
		if err == nil {
			s.channel, err = s.conn.Channel()
		}
		return err
	})
	if err != nil {
		_ = socket.Close() // err says more
		return nil, err
	}
	s.closed = s.channel.NotifyClose(make(chan *amqp.Error, 1))
	pump(s, s.conn.NotifyBlocked(make(chan amqp.Blocking, 1)), func(b amqp.Blocking) { s.blocked.Store(&b) })
	if h.Cancel != nil {
		pump(s, s.channel.NotifyCancel(make(chan string, 1)), h.Cancel)
	}
	return s, nil
}

// pump hands each event to the handler as a read of its own.
func pump[T any](s *librarySession, events <-chan T, handle func(T)) {
	s.pumps.Go(func() {
		for event := range events {
			s.mu.Lock()
			handle(event)
			s.handler.EndOfRead()
			s.mu.Unlock()
		}
	})
}

// within ends the connection if ctx is done before do, since the library takes no deadlines.
func (s *librarySession) within(ctx context.Context, do func() error) error {
	defer context.AfterFunc(ctx, func() { _ = s.socket.Close() })()
	if err := do(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (s *librarySession) request(ctx context.Context, m wire.Method) error {
	return s.within(ctx, func() error {
		switch m := m.(type) {
		case *wire.ConfirmSelect:
			confirms := s.channel.NotifyPublish(make(chan amqp.Confirmation, s.cfg.ConfirmWindow))
			pump(s, confirms, func(c amqp.Confirmation) { s.handler.Confirm(c.DeliveryTag, false, c.Ack) })
			return s.channel.Confirm(false)
		case *wire.BasicQos:
			return s.channel.Qos(int(m.PrefetchCount), 0, false)
		case *wire.BasicConsume:
			deliveries, err := s.channel.Consume(m.Queue, m.ConsumerTag, false, false, false, false, nil)
			if err != nil {
				return err
			}
			view := &client.Delivery{ConsumerTag: []byte(m.ConsumerTag)}
			pump(s, deliveries, func(d amqp.Delivery) {
				view.Tag = d.DeliveryTag
				view.Redelivered = d.Redelivered
				view.Body = d.Body
				s.handler.Deliver(view)
			})
			return nil
		}
		return errors.ErrUnsupported
	})
}

func (s *librarySession) wait() error {
	defer close(s.ended)
	if err := <-s.closed; err != nil && err.Server {
		s.cause = fmt.Errorf("closed by the broker: %d %q", err.Code, err.Reason)
	} else if err != nil && !s.closing.Load() {
		s.cause = fmt.Errorf("connection lost: %w", err)
	}
	return s.cause
}

func (s *librarySession) Blocked() (reason string, blocked bool) {
	if b := s.blocked.Load(); b != nil {
		return b.Reason, b.Active
	}
	return "", false
}

func (s *librarySession) Close(ctx context.Context) error {
	s.closing.Store(true)
	err := s.within(ctx, s.conn.Close)
	_ = s.socket.Close() // the library has, unless it failed
	s.pumps.Wait()
	return err
}

func (s *librarySession) newBatch() batch {
	b := &libraryBatch{librarySession: s, message: amqp.Publishing{DeliveryMode: amqp.Persistent}}
	if s.cfg.Transient {
		b.message.DeliveryMode = amqp.Transient
	}
	return b
}

// libraryBatch holds one message or one ack, and does not copy the body.
type libraryBatch struct {
	*librarySession
	exchange, key []byte
	message       amqp.Publishing
	ack           uint64
}

func (b *libraryBatch) Publish(exchange, key []byte, _ bool, _, body []byte) error {
	b.exchange = exchange
	b.key = key
	b.message.Body = body
	return nil
}

func (b *libraryBatch) Ack(tag uint64, _ bool) { b.ack = tag }

func (b *libraryBatch) Flush() error {
	if b.message.Body == nil {
		return b.channel.Ack(b.ack, false)
	}
	err := b.channel.Publish(string(b.exchange), string(b.key), false, false, b.message)
	if err != nil {
		<-b.ended // a failed write ends the connection, whose cause says more
		return cmp.Or(b.cause, err)
	}
	return nil
}
