package amqp

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/front"
)

// settleBatch gathers the acknowledgements of one read: each basic.ack,
// basic.nack and basic.reject.
type settleBatch struct {
	publisher *broker.Publisher
	acks      []front.Ack
	origins   []ackOrigin // of each ack
	settled   front.Settlements[*broker.Source]
	// touched has the channels whose acks are in settled.
	touched []*channel
}

type ackOrigin struct {
	channel *channel // nil once the ack is dropped
	method  wire.MethodID
}

// gatherAck adds one of the three methods to the batch.
func (ch *channel) gatherAck(id wire.MethodID, payload []byte) error {
	var tag uint64
	var multiple, requeue, ok bool
	outcome := queue.Reject
	switch id {
	case wire.IDBasicAck:
		tag, multiple, ok = wire.ParseAck(payload)
		outcome = queue.Ack
	case wire.IDBasicNack:
		tag, multiple, requeue, ok = wire.ParseNack(payload)
	case wire.IDBasicReject:
		tag, requeue, ok = wire.ParseReject(payload)
	}
	if !ok {
		return malformed(id)
	}
	if requeue {
		outcome = queue.Requeue
	}
	b := &ch.conn.settlements
	b.acks = append(b.acks, front.Ack{Tag: tag, Multiple: multiple, Outcome: outcome})
	b.origins = append(b.origins, ackOrigin{channel: ch, method: id})
	return nil
}

// dropChannel drops the acks that ch sent, from an index on.
func (b *settleBatch) dropChannel(ch *channel, from int) {
	for i := from; i < len(b.origins); i++ {
		if b.origins[i].channel == ch {
			b.origins[i].channel = nil
		}
	}
}

// truncate drops all acks from an index on.
func (b *settleBatch) truncate(from int) {
	clear(b.origins[from:])
	b.origins = b.origins[:from]
	b.acks = b.acks[:from]
}

// endOfRun returns the index after the consecutive acks of one channel that start at from.
func (b *settleBatch) endOfRun(from int) int {
	ch := b.origins[from].channel
	to := from + 1
	for to < len(b.origins) && b.origins[to].channel == ch {
		to++
	}
	return to
}

// flushSettlements settles the gathered tags, and returns the channels that
// named an unknown one.
func (c *conn) flushSettlements() (failures []failure) {
	b := &c.settlements
	var to int
	for from := 0; from < len(b.acks); from = to {
		to = b.endOfRun(from)
		ch := b.origins[from].channel
		if ch == nil {
			continue
		}
		b.touched = append(b.touched, ch)
		unknown := from + ch.settle(b.acks[from:to], &b.settled)
		if unknown < to {
			e := exceptionf(wire.PreconditionFailed, b.origins[unknown].method, "unknown delivery tag %d", b.acks[unknown].Tag)
			failures = append(failures, failure{channel: ch, exception: e})
			b.dropChannel(ch, to)
		}
	}
	b.truncate(0)
	b.settled.Send(b.publisher)
	for _, ch := range b.touched {
		ch.offerCredit()
	}
	clear(b.touched)
	b.touched = b.touched[:0]
	return failures
}

// settle moves the deliveries that acks name to into, or to the transaction. It
// returns how many acks came before the first with an unknown tag.
func (ch *channel) settle(acks []front.Ack, into *front.Settlements[*broker.Source]) (known int) {
	var acked int
	if ch.tx != nil {
		known, acked = ch.unacked.SettleTentatively(acks, &ch.tx.settled)
	} else {
		known, acked = ch.unacked.Settle(acks, into)
	}
	ch.core.Activity.Acked.Add(int64(acked))
	return known
}

// offerCredit lets the consumers use the shared credit and the memory that settling has freed.
func (ch *channel) offerCredit() {
	ch.core.Settled()
	ch.unacked.Unthrottle()
}

func (ch *channel) ackTimedOut(timeout time.Duration) {
	if !ch.closing {
		ch.core.RecordForced("a delivery was not acknowledged within " + timeout.String())
	}
	ch.fail(exceptionf(wire.PreconditionFailed, 0, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
		"This timeout value can be configured, see consumers doc guide to learn more", ch.number, timeout.Milliseconds()))
}

// requeue returns deliveries to their queues, from any goroutine.
func (c *conn) requeue(deliveries []delivery) {
	if len(deliveries) == 0 {
		return
	}
	var settled front.Settlements[*broker.Source]
	for _, d := range deliveries {
		outcome := queue.Requeue
		if c.features.uncountedRequeue && d.Source.CountsReturns() {
			outcome = queue.Unseen
		}
		settled.Add(d.Source, d.ID, outcome)
	}
	settled.Send(c.session.NewPublisher(nil, nil))
}
