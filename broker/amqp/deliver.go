package amqp

import (
	"slices"
	"sync"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/front"
)

// Everything in this file runs with the writer's lock.

type delivery = front.Delivery[*broker.Source]

// deliverySlices lends the space for encoder.untracked, so that an idle connection keeps none.
var deliverySlices = sync.Pool{New: func() any { return new([]delivery) }}

// encoder turns the messages of one read from a queue into frames.
type encoder struct {
	conn   *conn
	writer *front.Writer
	// visit is the method deliver, bound once so that a read allocates nothing.
	visit func(*queue.Delivery)

	// These describe the read that is under way. consumer is nil for a basic.get.
	channel  *channel
	consumer *consumer
	// untracked has the encoded deliveries that their channel does not list yet.
	// It is nil if they need no acknowledgement.
	untracked *[]delivery
	// delivered and redelivered have yet to be added to the channel's Activity.
	delivered, redelivered int64
	// manner is how they are counted there too.
	manner broker.Detail
}

func (e *encoder) init(c *conn) {
	e.conn = c
	e.writer = &c.Writer
	e.visit = e.deliver
}

func (e *encoder) begin(ch *channel, c *consumer, noAck bool) {
	e.channel = ch
	e.consumer = c
	e.manner = mannerOf(c == nil, noAck)
	if !noAck {
		e.untracked = deliverySlices.Get().(*[]delivery)
	}
}

func mannerOf(isGet, noAck bool) broker.Detail {
	switch {
	case isGet && noAck:
		return broker.GotNoAck
	case isGet:
		return broker.GotWithAck
	case noAck:
		return broker.ConsumedNoAck
	}
	return broker.ConsumedWithAck
}

func (e *encoder) end() {
	e.track()
	if e.untracked != nil {
		deliverySlices.Put(e.untracked)
		e.untracked = nil
	}
}

// pull delivers about one write's worth of the consumer's messages.
func (c *consumer) pull() {
	ch := c.channel
	e := &ch.conn.encoder
	size := e.writer.Size()
	if !c.noAck {
		size = ch.unacked.ReadBudget()
	}
	if size == 0 {
		return
	}
	tagBefore := ch.lastTag
	e.begin(ch, c, c.noAck)
	more, err := c.core.Read(size, e.visit)
	e.end()

	deliveredNone := ch.lastTag == tagBefore
	if deliveredNone && !c.noAck && ch.core.SharedPrefetch() > 0 {
		// Damaged messages free shared credit, and no acknowledgement will say so.
		ch.conn.Interrupt(ch.core.Settled)
	}
	if err != nil {
		e.writer.Abort(err)
	} else if more {
		c.sink.Wake()
	}
}

func (e *encoder) deliver(d *queue.Delivery) {
	c := e.consumer
	ch := e.channel
	w := e.writer
	ch.lastTag++
	w.Frames = wire.AppendDeliver(w.Frames, ch.number, c.tag, ch.lastTag, d.Redelivered, d.Exchange, d.RoutingKey)
	e.content(d, &c.core.Source)
}

// get answers a basic.get.
func (e *encoder) get(ch *channel, name string, noAck bool) error {
	w := e.writer
	visited := false
	e.begin(ch, nil, noAck)
	found, err := ch.core.Get(name, noAck, func(d *queue.Delivery, from *broker.Source, remaining int64) {
		visited = true
		ch.lastTag++
		w.Frames = wire.AppendMethod(w.Frames, ch.number, &wire.BasicGetOk{
			DeliveryTag:  ch.lastTag,
			Redelivered:  d.Redelivered,
			Exchange:     string(d.Exchange),
			RoutingKey:   string(d.RoutingKey),
			MessageCount: count32(remaining),
		})
		e.content(d, from)
	})
	e.end()
	if err != nil && visited {
		w.Abort(err)
	} else if err == nil && !found {
		ch.core.Activity.Details[broker.GotNothing].Add(1)
		w.Frames = wire.AppendMethod(w.Frames, ch.number, &wire.BasicGetEmpty{})
	}
	return err
}

// content follows a method frame that carries the channel's last tag.
func (e *encoder) content(d *queue.Delivery, from *broker.Source) {
	ch := e.channel
	w := e.writer
	if e.untracked != nil {
		*e.untracked = append(*e.untracked, delivery{Tag: ch.lastTag, ID: d.ID, Source: from})
	}
	e.delivered++
	if d.Redelivered {
		e.redelivered++
	}
	w.Frames = wire.AppendContentHeader(w.Frames, ch.number, len(d.Body), message.AMQP091(&d.Content))
	maxPayload := e.conn.frameMax - wire.FrameOverhead
	if w.Lends(len(d.Body), maxPayload) {
		e.lendBody(d.Body, maxPayload)
		return
	}
	body := d.Body
	for len(body) > 0 {
		payload := body[:min(len(body), maxPayload)]
		body = body[len(payload):]
		w.Frames = wire.BeginBodyFrame(w.Frames, ch.number, len(payload))
		if !w.Fits(len(payload)) {
			e.track()
			payload = w.WriteMost(payload)
		}
		w.Frames = wire.EndFrame(append(w.Frames, payload...))
	}
	if w.IsFull() {
		e.track()
		w.Flush()
	}
}

// lendBody sends a body from where it lies. It flushes, since the body is gone after the visit.
func (e *encoder) lendBody(body []byte, maxPayload int) {
	w := e.writer
	e.track()
	for payload := range slices.Chunk(body, maxPayload) {
		w.Frames = wire.BeginBodyFrame(w.Frames, e.channel.number, len(payload))
		w.Lend(payload)
		w.Frames = wire.EndFrame(w.Frames)
	}
	w.Flush()
}

// track lists the encoded deliveries with their channel. It comes before every
// flush, since the client may acknowledge them as soon as it has them.
func (e *encoder) track() {
	ch := e.channel
	ch.core.Activity.Delivered.Add(e.delivered)
	ch.core.Activity.Details[e.manner].Add(e.delivered)
	if e.redelivered > 0 {
		ch.core.Activity.Redelivered.Add(e.redelivered)
	}
	e.delivered = 0
	e.redelivered = 0
	if e.untracked == nil || len(*e.untracked) == 0 {
		return
	}
	deliveries := *e.untracked
	if !ch.unacked.Track(deliveries) { // The channel was closed during the read.
		e.conn.requeue(deliveries)
	}
	clear(deliveries)
	*e.untracked = deliveries[:0]
}
