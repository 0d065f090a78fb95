package compat_test

import (
	"errors"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const replyTo = "amq.rabbitmq.reply-to"

// ranking starts a consumer with a priority on a channel of its own.
func (s *scene) ranking(queue string, priority, prefetch int) (*harness.Client, <-chan amqp.Delivery) {
	s.t.Helper()
	c := s.Sibling()
	check(s.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, "tag", false, false, false, false, amqp.Table{"x-priority": priority})
	check(s.t, err)
	return c, deliveries
}

func TestConsumerPriorities(t *testing.T) {
	s := begin(t)
	q := s.queue()
	_, low := s.ranking(q, -1, 0)
	_, middle := s.ranking(q, 0, 1)
	c, high := s.ranking(q, 10, 2)
	s.SendText("", q, numbers(5)...)
	d := s.next(high, "0", "1")
	s.next(middle, "2")
	s.next(low, "3", "4")
	check(t, d.Ack(true))
	c.AwaitCounts(q, 0, 3)
	c.SendText("", q, "5")
	s.next(high, "5")
}

func TestSingleActiveConsumerFailsOverInOrderOfArrival(t *testing.T) {
	s := begin(t)
	q := s.queueWith(amqp.Table{"x-single-active-consumer": true})
	first, fromFirst := s.ranking(q, 0, 1)
	second, fromSecond := s.ranking(q, 0, 0)
	_, fromThird := s.ranking(q, 0, 0)
	s.SendText("", q, "0", "1", "2")
	held := s.next(fromFirst, "0")
	s.AwaitCounts(q, 2, 3)

	check(t, first.Cancel("tag", false))
	s.next(fromSecond, "1", "2")
	check(t, held.Ack(false))
	check(t, second.Close())
	s.next(fromThird, "1*", "2*")
}

func TestSingleActiveConsumerKeepsOrderAcrossALostChannel(t *testing.T) {
	for name, end := range map[string]func(*harness.Client) error{
		"channel":    func(c *harness.Client) error { return c.Close() },
		"connection": func(c *harness.Client) error { return c.Conn.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			q, active := s.queueWith(amqp.Table{"x-single-active-consumer": true}), s.connect()
			fromActive := active.Subscribe(q, 2)
			_, standby := s.ranking(q, 10, 0)
			s.SendText("", q, numbers(4)...)
			s.next(fromActive, "0", "1")
			check(t, end(active))
			s.next(standby, "0*", "1*", "2", "3")
		})
	}
}

func TestExclusiveConsumerLeavesTheQueueFree(t *testing.T) {
	s := begin(t)
	q := s.queue()
	_, err := s.Consume(q, "tag", false, true, false, false, nil)
	check(t, errors.Join(err, s.Cancel("tag", false)))
	s.Subscribe(q, 0)
	s.Subscribe(q, 0)
	s.AwaitCounts(q, 0, 2)
}

func TestDeletingAQueueCancelsItsConsumers(t *testing.T) {
	s := begin(t)
	q := s.queue("held")
	c, deliveries := s.ranking(q, 0, 0)
	cancelled := c.NotifyCancel(make(chan string, 1))
	held := s.next(deliveries, "held")
	deaf := harness.OpenRaw(t, s.url) // it has not asked to be told
	deaf.Send(1, &wire.BasicConsume{Queue: q})
	harness.Expect[*wire.BasicConsumeOk](deaf)
	_, err := s.QueueDelete(q, false, false, false)
	check(t, err)
	equal(t, "tag", harness.Receive(t, cancelled), "tag")
	deaf.Send(1, &wire.BasicQos{})
	harness.Expect[*wire.BasicQosOk](deaf)

	// The old delivery must not touch the new queue of that name.
	s.DurableQueue(q)
	s.SendText("", q, "new")
	check(t, held.Nack(false, true))
	deliveries, err = c.Consume(q, "tag", false, false, false, false, nil)
	check(t, err)
	s.next(deliveries, "new")
}

func (s *scene) consume(queue string) <-chan amqp.Delivery {
	s.t.Helper()
	deliveries, err := s.Consume(queue, "", false, false, false, false, nil)
	check(s.t, err)
	return deliveries
}

func TestGlobalPrefetchIsSharedAndChangesLive(t *testing.T) {
	s := begin(t)
	a, b := s.queue("a0", "a1"), s.queue(numbers(10)...)
	check(t, s.Qos(3, 0, true))
	fromA := s.next(s.consume(a), "a0", "a1")
	fromB := s.consume(b)
	s.next(fromB, "0")
	s.AwaitCounts(b, 9, 1)
	check(t, fromA.Ack(true))
	s.next(fromB, "1", "2")
	s.AwaitCounts(b, 7, 1)
	check(t, s.Qos(5, 0, true))
	s.next(fromB, "3", "4")
	s.AwaitCounts(b, 5, 1)
	equal(t, "get ignores it", harness.Label(s.Take(b)), "5")
	check(t, s.Qos(0, 0, true))
	s.next(fromB, "6", "7", "8", "9")
}

func TestBothPrefetchLimitsApply(t *testing.T) {
	s := begin(t)
	a, b := s.queue(numbers(5)...), s.queue(numbers(5)...)
	check(t, errors.Join(s.Qos(2, 0, false), s.Qos(3, 0, true)))
	s.next(s.consume(a), "0", "1")
	s.next(s.consume(b), "0")
	s.AwaitCounts(a, 3, 1)
	s.AwaitCounts(b, 4, 1)
}

