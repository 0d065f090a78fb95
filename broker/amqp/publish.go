package amqp

import (
	"errors"
	"sync"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/front"
)

// A batch is sent in parts whose writes take about so much memory: 32,768
// references, or an eighth of that for a connection that has paid for no large
// buffer. Between parts, others can get at the tables and the log.
const (
	largePart = 9 << 20
	smallPart = largePart / 8
)

// publishBatch gathers the messages of one read. They point into the read buffer.
type publishBatch struct {
	publisher *broker.Publisher
	messages  []broker.Publishing
	origins   []origin // of each message
	// borrowed is where the slices go back to, so that an idle connection keeps no space.
	borrowed *publishSpace
}

type publishSpace struct {
	messages []broker.Publishing
	origins  []origin
}

var publishSpaces = sync.Pool{New: func() any { return new(publishSpace) }}

type origin struct {
	channel   *channel
	mandatory bool
	// acks is how many acknowledgements of the same read came before the message.
	acks int32
}

// publish takes a basic.publish. If the message's other frames follow at once,
// as they nearly always do, it takes them too and copies nothing: it returns
// their size or, if they have not all arrived, how much of rest it needs.
func (ch *channel) publish(method, rest []byte) (taken, need int, err error) {
	exchange, key, mandatory, immediate, ok := wire.ParsePublish(method)
	if !ok {
		return 0, 0, malformed(wire.IDBasicPublish)
	}
	if immediate {
		return 0, 0, exceptionf(wire.NotImplemented, wire.IDBasicPublish, "immediate=true")
	}
	var m broker.Publishing // set field by field, since a literal would be copied, and stall the CPU
	m.Exchange = exchange
	m.RoutingKey = key
	m.Channel = ch.core
	taken, need = ch.parseContent(&m, rest)
	switch {
	case taken > 0:
		return taken, 0, ch.gather(&m, mandatory)
	case need > 0 && len(method)+wire.FrameOverhead+need <= front.LargeBuffer:
		return 0, need, nil
	}
	ch.incoming = newIncoming(exchange, key, mandatory)
	return 0, 0, nil
}

// parseContent fills m from a header frame and at most one body frame. It
// returns zeros if rest starts with anything else.
func (ch *channel) parseContent(m *broker.Publishing, rest []byte) (taken, need int) {
	frameMax := ch.conn.frameMax
	header, taken, err := wire.ParseFrame(rest, frameMax)
	if err != nil {
		return 0, neededAfter(0, taken, err)
	}
	size, properties, ok := wire.ParseContentHeader(header.Payload)
	isHeader := ok && header.Type == wire.FrameHeader && header.Channel == ch.number
	fitsOneFrame := size <= uint64(frameMax-wire.FrameOverhead)
	if !isHeader || !fitsOneFrame {
		return 0, 0
	}
	m.Properties = properties
	if size == 0 {
		return taken, 0
	}
	body, n, err := wire.ParseFrame(rest[taken:], frameMax)
	if err != nil {
		return 0, neededAfter(taken, n, err)
	}
	isWholeBody := body.Type == wire.FrameBody && body.Channel == ch.number && uint64(len(body.Payload)) == size
	if !isWholeBody {
		return 0, 0
	}
	m.Body = body.Payload
	return taken + n, 0
}

// neededAfter returns how much input a frame needs that starts after have bytes
// and could not be parsed, or zero if more input would not help.
func neededAfter(have, size int, err error) int {
	if errors.Is(err, wire.ErrShort) {
		return have + size
	}
	return 0
}

// gather adds a whole message to the batch, or to the channel's transaction.
func (ch *channel) gather(m *broker.Publishing, mandatory bool) error {
	if ch.tx != nil {
		return ch.tx.publish(m, mandatory)
	}
	b := &ch.conn.publishes
	if b.borrowed == nil {
		b.borrowed = publishSpaces.Get().(*publishSpace)
		b.messages = b.borrowed.messages
		b.origins = b.borrowed.origins
	}
	// Copying the whole of a struct whose fields were just set stalls the CPU.
	b.messages = append(b.messages, broker.Publishing{})
	added := &b.messages[len(b.messages)-1]
	added.Channel = m.Channel
	added.Exchange = m.Exchange
	added.RoutingKey = m.RoutingKey
	added.Properties = m.Properties
	added.Body = m.Body
	b.origins = append(b.origins, origin{
		channel:   ch,
		mandatory: mandatory,
		acks:      int32(len(ch.conn.settlements.acks)),
	})
	return nil
}

