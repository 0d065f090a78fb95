package amqp

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// unroutable returns or drops a message that reached no queue.
func (ch *channel) unroutable(m *broker.Publishing, mandatory bool) {
	if !mandatory {
		ch.core.Activity.Dropped.Add(1)
		return
	}
	ch.core.Activity.Returned.Add(1)
	frameMax := ch.conn.frameMax
	ch.conn.out.write(func(b []byte) []byte {
		b = wire.AppendMethod(b, ch.number, &wire.BasicReturn{
			ReplyCode: wire.NoRoute, ReplyText: wire.ReplyName(wire.NoRoute), Exchange: string(m.Exchange), RoutingKey: string(m.RoutingKey),
		})
		b = wire.AppendContentHeader(b, ch.number, len(m.Body), m.Properties)
		bodyFrames := len(m.Body)/(frameMax-wire.FrameOverhead) + 1
		b = slices.Grow(b, len(m.Body)+bodyFrames*wire.FrameOverhead)
		return wire.AppendBody(b, ch.number, m.Body, frameMax)
	})
}

// returnOrStop is unroutable outside a transaction. A message that cannot be
// returned ends the connection, and is not confirmed.
func (ch *channel) returnOrStop(m *broker.Publishing, mandatory bool) {
	c := ch.conn
	if mandatory {
		if err := c.awaitReturnRoom(len(m.Body), wire.ResourceError, wire.IDBasicPublish); err != nil {
			ch.silence()
			c.returnFailed = true
			c.stop(err)
			return
		}
	}
	ch.unroutable(m, mandatory)
}

// awaitReturnRoom comes before size bytes of returns are copied to the outbox.
// It waits only briefly, since the publisher may hold a turn that others need,
// and then fails with an exception of that code.
func (c *conn) awaitReturnRoom(size int, code uint16, method wire.MethodID) error {
	answers := c.server.memory.Answers
	for waited := time.Duration(0); size > smallWrite && answers.Spent(); waited += roomRetry {
		if waited >= closeTimeout {
			return exceptionf(code, method, "cannot return %d bytes: what clients have not read has reached the limit of %d bytes, an eighth of the memory watermark",
				size, answers.Limit())
		}
		time.Sleep(roomRetry)
	}
	return nil
}
