package queuetest

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
)

var priorityCases = []contractCase{
	{"higher message priorities go first", func(f *fixture) {
		q := f.open(func(s *queue.Settings) { s.MaxPriority = 5 })
		batch := messages("low top mid capped low2", q)
		batch[1].Priority = 5
		batch[2].Priority = 3
		batch[3].Priority = 200
		f.apply(queue.Batch{Messages: batch})
		c := q.consume(queue.ConsumerOptions{Prefetch: 3})
		c.gets("top capped mid")
		c.Cancel()
		c.settle(queue.Requeue, "mid top capped")
		q.drains("top* capped* mid* low low2")
	}},
}

var atomicCases = []contractCase{
	{"a transaction happens whole or not at all", func(f *fixture) {
		source := f.open(nil)
		free := f.open(nil)
		tight := f.open(func(s *queue.Settings) {
			s.MaxLength = 1
			s.Overflow = queue.RejectPublish
		})
		source.publish("in")
		c := source.consume(queue.ConsumerOptions{})
		c.gets("in")
		commit := func(bodies string) []int {
			return f.apply(queue.Batch{
				Mode: queue.Transaction, Messages: slices.Concat(messages("out", free), messages(bodies, tight)),
				Settlements: []queue.Settlement{c.settlement(queue.Ack, "in")},
			})
		}
		f.is(commit("a b"), []int{2})
		source.holds(0, 1)
		free.drains("")
		tight.drains("")
		f.is(commit("a"), []int{})
		source.drains("")
		free.drains("out")
		tight.drains("a")
	}},
}

var nearCases = []contractCase{
	{"queues take turns at a shared window", func(f *fixture) {
		busy := f.open(nil)
		other := f.open(nil)
		window := new(queue.Window)
		window.SetLimit(2)
		busy.publish("a b c d")
		other.publish("x y")
		one := busy.consume(queue.ConsumerOptions{Window: window})
		one.gets("a b")
		two := other.consume(queue.ConsumerOptions{Window: window})
		one.settle(queue.Ack, "a")
		two.Resume()
		one.Resume()
		two.gets("x")
		one.gets("")
		window.SetLimit(queue.NoCredit)
		one.settle(queue.Requeue, "b")
		one.Resume()
		busy.drains("b* c d")
	}},
	{"a consumer that does not read is given little", func(f *fixture) { f.outrunStalledConsumer(10_000) }},
}
