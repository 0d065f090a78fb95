package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// clients is a node's connections, and what they have done.
type clients struct {
	broker.Totals
	// Publishers are the open channels that have published.
	channels, consumers, publishers, unconfirmed int64
}

func (c *Collector) readClients() clients {
	r := clients{Totals: c.broker.Totals()}
	for _, session := range c.broker.Sessions() {
		for _, ch := range session.Channels() {
			r.channels++
			r.consumers += int64(len(ch.Consumers()))
			r.publishers += oneIf(ch.Activity.Published.Load() > 0)
			r.unconfirmed += ch.Activity.Unconfirmed.Load()
		}
	}
	return r
}

func (c *Collector) collectClients(out series, r *clients) {
	protocol := labels{"protocol": "amqp091"}
	out.gauge("rabbitmq_connections", "Open connections", r.ConnectionsOpened-r.ConnectionsClosed)
	out.gauge("rabbitmq_channels", "Open channels", r.channels)
	out.gauge("rabbitmq_consumers", "Consumers", r.consumers)
	out.add(gauge, "rabbitmq_global_consumers", "Consumers", r.consumers, protocol)
	out.add(gauge, "rabbitmq_global_publishers", "Open channels that have published", r.publishers, protocol)
	out.gauge("siltmq_messages_unconfirmed", "Messages whose publishers await a confirm", r.unconfirmed)

	messages := func(name, help string, count int64) {
		out.add(counter, "rabbitmq_global_messages_"+name+"_total", help, count, protocol)
	}
	messages("received", "Messages that publishers sent", r.Published)
	messages("received_confirm", "Messages that publishers sent in confirm mode", r.Details[broker.PublishedForConfirm])
	messages("routed", "Published messages, once for each queue that they were routed to", r.Routed)
	messages("confirmed", "Messages confirmed to publishers", r.Confirmed)
	messages("unroutable_returned", "Mandatory messages that reached no queue", r.Returned)
	messages("unroutable_dropped", "Other messages that reached no queue", r.Dropped)
	messages("delivered", "Messages sent to clients", r.Delivered)
	messages("delivered_consume_manual_ack", "Messages sent to consumers that acknowledge", r.Details[broker.ConsumedWithAck])
	messages("delivered_consume_auto_ack", "Messages sent to consumers that do not acknowledge", r.Details[broker.ConsumedNoAck])
	messages("delivered_get_manual_ack", "Messages taken by a basic.get that is to be acknowledged", r.Details[broker.GotWithAck])
	messages("delivered_get_auto_ack", "Messages taken by a basic.get that is not to be acknowledged", r.Details[broker.GotNoAck])
	messages("get_empty", "Times that a basic.get found no message", r.Details[broker.GotNothing])
	messages("redelivered", "Messages sent to clients again", r.Redelivered)
	messages("acknowledged", "Messages that clients acknowledged", r.Acked)
	out.counter("rabbitmq_channel_messages_unroutable_returned_total", "Mandatory messages that reached no queue, on all channels", r.Returned)
	out.counter("rabbitmq_channel_messages_unroutable_dropped_total", "Other messages that reached no queue, on all channels", r.Dropped)

	// It has no buckets, since those would cost a search for each message.
	sizes := prometheus.NewDesc("rabbitmq_message_size_bytes", "Sizes of the bodies that publishers sent", nil, protocol)
	out <- prometheus.MustNewConstHistogram(sizes, uint64(r.Published), float64(r.Details[broker.PublishedBytes]), nil)
	c.collectChurn(out, "rabbitmq_", r)
}

func (c *Collector) collectChurn(out series, prefix string, r *clients) {
	out.counter(prefix+"connections_opened_total", "Connections that have logged in", r.ConnectionsOpened)
	out.counter(prefix+"connections_closed_total", "Connections that had logged in and have closed", r.ConnectionsClosed)
	out.counter(prefix+"channels_opened_total", "Channels opened", r.ChannelsOpened)
	out.counter(prefix+"channels_closed_total", "Channels closed", r.ChannelsClosed)
	out.counter(prefix+"queues_declared_total", "Declarations of queues through this node, but for passive ones", r.QueuesDeclared)
	out.counter(prefix+"queues_created_total", "Queues created since the node began to serve", c.queuesCreated.Load())
	out.counter(prefix+"queues_deleted_total", "Queues deleted since the node began to serve", c.queuesDeleted.Load())
}

func (c *Collector) countQueues(changes []meta.Change) {
	for _, change := range changes {
		if _, isQueue := change.Object.(meta.Queue); !isQueue {
			continue
		}
		if change.Deleted {
			c.queuesDeleted.Add(1)
		} else {
			c.queuesCreated.Add(1)
		}
	}
}
