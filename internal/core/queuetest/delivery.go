package queuetest

import (
	"github.com/siltmq/siltmq/internal/core/queue"
)

var deliveryCases = []contractCase{
	{"a backlog arrives in order", func(f *fixture) {
		q := f.open(nil)
		all := numbers(5000)
		q.publish(all)
		c := q.consume(queue.ConsumerOptions{})
		c.gets(all)
		q.holds(0, 5000)
		c.settle(queue.Ack, all)
		q.holds(0, 0)
		status := q.Status()
		f.is(status, queue.Status{Consumers: 1, Published: 5000, Delivered: 5000, Acked: 5000, ActiveAt: status.ActiveAt, Saturation: status.Saturation})
	}},
	{"every part of a message is copied to every queue", func(f *fixture) {
		a := f.open(nil)
		b := f.open(nil)
		content := func() queue.Content {
			return queue.Content{Exchange: []byte("x"), RoutingKey: []byte("k"), HiddenKeys: []byte("h"), Properties: []byte{0, 0}, Body: []byte("body")}
		}
		batch := messages("-", a, b)
		batch[0].Content = content()
		f.apply(queue.Batch{Messages: batch})
		clear(batch[0].Body)
		for _, q := range []*subject{a, b} {
			found, err := q.Get(false, func(d *queue.Delivery, remaining int64) { f.is([]any{d.Content, remaining}, []any{content(), 0}) })
			f.is([]any{found, err}, []any{true, nil})
			q.holds(0, 1)
		}
	}},
	{"requeued messages return to their place", func(f *fixture) {
		q := f.open(nil)
		q.publish("a b c d e")
		c := q.consume(queue.ConsumerOptions{Prefetch: 4})
		c.gets("a b c d")
		c.Cancel()
		c.settle(queue.Requeue, "d")
		c.settle(queue.Ack, "b")
		c.settle(queue.Requeue, "c a")
		q.drains("a* c* d* e")
	}},
	{"what several consumers requeue together goes out in order", func(f *fixture) {
		q := f.open(nil)
		one := q.consume(queue.ConsumerOptions{})
		two := q.consume(queue.ConsumerOptions{})
		q.publish("a b c d")
		one.gets("a c")
		two.gets("b d")
		one.Cancel()
		two.Cancel()
		heir := q.consume(queue.ConsumerOptions{})
		f.apply(queue.Batch{Settlements: []queue.Settlement{one.settlement(queue.Requeue, "a c"), two.settlement(queue.Requeue, "b d")}})
		heir.gets("a* b* c* d*")
	}},
	{"every outcome returns credit", func(f *fixture) {
		q := f.open(nil)
		q.publish("a b c d e f g")
		c := q.consume(queue.ConsumerOptions{Prefetch: 2})
		c.gets("a b")
		c.settle(queue.Ack, "a")
		c.gets("c")
		c.settle(queue.Reject, "b")
		c.gets("d")
		c.settle(queue.Requeue, "c")
		c.gets("c*")
		c.SetPrefetch(4)
		c.gets("e f")
		q.holds(1, 4)
	}},
	{"no-ack consumers need no credit", func(f *fixture) {
		q := f.open(nil)
		window := new(queue.Window)
		window.SetLimit(1)
		q.publish(numbers(3000))
		q.consume(queue.ConsumerOptions{NoAck: true, Prefetch: 1, Window: window}).gets(numbers(3000))
		q.holds(0, 0)
	}},
	{"cancelling returns unread messages and their credit", func(f *fixture) {
		q := f.open(nil)
		window := new(queue.Window)
		window.SetLimit(2)
		q.publish("a b c")
		c := q.consume(queue.ConsumerOptions{Window: window})
		c.Cancel()
		c.gets("")
		f.await("the consumer to go", func() bool { return q.Status().Consumers == 0 })
		q.consume(queue.ConsumerOptions{Window: window}).gets("a b")
	}},
	{"a consumer that does not read holds up no other", func(f *fixture) { f.outrunStalledConsumer(100_000) }},
	{"a shared window bounds what a consumer keeps from others", func(f *fixture) {
		q := f.open(nil)
		window := new(queue.Window)
		window.SetLimit(2)
		q.publish("a b c d e")
		c := q.consume(queue.ConsumerOptions{Window: window})
		c.gets("a b")
		window.SetLimit(3)
		c.Resume()
		c.gets("c")
		q.consume(queue.ConsumerOptions{}).gets("d e")
	}},
	{"a lower consumer gets what a higher has no credit for", func(f *fixture) {
		q := f.open(nil)
		low := q.consume(queue.ConsumerOptions{Priority: -1})
		high := q.consume(queue.ConsumerOptions{Priority: 7, Prefetch: 2})
		q.publish("a b c")
		high.gets("a b")
		low.gets("c")
		high.settle(queue.Ack, "a")
		q.publish("d")
		high.gets("d")
	}},
	{"a single active consumer is succeeded in order of arrival", func(f *fixture) {
		q := f.open(func(s *queue.Settings) { s.SingleActiveConsumer = true })
		first := q.consume(queue.ConsumerOptions{Prefetch: 1})
		second := q.consume(queue.ConsumerOptions{})
		third := q.consume(queue.ConsumerOptions{})
		q.publish("a b c")
		first.gets("a")
		second.gets("")
		f.is([]bool{first.Active(), second.Active(), third.Active()}, []bool{true, false, false})
		first.Cancel()
		second.gets("b c")
		third.gets("")
	}},
	{"an exclusive consumer is alone", func(f *fixture) {
		q := f.open(nil)
		c := q.consume(queue.ConsumerOptions{Exclusive: true})
		_, err := q.tryConsume(queue.ConsumerOptions{})
		f.is(err, queue.ErrExclusive)
		c.Cancel()
		q.consume(queue.ConsumerOptions{})
		_, err = q.tryConsume(queue.ConsumerOptions{Exclusive: true})
		f.is(err, queue.ErrExclusive)
	}},
}

// outrunStalledConsumer allows it a fifth of the messages.
func (f *fixture) outrunStalledConsumer(total int) {
	q := f.open(nil)
	stalled := q.consume(queue.ConsumerOptions{})
	live := q.consume(queue.ConsumerOptions{NoAck: true})
	q.publish(numbers(total))
	got := 0
	f.await("most of the messages", func() bool {
		got += len(live.poll())
		return got >= total/5*4
	})
	stalled.Cancel()
	f.await("the rest", func() bool {
		got += len(live.poll())
		return got == total
	})
	q.holds(0, 0)
}
