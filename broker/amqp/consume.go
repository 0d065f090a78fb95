package amqp

import (
	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

// consumer is one basic.consume in force.
type consumer struct {
	channel *channel
	tag     string
	noAck   bool
	core    *broker.Consumer
	sink    *front.Sink
}

// cancelledByBroker runs on the reader, some time after the core has ended the consumer.
func (c *consumer) cancelledByBroker() {
	ch := c.channel
	if ch.consumers[c.tag] != c { // The client was first.
		return
	}
	c.cancel()
	if ch.conn.features.cancelNotify {
		ch.conn.send(ch.number, &wire.BasicCancel{ConsumerTag: c.tag, NoWait: true})
	}
}

func (c *consumer) cancel() {
	delete(c.channel.consumers, c.tag)
	c.core.Cancel()
	c.channel.core.Settled() // Its unread messages held shared credit.
}

func (ch *channel) consume(m *wire.BasicConsume) (err error) {
	c := &consumer{channel: ch, tag: m.ConsumerTag, noAck: m.NoAck}
	if c.tag == "" {
		c.tag = broker.RandomName("amq.ctag-")
	} else if ch.consumers[c.tag] != nil {
		return exceptionf(wire.NotAllowed, m.ID(), "attempt to reuse consumer tag '%s'", c.tag)
	}
	sub := broker.Subscription{Tag: c.tag, NoAck: m.NoAck, Exclusive: m.Exclusive, Prefetch: ch.prefetch, Arguments: m.Arguments}
	sub.Queue, err = ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	c.sink = ch.conn.NewSink(c.pull, c.cancelledByBroker)
	c.core, err = ch.core.Consume(sub, c.sink)
	if err != nil {
		return err
	}
	if ch.consumers == nil {
		ch.consumers = map[string]*consumer{}
	}
	ch.consumers[c.tag] = c
	var answer []byte
	if !m.NoWait {
		answer = wire.AppendMethod(nil, ch.number, &wire.BasicConsumeOk{ConsumerTag: c.tag})
	}
	c.sink.Start(answer)
	return nil
}

func (ch *channel) wakeConsumers() {
	for _, c := range ch.consumers {
		c.sink.Wake()
	}
}

func (ch *channel) get(m *wire.BasicGet) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	unsettled := ch.unacked.Unsettled()
	if !m.NoAck && unsettled >= broker.MaxPrefetch {
		return exceptionf(wire.PreconditionFailed, m.ID(), "the channel has %d unacknowledged deliveries, which is the limit", broker.MaxPrefetch)
	}
	if !m.NoAck && !ch.unacked.HasRoom() {
		limit := ch.conn.server.front.Memory.Deliveries.Limit() / front.DeliveryMemory
		return exceptionf(wire.PreconditionFailed, m.ID(), "the channel has %d unacknowledged deliveries, and those of all channels are near the limit of %d, "+
			"which takes a quarter of the memory watermark", unsettled, limit)
	}
	ch.conn.Writer.WriteNow(func() { err = ch.conn.encoder.get(ch, name, m.NoAck) })
	return err
}

func (ch *channel) setPrefetch(m *wire.BasicQos) error {
	count := int(m.PrefetchCount)
	if m.PrefetchSize != 0 {
		return exceptionf(wire.NotImplemented, m.ID(), "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	ch.answerQosEarly()
	if m.Global {
		ch.core.SetSharedPrefetch(count)
		return nil
	}
	ch.prefetch = count
	ch.core.Activity.Prefetch.Store(int64(count))
	ch.applyLivePrefetch()
	return nil
}

func (ch *channel) recover(method wire.MethodID, requeue bool) error {
	if !requeue {
		return exceptionf(wire.NotImplemented, method, "requeue=false")
	}
	ch.conn.requeue(ch.unacked.TakeAll())
	ch.core.Settled()
	return nil
}
