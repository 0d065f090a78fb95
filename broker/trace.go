package broker

import (
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// The firehose copies what a vhost's clients publish and receive to its exchange
// amq.rabbitmq.trace. While it is off, it costs one atomic load for each batch.

const (
	traceExchangeName = "amq.rabbitmq.trace"
	// maxTraceBacklog holds a message of the default maximum size, and more.
	maxTraceBacklog = 24 << 20
	// maxTraceHeaders keeps a copy's properties within a frame of the usual size.
	maxTraceHeaders = 120 << 10
)

// SetTracing turns a vhost's firehose on or off, on this node and until it stops.
// It reports whether that is a change. It is no part of the stable API.
func (b *Broker) SetTracing(vhost string, on bool) (changed bool) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	v := b.vhosts[vhost]
	return v != nil && v.tracing.Swap(on) != on
}

// Tracing reports whether a vhost's firehose is on. It is no part of the stable API.
func (b *Broker) Tracing(vhost string) bool {
	b.mu.RLock()
	defer b.mu.RUnlock()
	v := b.vhosts[vhost]
	return v != nil && v.tracing.Load()
}

// tracedPublish is a copy that waits for its batch to be sent. The body is not
// in it, since that of a transaction may be elsewhere until then.
type tracedPublish struct {
	ownMessage
	place int // in the batch
}

// traceAdded follows the routing of the batch's last message, which came in as in.
func (p *Publisher) traceAdded(in *Publishing) {
	place := len(p.out.Messages) - 1
	content := p.out.Messages[place].Content
	content.Exchange = in.Exchange // a delay may have changed these
	content.RoutingKey = in.RoutingKey
	routed := make([]any, len(p.router.queues))
	for i, to := range p.router.queues {
		routed[i] = to.def.Name
	}
	copied := p.session.traceOf("publish."+string(in.Exchange), &content, in.Channel, wire.Table{"routed_queues": routed})
	p.traced = append(p.traced, tracedPublish{ownMessage: copied, place: place})
	p.load.copies += int64(copied.size())
}

// fillTraces gives the copies their bodies, just before the batch goes.
func (p *Publisher) fillTraces() {
	for i := range p.traced {
		p.traced[i].Body = p.out.Messages[p.traced[i].place].Body
	}
}

func (p *Publisher) sendTraces() {
	firehose := &p.session.broker.firehose
	for _, copied := range p.traced {
		firehose.pace()
		firehose.add(copied.ownMessage)
	}
}

// traceDelivery never blocks.
func (s *Session) traceDelivery(q *Queue, channel *Channel, d *queue.Delivery) {
	if string(d.Exchange) == traceExchangeName { // or reading the copies would never end
		return
	}
	redelivered := int32(0)
	if d.Redelivered {
		redelivered = 1
	}
	copied := s.traceOf("deliver."+q.def.Name, &d.Content, channel, wire.Table{"redelivered": redelivered})
	copied.Body = d.Body
	s.broker.firehose.add(copied)
}

// traceOf returns a copy with no body. It adds to headers what both kinds have.
func (s *Session) traceOf(key string, m *queue.Content, channel *Channel, headers wire.Table) ownMessage {
	var properties wire.Properties
	message.Read(m, &properties)
	var keys []any
	for _, key := range message.AppendKeys(message.AppendKeys([][]byte{m.RoutingKey}, message.Copies(m, &properties)), m.HiddenKeys) {
		keys = append(keys, string(key))
	}
	headers["exchange_name"] = string(m.Exchange)
	headers["routing_keys"] = keys
	headers["properties"] = properties.Table()
	headers["vhost"] = s.vhostName
	headers["user"] = s.actor.User
	headers["node"] = s.broker.config.NodeName
	headers["connection"] = s.actor.Source
	if s.client != nil {
		info := s.client.Info()
		headers["connection"] = info.Name()
	}
	if channel != nil {
		headers["channel"] = int32(channel.number)
	}
	encoded, err := headers.MarshalBinary()
	if err != nil || len(encoded) > maxTraceHeaders {
		properties.Flags &^= wire.FlagHeaders
		headers["properties"] = properties.Table()
		headers["routing_keys"] = keys[:1]
		headers["truncated"] = true
		delete(headers, "routed_queues")
		encoded = wire.AppendTable(nil, headers)
	}
	outer := wire.Properties{Flags: wire.FlagHeaders, Headers: encoded[4:]} // after the length
	key = key[:min(len(key), wire.MaxShortString)]
	return ownMessage{vhost: s.vhostName, Publishing: Publishing{Exchange: []byte(traceExchangeName), RoutingKey: []byte(key), Properties: outer.Append(nil)}}
}
