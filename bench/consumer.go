package bench

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// The ways in which a broker can fail verification.
var (
	errLost       = errors.New("messages lost")
	errReordered  = errors.New("message out of order")
	errDuplicated = errors.New("message duplicated")
	errAltered    = errors.New("message altered")
)

// subscription is one consumer on one queue. It checks order; loss and
// duplicates across consumers are for the tally to find.
type subscription struct {
	queue   int
	sole    bool               // no other consumer shares the queue
	cursors map[uint32]*cursor // by producer
	recent  *cursor
}

type cursor struct {
	producer uint32
	own      bool
	next     uint64 // one past the highest position seen
}

// consumer is one consuming connection. Once subscribed, only its reader uses it.
type consumer struct {
	*run
	session       session
	acks          batch
	subscriptions map[string]*subscription // by consumer tag
	recent        *subscription
	recentTag     []byte
	failed        bool

	// The state of the current read.
	readAt    time.Duration
	receipts  []receipt
	latencies samples
}

// newConsumer deals queues to consumers, or consumers to queues if there are more.
func newConsumer(r *run, index int) *consumer {
	c := &consumer{run: r, subscriptions: map[string]*subscription{}}
	queues := r.cfg.Queues
	consumers := r.cfg.Consumers
	for q := index % queues; q < queues; q += consumers {
		c.subscriptions[strconv.Itoa(q)] = &subscription{queue: q, sole: q+queues >= consumers, cursors: map[uint32]*cursor{}}
	}
	return c
}

func (c *consumer) connect(name string) (err error) {
	c.session, err = c.open(name, client.Handler{Deliver: c.deliver, EndOfRead: c.endOfRead, Cancel: func(string) {
		c.fail(errors.New("the broker cancelled a consumer, as it does when the queue is deleted"))
	}})
	if err != nil {
		return err
	}
	c.acks = c.session.newBatch()
	return c.request(c.session, &wire.BasicQos{PrefetchCount: uint16(c.cfg.Prefetch)})
}

func (c *consumer) subscribe() error {
	for tag, sub := range c.subscriptions {
		if err := c.request(c.session, &wire.BasicConsume{Queue: c.queues[sub.queue], ConsumerTag: tag}); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) deliver(d *client.Delivery) {
	if c.failed {
		return
	}
	// What a drain gets beyond its target goes back to the queue unacknowledged.
	if c.cfg.Producers == 0 && c.taken.Add(1) > c.target {
		return
	}
	if c.recent == nil || !bytes.Equal(d.ConsumerTag, c.recentTag) {
		c.recent = c.subscriptions[string(d.ConsumerTag)]
		c.recentTag = append(c.recentTag[:0], d.ConsumerTag...)
	}
	if c.recent == nil {
		c.failed = true
		c.fail(fmt.Errorf("delivery for the unknown consumer %q", d.ConsumerTag))
	} else if err := c.accept(c.recent, d); err != nil {
		c.failed = true
		c.fail(fmt.Errorf("queue %q: %w", c.queues[c.recent.queue], err))
	}
}

func (c *consumer) accept(sub *subscription, d *client.Delivery) error {
	s, ok := verify(d.Body, c.noise)
	if !ok {
		return fmt.Errorf("%w: a body of %d bytes is not one that siltmq bench sends", errAltered, len(d.Body))
	}
	position := s.sequence
	if stride := c.stride; stride > 1 {
		position /= stride
		if s.sequence%stride != uint64(sub.queue) {
			return fmt.Errorf("sequence %d belongs in another queue", s.sequence)
		}
	}
	cur := c.cursor(sub, s.producer, position)
	switch {
	case position+1 == cur.next && !d.Redelivered:
		return fmt.Errorf("%w: sequence %d came twice and is not flagged as redelivered", errDuplicated, s.sequence)
	case position < cur.next && !d.Redelivered:
		return fmt.Errorf("%w: sequence %d came after a later one and is not flagged as redelivered", errReordered, s.sequence)
	case position > cur.next && sub.sole:
		due := s.sequence - (position-cur.next)*c.stride
		return fmt.Errorf("%w or out of order: sequence %d came when %d was due", errLost, s.sequence, due)
	}
	cur.next = max(cur.next, position+1)
	c.acks.Ack(d.Tag, false)
	c.note(receipt{
		stream:      stream{producer: s.producer, queue: sub.queue},
		span:        span{first: position, end: position + 1},
		redelivered: d.Redelivered,
		own:         cur.own,
	})
	if cur.own { // another run's clock means nothing here
		c.latencies.add((c.readAt.Microseconds() - s.sent) << 24 >> 24) // a signed difference in 40 bits
	}
	return nil
}

// cursor returns a producer's cursor. The stream of an earlier run starts
// wherever it is first seen, since its head may have been consumed already.
func (c *consumer) cursor(sub *subscription, producer uint32, position uint64) *cursor {
	if sub.recent != nil && sub.recent.producer == producer {
		return sub.recent
	}
	cur := sub.cursors[producer]
	if cur == nil {
		cur = &cursor{producer: producer, own: (producer-c.firstID)&mask24 < uint32(c.cfg.Producers)}
		if !cur.own {
			cur.next = position
		}
		sub.cursors[producer] = cur
	}
	sub.recent = cur
	return cur
}

// note adds a receipt, to the previous one if it continues that.
func (c *consumer) note(r receipt) {
	if len(c.receipts) == 0 {
		c.readAt = c.now()
	} else if last := &c.receipts[len(c.receipts)-1]; last.stream == r.stream && last.end == r.first && last.redelivered == r.redelivered {
		last.end = r.end
		return
	}
	c.receipts = append(c.receipts, r)
}

// endOfRead acknowledges before it reports, so that the run cannot end and
// close the connection ahead of the last acks.
func (c *consumer) endOfRead() {
	if len(c.receipts) == 0 {
		return
	}
	if c.acks.Flush() == nil { // else the run is over, or its watch reports why
		if err := c.tally.deliver(c.receipts, c.latencies, c.readAt); err != nil {
			c.failed = true
			c.fail(err)
		}
	}
	c.receipts = c.receipts[:0]
	c.latencies = c.latencies[:0]
}