func TestNewPrefetchIsForNewConsumers(t *testing.T) {
	s := begin(t)
	q := s.queue(numbers(5)...)
	s.next(s.Subscribe(q, 1), "0")
	s.next(s.Subscribe(q, 2), "1", "2")
	s.AwaitCounts(q, 2, 2)
}

func TestRecover(t *testing.T) {
	s := begin(t)
	q, other := s.queue("0", "1", "2"), s.queue("got")
	deliveries := s.Subscribe(q, 2)
	s.next(deliveries, "0", "1")
	s.Take(other)
	check(t, s.Recover(true)) //nolint:staticcheck // deprecated, but old clients send it
	d := s.next(deliveries, "0*", "1*")
	equal(t, "tag", d.DeliveryTag, 5)
	s.holds(other, "got*")
	check(t, d.Ack(true))
	s.next(deliveries, "2")

	steps := script{&wire.BasicGet{Queue: s.queue("m")}, &wire.BasicRecoverAsync{Requeue: true}, &wire.BasicAck{DeliveryTag: 1}}
	equal(t, "ack of a recovered tag", steps.outcome(t, s.url), failed+"60/80")
}

func TestDirectReply(t *testing.T) {
	s := begin(t)
	q, requester := s.queue(), s.connect()
	replies, err := requester.Consume(replyTo, "tag", true, false, false, false, nil)
	check(t, err)
	requester.Send("", q, amqp.Publishing{ReplyTo: replyTo, CorrelationId: "7"})
	request := s.Take(q)
	address := request.ReplyTo
	equal(t, "the address is rewritten", strings.HasPrefix(address, replyTo+"."), true)
	s.AwaitCounts(address, 0, 1)

	equal(t, "returned", s.returned("", address, amqp.Publishing{Body: []byte("first"), CorrelationId: request.CorrelationId}), false)
	d := s.next(replies, "first")
	equal(t, "reply", [4]string{d.Exchange, d.RoutingKey, d.CorrelationId, d.ConsumerTag}, [4]string{"", address, "7", "tag"})
	s.SendText("", address, numbers(100)...)
	s.next(replies, numbers(100)...)

	check(t, requester.Close())
	s.awaitGone(s.HasQueue, address)
	s.SendText("", address, "late")
	equal(t, "returned once the requester has left", s.returned("", address, text("late")), differ(s, true, false))
}

func TestDirectRepliesGoToTheirOwnChannels(t *testing.T) {
	s := begin(t)
	q := s.queue()
	var replies []<-chan amqp.Delivery
	for _, body := range numbers(3) {
		c := s.Sibling()
		deliveries, err := c.Consume(replyTo, "", true, false, false, false, nil)
		check(t, err)
		c.Send("", q, amqp.Publishing{ReplyTo: replyTo, Body: []byte(body)})
		replies = append(replies, deliveries)
	}
	for range replies {
		d := s.Take(q)
		s.SendText("", d.ReplyTo, string(d.Body))
	}
	for i, body := range numbers(3) {
		s.next(replies[i], body)
	}
}

// Celery expects this of a broker that does not call itself RabbitMQ.
func TestNewPrefetchReachesCelerysRunningConsumers(t *testing.T) {
	s := begin(t)
	q := s.queue(numbers(5)...)
	conn, err := amqp.DialConfig(s.url, amqp.Config{Properties: amqp.Table{"product": "py-amqp"}})
	check(t, err)
	defer conn.Close()
	ch, err := conn.Channel()
	check(t, err)
	check(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume(q, "", false, false, false, false, nil)
	check(t, err)
	s.next(deliveries, "0")
	check(t, ch.Qos(3, 0, false))
	s.AwaitCounts(q, differ(s, 2, 4), 1)
}

func TestCancelledConsumersDeliveriesStillHoldSharedCredit(t *testing.T) {
	s := begin(t)
	q := s.queue(numbers(5)...)
	check(t, s.Qos(2, 0, true))
	d := s.next(s.consume(q), "0", "1")
	check(t, s.Cancel(d.ConsumerTag, false))
	deliveries := s.consume(q)
	s.AwaitCounts(q, 3, 1)
	check(t, d.Ack(true))
	s.next(deliveries, "2", "3")
}

func TestDeletedQueuesDeliveriesGiveBackSharedCredit(t *testing.T) {
	s := begin(t)
	doomed, q := s.queue("held"), s.queue("next")
	check(t, s.Qos(1, 0, true))
	d := s.next(s.consume(doomed), "held")
	deliveries := s.consume(q)
	_, err := s.connect().QueueDelete(doomed, false, false, false)
	check(t, errors.Join(err, d.Ack(false)))
	s.next(deliveries, "next")
}

func TestRecoverInATransactionLeavesItsSettlements(t *testing.T) {
	s := begin(t)
	q, tx := s.queue("acked", "open"), s.transaction()
	s.hold(tx, q, 2)
	check(t, errors.Join(tx.Ack(1, false), tx.Recover(true), tx.TxCommit(), tx.Close())) //nolint:staticcheck // deprecated, but old clients send it
	s.holds(q, "open*")
}

func TestLostConnectionDoesNotHandItsMessagesToItself(t *testing.T) {
	s := begin(t)
	q, c := s.queue("held"), s.connect()
	c.Take(q)
	_, err := c.Consume(q, "", true, false, false, false, nil)
	check(t, errors.Join(err, c.Conn.Close()))
	s.holds(q, "held*")
}