// flushPublishes stores the gathered messages, and returns the channels to
// close for theirs. An acknowledgement that follows a message that was not
// stored is dropped, since it may be of the original of that message.
func (c *conn) flushPublishes() (failures []failure, fatal error) {
	b := &c.publishes
	if len(b.messages) == 0 {
		return nil, nil
	}
	defer b.reset()
	rest := unsent{messages: b.messages, origins: b.origins}
	for len(rest.messages) > 0 && fatal == nil {
		failures, fatal = c.sendPart(&rest, failures)
	}
	return failures, fatal
}

// unsent is the end of a batch.
type unsent struct {
	messages []broker.Publishing
	origins  []origin
}

// sendPart stores the first part of rest, and adds to failures.
func (c *conn) sendPart(rest *unsent, failures []failure) (_ []failure, fatal error) {
	publisher := c.publishes.publisher
	earlierAcks := int(rest.origins[0].acks)
	if err := c.AwaitNoAlarm(); err != nil {
		c.settlements.truncate(earlierAcks)
		return failures, err
	}
	part := int64(smallPart)
	if c.In.IsLarge() {
		part = largePart
	}
	confirms := c.NewBatch()
	for len(rest.messages) > 0 {
		n, err := publisher.AddPart(rest.messages, part)
		c.accepted(rest.messages[:n], rest.origins[:n], confirms)
		rest.messages = rest.messages[n:]
		rest.origins = rest.origins[n:]
		if err == nil {
			break
		}
		refused := rest.origins[0]
		failed := failure{channel: refused.channel, exception: exceptionFor(err, wire.IDBasicPublish)}
		if failed.exception.closesConnection() {
			c.settlements.truncate(int(refused.acks))
			fatal = failed.exception
			break
		}
		c.settlements.dropChannel(failed.channel, int(refused.acks))
		failures = append(failures, failed)
		rest.dropChannel(failed.channel)
	}
	err := confirms.Send(publisher)
	if err != nil || c.returnFailed { // Either way the connection has been stopped.
		c.settlements.truncate(earlierAcks)
		return failures, front.ErrStopped
	}
	return failures, fatal
}

// dropChannel drops the messages of ch, and keeps the others in order.
func (u *unsent) dropChannel(ch *channel) {
	kept := 0
	for i := range u.messages {
		if u.origins[i].channel != ch {
			u.messages[kept] = u.messages[i]
			u.origins[kept] = u.origins[i]
			kept++
		}
	}
	u.messages = u.messages[:kept]
	u.origins = u.origins[:kept]
}

func (b *publishBatch) reset() {
	clear(b.messages)
	clear(b.origins)
	if b.borrowed != nil {
		*b.borrowed = publishSpace{messages: b.messages[:0], origins: b.origins[:0]}
		publishSpaces.Put(b.borrowed)
	}
	b.messages = nil
	b.origins = nil
	b.borrowed = nil
}

// accepted numbers routed messages for their confirms, and returns the
// mandatory ones that reached no queue.
func (c *conn) accepted(messages []broker.Publishing, origins []origin, confirms *front.Batch) {
	for from := 0; from < len(messages); {
		ch := origins[from].channel
		to := from
		bodyBytes := 0
		for ; to < len(messages) && origins[to].channel == ch; to++ {
			bodyBytes += len(messages[to].Body)
			if messages[to].Unroutable {
				ch.returnOrStop(&messages[to], origins[to].mandatory)
			}
		}
		count := to - from
		ch.core.Activity.Published.Add(int64(count))
		ch.core.Activity.Details[broker.PublishedBytes].Add(int64(bodyBytes))
		if ch.isConfirming() {
			ch.core.Activity.Unconfirmed.Add(int64(count))
			ch.core.Activity.Details[broker.PublishedForConfirm].Add(int64(count))
		}
		confirms.Add(&ch.confirms, count)
		from = to
	}
}
