package bench

import (
	"bytes"
	"context"
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	directReplyTo = "amq.rabbitmq.reply-to"
	// repeatedReply is the type of a reply to a redelivered request, which the
	// client may have had already.
	repeatedReply = "repeated"
)

func (o *operations) consume(s *librarySession, queue string, noAck bool) (deliveries <-chan amqp.Delivery, err error) {
	ctx, cancel := o.withTimeout(o.ctx)
	defer cancel()
	err = s.within(ctx, func() (err error) {
		deliveries, err = s.channel.Consume(queue, "", noAck, false, false, false, nil)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("consuming from %q: %w", queue, err)
	}
	return deliveries, nil
}

// serveRequests answers on a connection of its own until the run stops.
func (o *operations) serveRequests() error {
	s, err := o.connect("server")
	if err != nil {
		return err
	}
	requests, err := o.consume(s, o.name, false)
	if err != nil {
		return err
	}
	pump(s, requests, func(request amqp.Delivery) {
		// The run can end between the last reply and its acknowledgement.
		if err := o.answer(s.channel, request); err != nil && !s.closing.Load() {
			o.fail(fmt.Errorf("server: %w", err))
		}
	})
	return nil
}

func (o *operations) answer(ch *amqp.Channel, request amqp.Delivery) error {
	if _, intact := verify(request.Body, o.noise); !intact {
		return fmt.Errorf("%w: a request of %d bytes", errAltered, len(request.Body))
	}
	reply := amqp.Publishing{Body: request.Body}
	if request.Redelivered {
		reply.Type = repeatedReply
	}
	if err := ch.Publish("", request.ReplyTo, false, false, reply); err != nil {
		return err
	}
	return request.Ack(false)
}

// newCaller returns an operation that sends a request and awaits its echo.
func (o *operations) newCaller(s *librarySession, index int) (func() error, error) {
	replies, err := o.consume(s, directReplyTo, true)
	if err != nil {
		return nil, err
	}
	request := amqp.Publishing{DeliveryMode: amqp.Persistent, ReplyTo: directReplyTo, Body: make([]byte, o.cfg.Size)}
	if o.cfg.Transient {
		request.DeliveryMode = amqp.Transient
	}
	next := stamp{producer: (o.firstID + uint32(index)) & mask24}
	return func() error {
		next.fill(request.Body, o.noise)
		next.sequence++
		if err := s.channel.Publish("", o.name, false, false, request); err != nil {
			return err
		}
		return o.awaitReply(replies, request.Body)
	}, nil
}

func (o *operations) awaitReply(replies <-chan amqp.Delivery, want []byte) error {
	for reply := range replies {
		if bytes.Equal(reply.Body, want) {
			return nil
		}
		if _, intact := verify(reply.Body, o.noise); !intact {
			return fmt.Errorf("%w: a reply of %d bytes", errAltered, len(reply.Body))
		}
		if reply.Type != repeatedReply {
			return fmt.Errorf("%w: the reply is to another request", errDuplicated)
		}
	}
	<-o.ctx.Done() // a cancel or a closed connection fails the run, and says why
	return context.Cause(o.ctx)
}
