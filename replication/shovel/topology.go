package shovel

import (
	"cmp"
	"context"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/replication/link"
)

// opened is a connection to an end whose topology is ready.
type opened struct {
	*client.Conn
	uri   link.URI
	queue string
	depth int64
}

// open connects to an end, makes its declarations, and finds or declares its queue.
func (e *end) open(ctx context.Context, a *link.Attempt) (o opened, err error) {
	o.Conn, o.uri, err = a.Dial(ctx, e.uris)
	if err != nil {
		return o, err
	}
	// As on one channel, an empty name means the queue last declared.
	var last string
	for _, method := range e.declarations {
		if bind, ok := method.(*wire.QueueBind); ok && bind.Queue == "" {
			named := *bind
			named.Queue = last
			method = &named
		}
		answer, err := link.Call(ctx, o.Conn, method)
		if err != nil {
			return o, err
		}
		if declared, ok := answer.(*wire.QueueDeclareOk); ok {
			last = declared.Queue
		}
	}
	if e.queue == nil {
		return o, nil
	}
	o.queue = cmp.Or(*e.queue, last)
	var answer wire.Method
	check := &wire.QueueDeclare{Queue: o.queue, Passive: true}
	if e.predeclared {
		answer, err = link.Call(ctx, o.Conn, check)
	} else {
		answer, err = link.Ensure(ctx, o.Conn, check, &wire.QueueDeclare{Queue: o.queue, Durable: true, Arguments: e.queueArgs})
	}
	if err == nil {
		o.depth = int64(answer.(*wire.QueueDeclareOk).MessageCount)
	}
	return o, err
}

// address returns where a destination's messages go. Nil leaves that to the message.
func (e *end) address(o opened) (exchange, key []byte) {
	if e.queue != nil {
		return []byte{}, []byte(o.queue)
	}
	return bytesOf(e.exchange), bytesOf(e.key)
}

// subscribe binds a queue that lasts as long as the connection.
func (e *end) subscribe(ctx context.Context, o *opened) error {
	answer, err := link.Call(ctx, o.Conn, &wire.QueueDeclare{Exclusive: true, Arguments: e.queueArgs})
	if err != nil {
		return err
	}
	o.queue = answer.(*wire.QueueDeclareOk).Queue
	_, err = link.Call(ctx, o.Conn, &wire.QueueBind{Queue: o.queue, Exchange: *e.exchange, RoutingKey: *cmp.Or(e.key, new(string))})
	return err
}

func bytesOf(name *string) []byte {
	if name == nil {
		return nil
	}
	return append([]byte{}, *name...)
}
