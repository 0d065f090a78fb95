package amqp

import (
	"slices"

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
	ch.conn.Out.Write(func(b []byte) []byte {
		b = wire.AppendMethod(b, ch.number, &wire.BasicReturn{
			ReplyCode:  wire.NoRoute,
			ReplyText:  wire.ReplyName(wire.NoRoute),
			Exchange:   string(m.Exchange),
			RoutingKey: string(m.RoutingKey),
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
		if err := c.Out.AwaitReturnRoom(len(m.Body)); err != nil {
			c.Silence(&ch.confirms)
			c.returnFailed = true
			c.Stop(exceptionf(wire.ResourceError, wire.IDBasicPublish, "%v", err))
			return
		}
	}
	ch.unroutable(m, mandatory)
}
