package queuetest

import (
	"github.com/siltmq/siltmq/internal/core/queue"
)

var lifetimeCases = []contractCase{
	{"a purge spares unsettled deliveries", func(f *fixture) {
		q := f.open(nil)
		q.publish("a b c d")
		c := q.consume(queue.ConsumerOptions{Prefetch: 2})
		c.gets("a b")
		c.Cancel()
		c.settle(queue.Requeue, "b")
		count, err := q.Purge()
		f.is([]any{count, err}, []any{3, nil})
		q.publish("e")
		c.settle(queue.Requeue, "a")
		q.drains("a* e")
	}},
	{"a seal keeps a queue unused and empty", func(f *fixture) {
		q := f.open(nil)
		unseal, err := q.Seal(true, true)
		f.is(err, nil)
		f.is(q.publish("a"), []int{0})
		_, err = q.tryConsume(queue.ConsumerOptions{})
		f.is(err, queue.ErrDeleted)
		unseal()
		f.is(q.publish("b c"), []int{})
		q.consume(queue.ConsumerOptions{Prefetch: 1}).gets("b")
		_, err = q.Seal(true, false)
		f.is(err, queue.ErrInUse)
		_, err = q.Seal(false, true)
		f.is(err, queue.ErrNotEmpty)
	}},
	{"deleting ends the consumers and leaves other queues alone", func(f *fixture) {
		q := f.open(nil)
		other := f.open(nil)
		window := new(queue.Window)
		window.SetLimit(1)
		f.apply(queue.Batch{Messages: messages("a b c", q, other)})
		c := q.consume(queue.ConsumerOptions{Window: window})
		c.gets("a")
		f.is(q.Delete(), 2)
		f.await("the cancellation", c.cancelled.Load)
		c.Cancel()
		c.settle(queue.Requeue, "a")
		f.is(window.Acquire(), true)
		_, err := q.tryConsume(queue.ConsumerOptions{})
		f.is(err, queue.ErrDeleted)
		_, err = q.Get(true, func(*queue.Delivery, int64) {})
		f.is(err, queue.ErrDeleted)
		f.apply(queue.Batch{Messages: messages("d", q, other)})
		other.drains("a b c d")
	}},
	{"a transaction that a queue refuses leaves nothing in it, and loses no delivery", func(f *fixture) {
		q := f.open(func(s *queue.Settings) {
			s.MaxLength = 1
			s.Overflow = queue.RejectPublishDLX
			s.DeadLetters = true
		})
		q.publish("in")
		c := q.consume(queue.ConsumerOptions{Prefetch: 1})
		c.gets("in")
		c.Cancel()
		f.is(f.apply(queue.Batch{Mode: queue.Transaction, Messages: messages("a b", q), Settlements: []queue.Settlement{c.settlement(queue.Ack, "in")}}), []int{1})
		c.settle(queue.Requeue, "in")
		q.drains("in*")
		q.letters.drains("")
	}},
}
