package amqp

import (
	"math"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/front"
)

// channelMemory is about what an idle channel takes.
const channelMemory = 640

// channel belongs to its connection's reader, except for the fields that say otherwise.
type channel struct {
	conn   *conn
	number uint16
	core   *broker.Channel
	// closing channels wait for channel.close-ok, and ignore all else.
	closing bool

	incoming *incoming
	confirms front.Sequence
	tx       *transaction

	consumers map[string]*consumer
	prefetch  int
	lastQueue string

	// lastTag is guarded by the writer's lock, and unacked by its own.
	lastTag uint64
	unacked front.Unacked[*broker.Source]
}

func (c *conn) openChannel(number uint16) error {
	channels := c.server.front.Memory.Channels
	if !channels.TryCharge(channelMemory, channels.Limit()) {
		return exceptionf(wire.NotAllowed, wire.IDChannelOpen, "the node's channels have reached the limit of %d, which takes half of the memory watermark",
			channels.Limit()/channelMemory)
	}
	core, err := c.session.OpenChannel(int(number))
	if err != nil {
		channels.Release(channelMemory)
		return exceptionFor(err, wire.IDChannelOpen)
	}
	ch := &channel{conn: c, number: number, core: core}
	ch.unacked.Init(c.Conn, front.UnackedHooks{Length: &core.Activity.Unacked, TimedOut: ch.ackTimedOut, Resume: ch.wakeConsumers})
	c.channels[number] = ch
	c.send(number, &wire.ChannelOpenOk{})
	return c.Out.AwaitRoom()
}

func (c *conn) forget(ch *channel) {
	delete(c.channels, ch.number)
	c.lastChannel = nil
}

// fail closes the channel from the broker's side.
func (ch *channel) fail(e *exception) {
	if ch.closing {
		return
	}
	ch.conn.log.Warn("closing channel", "channel", ch.number, "reason", e.Error())
	ch.conn.AwaitConfirms()
	ch.end()
	ch.conn.send(ch.number, &wire.ChannelClose{ReplyCode: e.code, ReplyText: e.Error(), ClassID: e.method.Class(), MethodID: e.method.Method()})
}

// end gives up all that the channel holds in the broker.
func (ch *channel) end() {
	if ch.closing {
		return
	}
	c := ch.conn
	ch.closing = true
	c.Silence(&ch.confirms) // No confirm may follow the close.
	ch.dropIncoming()
	if ch.tx != nil {
		ch.tx.rollback()
	}
	// What the client held goes back before its consumers leave, or their
	// successors would get later messages first. They must not be handed it again.
	ch.core.SetSharedPrefetch(queue.NoCredit)
	for _, consumer := range ch.consumers {
		if consumer.noAck {
			consumer.cancel()
		}
	}
	c.requeue(ch.unacked.End())
	for _, consumer := range ch.consumers {
		consumer.cancel()
	}
	ch.core.Close()
	c.server.front.Memory.Channels.Release(channelMemory)
}

func (ch *channel) handleMethod(id wire.MethodID, payload []byte) error {
	c := ch.conn
	m, err := wire.DecodeMethod(payload)
	if err != nil {
		return exceptionFor(err, id)
	}
	if err := c.flush(); err != nil {
		return err
	}
	if ch.closing { // Something in the batch has closed it.
		return c.handleWithoutChannel(ch, wire.Frame{Type: wire.FrameMethod, Channel: ch.number, Payload: payload})
	}
	reply, err := ch.call(m)
	if err != nil {
		return exceptionFor(err, id)
	}
	if reply != nil {
		c.send(ch.number, reply)
	}
	return c.Out.AwaitRoom()
}

// call returns the reply to m, or nil if it has none or has been answered.
func (ch *channel) call(m wire.Method) (wire.Method, error) {
	switch m := m.(type) {
	case *wire.ChannelOpen:
		return nil, exceptionf(wire.ChannelError, m.ID(), "second 'channel.open' seen")
	case *wire.ChannelClose:
		ch.conn.AwaitConfirms()
		ch.conn.Writer.Quiesce(ch.end)
		ch.conn.forget(ch)
		return &wire.ChannelCloseOk{}, nil
	case *wire.ChannelFlow:
		if !m.Active {
			return nil, exceptionf(wire.NotImplemented, m.ID(), "active=false")
		}
		return &wire.ChannelFlowOk{Active: true}, nil
	case *wire.ConfirmSelect:
		return unlessNoWait(m.NoWait, &wire.ConfirmSelectOk{}, ch.selectConfirms())
	case *wire.TxSelect, *wire.TxCommit, *wire.TxRollback:
		return ch.callTx(m.ID())
	case *wire.BasicQos:
		return nil, ch.setPrefetch(m)
	case *wire.BasicConsume:
		return nil, ch.consume(m)
	case *wire.BasicCancel:
		if consumer := ch.consumers[m.ConsumerTag]; consumer != nil {
			consumer.cancel()
		}
		return unlessNoWait(m.NoWait, &wire.BasicCancelOk{ConsumerTag: m.ConsumerTag}, nil)
	case *wire.BasicGet:
		return nil, ch.get(m)
	case *wire.BasicRecover:
		return &wire.BasicRecoverOk{}, ch.recover(m.ID(), m.Requeue)
	case *wire.BasicRecoverAsync:
		return nil, ch.recover(m.ID(), m.Requeue)
	}
	if isStrayAnswer(m) {
		return nil, nil
	}
	return ch.callTopology(m)
}

func unlessNoWait(noWait bool, reply wire.Method, err error) (wire.Method, error) {
	if noWait {
		return nil, err
	}
	return reply, err
}

// count32 fits a count into a method's field.
func count32(n int64) uint32 { return uint32(min(n, math.MaxUint32)) }
