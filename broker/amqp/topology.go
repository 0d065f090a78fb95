package amqp

import (
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// withoutLineBreaks strips from names what RabbitMQ does.
var withoutLineBreaks = strings.NewReplacer("\r", "", "\n", "").Replace

// callTopology serves the methods of the exchange and queue classes.
func (ch *channel) callTopology(m wire.Method) (wire.Method, error) {
	s := ch.conn.session
	switch m := m.(type) {
	case *wire.ExchangeDeclare:
		return unlessNoWait(m.NoWait, &wire.ExchangeDeclareOk{}, ch.declareExchange(m))
	case *wire.ExchangeDelete:
		return unlessNoWait(m.NoWait, &wire.ExchangeDeleteOk{}, s.DeleteExchange(withoutLineBreaks(m.Exchange), m.IfUnused))
	case *wire.ExchangeBind:
		return unlessNoWait(m.NoWait, &wire.ExchangeBindOk{}, s.Bind(binding(m.Source, m.Destination, true, m.RoutingKey, m.Arguments)))
	case *wire.ExchangeUnbind:
		return unlessNoWait(m.NoWait, &wire.ExchangeUnbindOk{}, s.Unbind(binding(m.Source, m.Destination, true, m.RoutingKey, m.Arguments)))
	case *wire.QueueDeclare:
		return ch.declareQueue(m)
	case *wire.QueueBind:
		return unlessNoWait(m.NoWait, &wire.QueueBindOk{}, ch.changeBinding(s.Bind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments))
	case *wire.QueueUnbind:
		return &wire.QueueUnbindOk{}, ch.changeBinding(s.Unbind, m.Exchange, m.Queue, m.RoutingKey, m.Arguments)
	case *wire.QueuePurge:
		name, err := ch.queueName(m.Queue)
		if err != nil {
			return nil, err
		}
		count, err := s.PurgeQueue(name)
		return unlessNoWait(m.NoWait, &wire.QueuePurgeOk{MessageCount: count32(count)}, err)
	case *wire.QueueDelete:
		name, err := ch.queueName(m.Queue)
		if err != nil {
			return nil, err
		}
		count, err := s.DeleteQueue(name, m.IfUnused, m.IfEmpty)
		return unlessNoWait(m.NoWait, &wire.QueueDeleteOk{MessageCount: count32(count)}, err)
	}
	return nil, exceptionf(wire.CommandInvalid, m.ID(), "a client does not send %v on a channel", m.ID())
}

// queueName takes the empty name for the queue that the channel last declared.
func (ch *channel) queueName(name string) (string, error) {
	if name != "" {
		return withoutLineBreaks(name), nil
	}
	if ch.lastQueue == "" {
		return "", &broker.Error{Kind: broker.NotFound, Text: "no queue was named, and none has been declared on this channel"}
	}
	return ch.lastQueue, nil
}

func binding(source, destination string, toExchange bool, key string, arguments wire.Table) meta.Binding {
	return meta.Binding{
		Source:      withoutLineBreaks(source),
		Destination: withoutLineBreaks(destination),
		ToExchange:  toExchange,
		Key:         key,
		Arguments:   arguments,
	}
}

func (ch *channel) changeBinding(change func(meta.Binding) error, exchange, queue, key string, arguments wire.Table) error {
	name, err := ch.queueName(queue)
	if err != nil {
		return err
	}
	if queue == "" && key == "" { // The specification then takes the last queue for both.
		key = name
	}
	return change(binding(exchange, name, false, key, arguments))
}

func (ch *channel) declareExchange(m *wire.ExchangeDeclare) error {
	s := ch.conn.session
	name := withoutLineBreaks(m.Exchange)
	if m.Passive {
		return s.CheckExchange(name)
	}
	_, err := s.DeclareExchange(meta.Exchange{
		Name:       name,
		Type:       m.Type,
		Durable:    m.Durable,
		AutoDelete: m.AutoDelete,
		Internal:   m.Internal,
		Arguments:  m.Arguments,
	})
	return err
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) (wire.Method, error) {
	q, err := ch.declareOrCheckQueue(m)
	if err != nil {
		return nil, err
	}
	ch.lastQueue = q.Name
	reply := &wire.QueueDeclareOk{Queue: q.Name, MessageCount: count32(q.Ready), ConsumerCount: uint32(q.Consumers)}
	return unlessNoWait(m.NoWait, reply, nil)
}

func (ch *channel) declareOrCheckQueue(m *wire.QueueDeclare) (broker.Declared, error) {
	s := ch.conn.session
	name := withoutLineBreaks(m.Queue)
	if !m.Passive {
		return s.DeclareQueue(meta.Queue{Name: name, Durable: m.Durable, AutoDelete: m.AutoDelete, Arguments: m.Arguments}, m.Exclusive)
	}
	name, err := ch.queueName(name)
	if err != nil {
		return broker.Declared{}, err
	}
	return s.CheckQueue(name)
}
