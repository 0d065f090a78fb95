package compat_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestGetCountsWhatIsLeft(t *testing.T) {
	s := begin(t)
	q := s.queue("0", "1", "2")
	for i, body := range numbers(3) {
		d := s.Take(q)
		equal(t, "body", harness.Label(d), body)
		equal(t, "tag", d.DeliveryTag, uint64(i+1))
		equal(t, "left", d.MessageCount, uint32(2-i))
		equal(t, "route", [2]string{d.Exchange, d.RoutingKey}, [2]string{"", q})
	}
	s.WantDrained(q)
}

// Each case holds messages 1 to 5 under tags 1 to 5, settles some, and closes
// its channel.
func TestSettling(t *testing.T) {
	for _, c := range []struct {
		name       string
		settle     func(ch *amqp.Channel) error
		ready      int // before the close
		afterClose string
	}{
		{"nothing", func(*amqp.Channel) error { return nil }, 1, "1* 2* 3* 4* 5* 6"},
		{"ack out of order", func(ch *amqp.Channel) error { return errors.Join(ch.Ack(4, false), ch.Ack(2, false)) }, 1, "1* 3* 5* 6"},
		{"ack multiple over a gap", func(ch *amqp.Channel) error { return errors.Join(ch.Ack(2, false), ch.Ack(4, true)) }, 1, "5* 6"},
		{"ack everything", func(ch *amqp.Channel) error { return ch.Ack(0, true) }, 1, "6"},
		{"reject", func(ch *amqp.Channel) error { return ch.Reject(3, false) }, 1, "1* 2* 4* 5* 6"},
		{"nack multiple", func(ch *amqp.Channel) error { return ch.Nack(3, true, false) }, 1, "4* 5* 6"},
		{"requeue multiple", func(ch *amqp.Channel) error { return errors.Join(ch.Nack(2, true, true), ch.Ack(5, true)) }, 3, "1* 2* 6"},
		{"requeue out of order", func(ch *amqp.Channel) error {
			return errors.Join(ch.Reject(4, true), ch.Nack(1, false, true), ch.Reject(3, true), ch.Ack(0, true))
		}, 4, "1* 3* 4* 6"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := begin(t)
			q, holder := s.queue("1", "2", "3", "4", "5", "6"), s.Sibling()
			for range 5 {
				holder.Take(q)
			}
			check(t, c.settle(holder.Channel))
			holder.AwaitCounts(q, c.ready, 0)
			check(t, holder.Close())
			want := strings.Fields(c.afterClose)
			s.AwaitCounts(q, len(want), 0)
			s.WantDrained(q, want...)
		})
	}
}

func TestAckMultipleSpansQueues(t *testing.T) {
	s := begin(t)
	a, b, holder := s.queue("a1", "a2"), s.queue("b1", "b2"), s.Sibling()
	for _, q := range []string{a, b, a, b} {
		holder.Take(q)
	}
	check(t, errors.Join(holder.Ack(3, true), holder.Close()))
	s.AwaitCounts(b, 1, 0)
	s.WantDrained(a)
	s.WantDrained(b, "b2*")
}

func TestRequeuedMessageComesBackFirst(t *testing.T) {
	s := begin(t)
	deliveries := s.Subscribe(s.queue("1", "2"), 1)
	check(t, s.next(deliveries, "1").Nack(false, true))
	check(t, s.next(deliveries, "1*").Ack(false))
	equal(t, "tag", s.next(deliveries, "2").DeliveryTag, 3)
}

func TestLostConnectionRequeuesInPlace(t *testing.T) {
	s := begin(t)
	q := s.queue("1", "2", "3")
	r := harness.OpenRaw(t, s.url)
	r.Send(1, &wire.BasicQos{PrefetchCount: 2}, &wire.BasicConsume{Queue: q})
	harness.Expect[*wire.BasicQosOk](r)
	tag := harness.Expect[*wire.BasicConsumeOk](r).ConsumerTag
	equal(t, "the broker made up a tag", strings.HasPrefix(tag, "amq.ctag-"), true)
	for range 2 {
		equal(t, "consumer tag", harness.Expect[*wire.BasicDeliver](r).ConsumerTag, tag)
	}
	check(t, r.Close())
	s.AwaitCounts(q, 3, 0)
	s.WantDrained(q, "1*", "2*", "3")
}

