package queuetest

import (
	"strings"

	"github.com/siltmq/siltmq/internal/core/queue"
)

var limitCases = []contractCase{
	{"messages expire with nobody looking", func(f *fixture) {
		q := f.open(func(s *queue.Settings) {
			s.MessageTTL = 20
			s.DeadLetters = true
		})
		q.publish(numbers(10000))
		q.letters.drains(strings.ReplaceAll(numbers(10000), " ", ":expired ") + ":expired")
		q.drains("")
	}},
	{"the shorter of two times to live counts", func(f *fixture) {
		q := f.open(func(s *queue.Settings) { s.MessageTTL = 3_600_000 })
		batch := messages("brief lasting", q)
		batch[0].TTL = 5
		f.apply(queue.Batch{Messages: batch})
		q.drains("lasting")
	}},
	{"a time to live of zero needs a ready consumer", func(f *fixture) {
		q := f.open(func(s *queue.Settings) {
			s.MessageTTL = 0
			s.DeadLetters = true
		})
		c := q.consume(queue.ConsumerOptions{Prefetch: 1})
		q.publish("a b")
		c.gets("a")
		q.letters.drains("b:expired")
		q.holds(0, 1)
	}},
	{"drop-head counts ready messages only", func(f *fixture) {
		q := f.open(func(s *queue.Settings) {
			s.MaxLength = 2
			s.DeadLetters = true
		})
		c := q.consume(queue.ConsumerOptions{Prefetch: 1})
		f.is(q.publish("a b c d e"), []int{})
		c.gets("a")
		c.Cancel()
		c.settle(queue.Ack, "a")
		q.letters.drains("b:maxlen c:maxlen")
		q.drains("d e")
	}},
	{"drop-head by bytes", func(f *fixture) {
		q := f.open(func(s *queue.Settings) { s.MaxBytes = 5 })
		q.publish("aaa bb ccc")
		q.drains("bb ccc")
	}},
	{"a new limit applies to what is there", func(f *fixture) {
		q := f.open(nil)
		settings := unlimited()
		q.publish("a b c")
		settings.MaxLength = 1
		q.Configure(settings)
		q.drains("c")
	}},
	{"reject-publish refuses for the full queue alone", func(f *fixture) {
		q := f.open(func(s *queue.Settings) {
			s.MaxBytes = 4
			s.Overflow = queue.RejectPublish
			s.DeadLetters = true
		})
		other := f.open(nil)
		f.is(f.apply(queue.Batch{Messages: messages("aa bbb cc d", q, other)}), []int{1, 3})
		q.drains("aa cc")
		q.letters.drains("")
		other.drains("aa bbb cc d")
		f.is(q.publish("e"), []int{})
	}},
	{"reject-publish-dlx dead-letters what it refuses", func(f *fixture) {
		q := f.open(func(s *queue.Settings) {
			s.MaxLength = 1
			s.Overflow = queue.RejectPublishDLX
			s.DeadLetters = true
		})
		f.is(q.publish("a b c"), []int{1, 2})
		q.letters.drains("b:maxlen c:maxlen")
		q.drains("a")
	}},
	{"a rejected message waits out a failing host", func(f *fixture) {
		q := f.open(func(s *queue.Settings) { s.DeadLetters = true })
		q.outages = 1
		q.publish("a b c")
		c := q.consume(queue.ConsumerOptions{})
		c.gets("a b c")
		c.settle(queue.Reject, "c a")
		c.settle(queue.Ack, "b")
		q.letters.drains("c:rejected a:rejected")
		q.drains("")
	}},
}
