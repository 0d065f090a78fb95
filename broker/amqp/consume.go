package amqp

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// consumer is a queue.Sink that wakes the connection's writer.
type consumer struct {
	channel *channel
	tag     string
	noAck   bool
	core    *broker.Consumer

	// Guarded by the outbox. Nothing is read until consume-ok is on its way.
	started, ready bool
}

func (c *consumer) Wake() {
	o := &c.channel.conn.out
	o.mu.Lock()
	o.markReady(c)
	o.mu.Unlock()
	signal(o.wake)
}

func (c *consumer) Cancelled() {
	ch := c.channel
	ch.conn.interrupt(func() error {
		if ch.consumers[c.tag] != c {
			return nil
		}
		c.cancel()
		if ch.conn.features.cancelNotify {
			ch.conn.out.send(ch.number, &wire.BasicCancel{ConsumerTag: c.tag, NoWait: true})
		}
		return nil
	})
}

func (c *consumer) cancel() {
	delete(c.channel.consumers, c.tag)
	c.core.Cancel()
	c.channel.core.Settled() // its unread messages held shared credit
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
	c.core, err = ch.core.Consume(sub, c)
	if err != nil {
		return err
	}
	if ch.consumers == nil {
		ch.consumers = map[string]*consumer{}
	}
	ch.consumers[c.tag] = c
	o := &ch.conn.out
	o.write(func(frames []byte) []byte {
		c.started = true
		o.markReady(c)
		if m.NoWait {
			return frames
		}
		return wire.AppendMethod(frames, ch.number, &wire.BasicConsumeOk{ConsumerTag: c.tag})
	})
	return nil
}

func (ch *channel) get(m *wire.BasicGet) error {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	held := ch.unsettled.Load()
	if !m.NoAck && held >= broker.MaxPrefetch {
		return exceptionf(wire.PreconditionFailed, m.ID(), "the channel has %d unacknowledged deliveries, which is the limit", broker.MaxPrefetch)
	}
	if may, _ := ch.mayDeliver(); !m.NoAck && !may {
		return exceptionf(wire.PreconditionFailed, m.ID(), "the channel has %d unacknowledged deliveries, and those of all channels are near the limit of %d, "+
			"which takes a quarter of the memory watermark", held, ch.conn.server.memory.Deliveries.Limit()/deliveryMemory)
	}
	return ch.conn.writer.get(ch, name, m.NoAck)
}

func (ch *channel) setPrefetch(m *wire.BasicQos) error {
	count := int(m.PrefetchCount)
	if m.PrefetchSize != 0 {
		return exceptionf(wire.NotImplemented, m.ID(), "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	// The answer goes before the deliveries that the new credit allows. Celery
	// sleeps for a second after each one that overtakes it.
	ch.conn.out.send(ch.number, &wire.BasicQosOk{})
	if m.Global {
		ch.core.SetSharedPrefetch(count)
		return nil
	}
	ch.prefetch = count
	ch.core.Activity.Prefetch.Store(int64(count))
	if ch.conn.features.livePrefetch {
		time.AfterFunc(livePrefetchDelay, func() { ch.conn.interrupt(ch.applyPrefetch) })
	}
	return nil
}

// livePrefetchDelay keeps new deliveries apart from qos-ok. Celery reads one
// that is already there just before it sleeps for a second, and so would take a
// second for each waiting ETA task.
const livePrefetchDelay = 2 * time.Millisecond

func (ch *channel) applyPrefetch() error {
	for _, c := range ch.consumers {
		c.core.SetPrefetch(ch.prefetch)
	}
	return nil
}

func (ch *channel) recover(method wire.MethodID, requeue bool) error {
	if !requeue {
		return exceptionf(wire.NotImplemented, method, "requeue=false")
	}
	var all []delivery
	ch.unacked.resolve([]ack{{multiple: true}}, func(d *delivery, _ queue.Outcome) { all = append(all, *d) })
	ch.core.Activity.Unacked.Store(0)
	ch.chargeDeliveries(-len(all))
	ch.conn.requeue(all)
	ch.core.Settled()
	return nil
}