func TestPrefetchBoundsEachConsumer(t *testing.T) {
	s := begin(t)
	a, b := s.queue(numbers(10)...), s.queue(numbers(10)...)
	fromA := s.Subscribe(a, 3)
	third := s.next(fromA, "0", "1", "2")
	fromB := s.Subscribe(b, 2)
	s.next(fromB, "0", "1")
	s.AwaitCounts(a, 7, 1)
	s.AwaitCounts(b, 8, 1)

	check(t, third.Ack(false))
	check(t, s.next(fromA, "3").Ack(true))
	s.next(fromA, "4", "5", "6")
	s.next(fromB, "2", "3")
	s.WantDrained(a, "7", "8", "9")
	s.AwaitCounts(b, 6, 1)
}

func TestAutoAckIgnoresPrefetchAndRequeuesNothing(t *testing.T) {
	s := begin(t)
	q, consumer := s.queue(numbers(50)...), s.Sibling()
	check(t, consumer.Qos(1, 0, false))
	deliveries, err := consumer.Consume(q, "", true, false, false, false, nil)
	check(t, err)
	s.next(deliveries, numbers(50)...)
	check(t, consumer.Close())
	s.AwaitCounts(q, 0, 0)
	s.WantDrained(q)
}

func TestCancelStopsDeliveriesButKeepsThemOpen(t *testing.T) {
	s := begin(t)
	q, consumer := s.queue("1", "2"), s.Sibling()
	second := s.next(consumer.Subscribe(q, 0), "1", "2")
	check(t, consumer.Cancel(second.ConsumerTag, false))
	s.SendText("", q, "3")
	check(t, second.Ack(false))
	consumer.AwaitCounts(q, 1, 0)
	check(t, consumer.Close())
	s.AwaitCounts(q, 2, 0)
	s.WantDrained(q, "1*", "3")
}

func TestConsumersTakeTurns(t *testing.T) {
	s := begin(t)
	q := s.queue()
	first, second := s.connect().Subscribe(q, 0), s.connect().Subscribe(q, 0)
	var turns [2]int
	for _, body := range numbers(10) {
		s.SendText("", q, body)
		select {
		case d := <-first:
			equal(t, "body", harness.Label(d), body)
			turns[0]++
		case d := <-second:
			equal(t, "body", harness.Label(d), body)
			turns[1]++
		}
	}
	equal(t, "turns", turns, [2]int{5, 5})
}

func TestBusyWorkerIsPassedOver(t *testing.T) {
	s := begin(t)
	q, busy := s.queue("stuck"), s.connect()
	s.next(busy.Subscribe(q, 1), "stuck")
	deliveries := s.Subscribe(q, 1)
	s.SendText("", q, numbers(20)...)
	for _, body := range numbers(20) {
		check(t, s.next(deliveries, body).Ack(false))
	}
	check(t, busy.Conn.Close())
	s.next(deliveries, "stuck*")
}

func TestConsumerThatNeverReadsHoldsUpNobody(t *testing.T) {
	s := begin(t)
	x := s.exchange("fanout")
	stalled, flowing := s.bound(x, "", nil), s.bound(x, "", nil)
	r := harness.OpenRaw(t, s.url)
	r.Send(1, &wire.BasicConsume{Queue: stalled})
	harness.Expect[*wire.BasicConsumeOk](r)

	// Far more than the socket's buffers take.
	const count, size = 1000, 32 << 10
	deliveries := s.connect().Subscribe(flowing, 0)
	s.Send(x, "", slices.Repeat([]amqp.Publishing{harness.Persistent(harness.Body(1, size))}, count)...)
	for range count {
		equal(t, "size", len(harness.Receive(t, deliveries).Body), size)
	}
	equal(t, "size from the stalled queue", len(s.Take(stalled).Body), size)
	check(t, r.Close())
	s.AwaitCounts(stalled, count-1, 0)
}

func TestDeepQueueKeepsItsOrder(t *testing.T) {
	s := begin(t)
	bodies := numbers(20_000)
	q, holder := s.queue(bodies...), s.Sibling()
	s.next(holder.Subscribe(q, 5000), bodies[:5000]...)
	check(t, holder.Close())
	s.AwaitCounts(q, len(bodies), 0)
	for i := range 5000 {
		bodies[i] += "*"
	}
	s.next(s.Subscribe(q, 0), bodies...)
}
