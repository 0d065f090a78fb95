package queuetest

import (
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/envelope"
)

var statusCases = []contractCase{
	{"bytes are ready or unacknowledged", func(f *fixture) {
		q := f.open(nil)
		hasBytes := func(ready, unacked int64) {
			f.Helper()
			f.await(fmt.Sprintf("%d bytes ready and %d unacknowledged", ready, unacked), func() bool {
				status := q.Status()
				return status.ReadyBytes == ready && status.UnackedBytes == unacked
			})
		}
		q.publish("a bb cccc")
		hasBytes(7, 0)
		c := q.consume(queue.ConsumerOptions{Prefetch: 2})
		c.gets("a bb")
		hasBytes(4, 3)
		c.settle(queue.Ack, "bb")
		c.gets("cccc")
		hasBytes(0, 5)
		c.Cancel()
		c.settle(queue.Requeue, "cccc")
		hasBytes(4, 1)
	}},
	{"the oldest message is the first that is not settled", func(f *fixture) {
		q := f.open(nil)
		q.publishArrived("a", 1000, 0)
		q.publishArrived("b", 2000, 0)
		q.publishArrived("c", 3000, 0)
		q.oldestArrived(1000)
		c := q.consume(queue.ConsumerOptions{})
		c.gets("a b c")
		c.settle(queue.Ack, "b")
		q.holds(0, 2)
		q.oldestArrived(1000)
		c.settle(queue.Ack, "a")
		q.oldestArrived(3000)
		c.settle(queue.Ack, "c")
		q.oldestArrived(0)
	}},
	{"a queue is saturated while messages wait for its consumers", func(f *fixture) {
		q := f.open(nil)
		q.publish("a b")
		f.is(q.Status().Saturation.Saturated, false)
		c := q.consume(queue.ConsumerOptions{Prefetch: 1})
		c.gets("a")
		f.await("saturation", func() bool { return q.Status().Saturation.Saturated })
		c.settle(queue.Ack, "a")
		c.gets("b")
		f.await("its end", func() bool { return !q.Status().Saturation.Saturated })
	}},
}

var oldestOfAnyPriority = contractCase{name: "the oldest message may be of any priority", run: func(f *fixture) {
	q := f.open(func(s *queue.Settings) { s.MaxPriority = 9 })
	q.publishArrived("middle", 1000, 5)
	q.publishArrived("low", 2000, 1)
	q.publishArrived("high", 3000, 9)
	q.oldestArrived(1000)
}}

// publishArrived publishes a message that arrived at a time in Unix milliseconds.
func (s *subject) publishArrived(body string, arrived int64, priority uint8) {
	batch := messages(body, s)
	batch[0].Origin = envelope.AppendArrival(nil, nil, time.UnixMilli(arrived))
	batch[0].Priority = priority
	s.f.apply(queue.Batch{Messages: batch})
}

// oldestArrived waits for the queue to give that time.
func (s *subject) oldestArrived(at int64) {
	s.f.Helper()
	s.f.await(fmt.Sprint("an oldest message of ", at), func() bool {
		status := s.Status()
		if status.Finder != nil {
			status.Finder.Await(patience)
		}
		return status.Oldest.Arrived == at
	})
}
