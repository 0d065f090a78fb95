package broker

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// MaxPrefetch is the credit of a consumer that asks for no limit. Each
// unsettled delivery takes memory, about a hundred bytes.
const MaxPrefetch = 250_000

// The arguments of a consumer.
const (
	argPriority        = "x-priority"
	argConsumerTimeout = "x-consumer-timeout"
)

// Source is where deliveries came from, and is needed to settle them.
type Source struct {
	queue    *Queue
	consumer queue.Consumer // nil after Get
	timeout  time.Duration  // zero for the queue's
}

// Timeout returns how long a delivery may stay unsettled. Zero or less means for ever.
func (s *Source) Timeout() time.Duration {
	if s.timeout > 0 {
		return s.timeout
	}
	return cmp.Or(s.queue.settings.Load().ConsumerTimeout, s.queue.broker.config.Limits.ConsumerTimeout)
}

// CountsReturns reports whether a requeue counts towards a delivery limit.
func (s *Source) CountsReturns() bool { return s.queue.traits.CountsReturns }

// Subscription is what a consumer asks for.
type Subscription struct {
	Queue, Tag       string
	NoAck, Exclusive bool
	// Prefetch bounds the unsettled deliveries. Zero means MaxPrefetch.
	Prefetch  int
	Arguments wire.Table
}

// Consumer is a subscription in force.
type Consumer struct {
	Source
	channel *Channel
	sink    queue.Sink
	// Subscription is as it was asked for, and must not be modified.
	Subscription Subscription
}

func credit(prefetch int) int {
	if prefetch == 0 {
		return MaxPrefetch
	}
	return prefetch
}

// Consume starts a consumer. sink may be woken before it returns.
func (c *Channel) Consume(sub Subscription, sink queue.Sink) (*Consumer, error) {
	consumer := &Consumer{channel: c, sink: sink, Subscription: sub}
	var err error
	if sub.Queue == replyQueue {
		consumer.consumer, err = c.consumeReplies(sub, sink)
	} else {
		err = consumer.attach(sink)
	}
	if err != nil {
		return nil, err
	}
	c.session.mu.Lock()
	c.consumers = append(c.consumers, consumer)
	c.session.mu.Unlock()
	consumer.announce("consumer.created")
	consumer.review() // a change since attach would not have found it listed
	return consumer, nil
}

// review has the consumer cancelled if its user may no longer read its queue, or that is hidden.
func (c *Consumer) review() {
	s := c.channel.session
	s.broker.mu.RLock()
	barred := c.queue != nil && (c.queue.isHidden() || s.permit(access.Read, c.queue.resource()) != nil)
	s.broker.mu.RUnlock()
	if barred {
		c.sink.Cancelled()
	}
}

// reviewConsumers follows a change in the permissions of these users.
func (b *Broker) reviewConsumers(users map[string]bool) {
	if len(users) == 0 {
		return
	}
	b.eachConsumer(func(s *Session) bool { return users[s.User()] }, (*Consumer).review)
}

// eachConsumer visits the consumers of the chosen sessions.
func (b *Broker) eachConsumer(chosen func(*Session) bool, visit func(*Consumer)) {
	for _, s := range b.Sessions() {
		if !chosen(s) {
			continue
		}
		for _, channel := range s.Channels() {
			for _, c := range channel.Consumers() {
				visit(c)
			}
		}
	}
}

func (c *Consumer) attach(sink queue.Sink) error {
	sub := &c.Subscription
	q, err := c.channel.session.queueToConsume(sub.Queue)
	if err != nil {
		return err
	}
	priority, err := integerArgument(q, sub.Arguments, argPriority, math.MinInt64)
	if err != nil {
		return err
	}
	timeout, err := integerArgument(q, sub.Arguments, argConsumerTimeout, 0)
	if err != nil {
		return err
	}
	if q.traits.NoSharedPrefetch && c.channel.window.Limit() > 0 {
		return errorf(Unsupported, "%v does not support global qos", q.resource())
	}
	c.queue = q
	c.timeout = policy.Milliseconds(timeout)
	c.consumer, err = q.queue.Consume(queue.ConsumerOptions{
		Sink:      sink,
		NoAck:     sub.NoAck,
		Exclusive: sub.Exclusive,
		Priority:  priority,
		Prefetch:  credit(sub.Prefetch),
		Window:    &c.channel.window,
	})
	if err == nil {
		q.use(1)
	}
	return q.explain(err)
}

// integerArgument returns a consumer's argument, or zero if it is not set.
func integerArgument(q *Queue, arguments wire.Table, name string, least int64) (int64, error) {
	value, set := arguments[name]
	if !set {
		return 0, nil
	}
	if err := policy.IntegerIn(least, math.MaxInt64)(value); err != nil {
		return 0, q.resource().invalidArgument(name, err)
	}
	n, _ := wire.Int(value)
	return n, nil
}

// Read is queue.Consumer's, and may be called from any one goroutine.
func (c *Consumer) Read(budget int, visit func(*queue.Delivery)) (more bool, err error) {
	if s := c.channel.session; s.vhost.tracing.Load() && c.queue != nil {
		s.broker.firehose.pace()
		return c.consumer.Read(budget, func(d *queue.Delivery) {
			s.traceDelivery(c.queue, c.channel, d)
			visit(d)
		})
	}
	return c.consumer.Read(budget, visit)
}

// SetPrefetch changes the consumer's credit.
func (c *Consumer) SetPrefetch(prefetch int) { c.consumer.SetPrefetch(credit(prefetch)) }

// Active is false while another is the queue's single active consumer.
func (c *Consumer) Active() bool { return c.consumer.Active() }

// Cancel ends the consumer, and an auto-delete queue with its last one. It must
// be called once, even after the sink was told that the consumer is cancelled.
func (c *Consumer) Cancel() {
	c.consumer.Cancel()
	c.announce("consumer.deleted")
	channel := c.channel
	channel.session.mu.Lock()
	channel.consumers = slices.DeleteFunc(channel.consumers, func(other *Consumer) bool { return other == c })
	channel.session.mu.Unlock()
	if c.queue == nil { // it took direct replies
		return
	}
	remaining := c.queue.use(-1)
	if remaining == 0 && c.queue.def.AutoDelete {
		c.queue.deleteAfterLastConsumer()
	}
}

// Get visits the first ready message of a queue, with the number that remain
// and, unless noAck is set, the Source that it must be settled with.
func (s *Session) Get(name string, noAck bool, visit func(d *queue.Delivery, from *Source, remaining int64)) (found bool, err error) {
	return s.get(nil, name, noAck, visit)
}

// Get is the session's, for a client that asks on this channel. It is no part of the stable API.
func (c *Channel) Get(name string, noAck bool, visit func(d *queue.Delivery, from *Source, remaining int64)) (found bool, err error) {
	return c.session.get(c, name, noAck, visit)
}

func (s *Session) get(channel *Channel, name string, noAck bool, visit func(*queue.Delivery, *Source, int64)) (found bool, err error) {
	q, err := s.queueToConsume(name)
	if err != nil {
		return false, err
	}
	if q.traits.NoGetWithSingleActive && q.settings.Load().SingleActiveConsumer {
		return false, errorf(Locked, "cannot obtain access to locked %v. basic.get operations are not supported by %s queues with single active consumer",
			q.resource(), q.def.Type)
	}
	q.use(0)
	found, err = q.queue.Get(noAck, func(d *queue.Delivery, remaining int64) {
		if s.vhost.tracing.Load() {
			s.traceDelivery(q, channel, d)
		}
		visit(d, &Source{queue: q}, remaining)
	})
	return found, q.explain(err)
}
