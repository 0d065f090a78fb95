package compat_test

import (
	"strings"
	"testing"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestServerNamedQueues(t *testing.T) {
	s := begin(t)
	seen := map[string]bool{}
	for range 3 {
		q, err := s.QueueDeclare("", false, false, true, false, nil)
		check(t, err)
		if seen[q.Name] || !strings.HasPrefix(q.Name, "amq.gen-") {
			t.Fatalf("got the name %q after %v", q.Name, seen)
		}
		seen[q.Name] = true
		s.SendText("", q.Name, "hello")
		s.WantDrained(q.Name, "hello")
	}
}

func TestEmptyNameMeansTheLastQueueDeclared(t *testing.T) {
	s := begin(t)
	x := s.exchange("direct")
	s.queue("other")
	q := s.queue("purged")
	purged, err := s.QueuePurge("", false)
	check(t, err)
	equal(t, "purged", purged, 1)
	check(t, s.QueueBind("", "", x, false, nil)) // the key defaults to the name too
	s.SendText(x, q, "got", "consumed")
	equal(t, "body", harness.Label(s.Take("")), "got")
	s.next(s.Subscribe("", 0), "consumed")
	_, err = s.QueueDelete("", false, false, false)
	check(t, err)
	equal(t, "queue exists", s.HasQueue(q), false)
}

func TestExclusiveQueueGoesWithItsConnection(t *testing.T) {
	s := begin(t)
	owner := s.connect()
	q, err := owner.QueueDeclare(harness.Name(), false, false, true, false, nil)
	check(t, err)
	check(t, owner.Close())
	s.SendText("", q.Name, "anyone may publish")
	owner.Sibling().WantDrained(q.Name, "anyone may publish")
	check(t, owner.Conn.Close())
	s.awaitGone(s.HasQueue, q.Name)

	r := harness.OpenRaw(t, s.url)
	r.Send(1, &wire.QueueDeclare{Exclusive: true})
	name := harness.Expect[*wire.QueueDeclareOk](r).Queue
	equal(t, "queue exists", s.HasQueue(name), true)
	check(t, r.Close())
	s.awaitGone(s.HasQueue, name)
}

func TestAutoDeleteQueueGoesWithItsLastConsumer(t *testing.T) {
	s := begin(t)
	q, declarer := s.queueName(), s.connect()
	_, err := declarer.QueueDeclare(q, true, true, false, false, nil)
	check(t, err)
	declarer.WantDrained(q) // a get is no consumer
	check(t, declarer.Conn.Close())

	first := s.Sibling()
	first.Subscribe(q, 0)
	_, err = s.Consume(q, "last", false, false, false, false, nil)
	check(t, err)
	check(t, first.Close())
	s.AwaitCounts(q, 0, 1)
	check(t, s.Cancel("last", false))
	s.awaitGone(s.HasQueue, q)
}

func TestRedeclareReportsCountsAndKeepsMessages(t *testing.T) {
	s := begin(t)
	q := s.queue("1", "2", "3")
	s.next(s.Subscribe(q, 1), "1")
	got, err := s.QueueDeclare(q, true, false, false, false, nil)
	check(t, err)
	equal(t, "messages and consumers", [2]int{got.Messages, got.Consumers}, [2]int{2, 1})
}

func TestPurgeSparesUnacknowledgedMessages(t *testing.T) {
	s := begin(t)
	q := s.queue("held", "2", "3")
	held := s.Take(q)
	purged, err := s.QueuePurge(q, false)
	check(t, err)
	equal(t, "purged", purged, 2)
	s.SendText("", q, "later")
	check(t, held.Reject(true))
	s.WantDrained(q, "held*", "later")
}

func TestDeleteCountsMessagesAndFreesTheName(t *testing.T) {
	s := begin(t)
	q := s.queue("held", "2", "3")
	held := s.Take(q)
	deleted, err := s.QueueDelete(q, true, false, false)
	check(t, err)
	equal(t, "deleted", deleted, 2)
	equal(t, "queue exists", s.HasQueue(q), false)

	s.DurableQueue(q)
	s.SendText("", q, "new")
	check(t, held.Reject(true)) // it belongs to the old queue
	s.WantDrained(q, "new")
}

func TestNoWaitGetsNoReply(t *testing.T) {
	s := begin(t)
	q, x := s.queueName(), s.exchangeName()
	r := harness.OpenRaw(t, s.url)
	r.Send(1,
		&wire.ExchangeDeclare{Exchange: x, Type: "fanout", NoWait: true},
		&wire.QueueDeclare{Queue: q, Durable: true, NoWait: true},
		&wire.QueueBind{Queue: q, Exchange: x, NoWait: true},
		&wire.QueuePurge{Queue: q, NoWait: true},
		&wire.BasicConsume{Queue: q, ConsumerTag: "tag", NoAck: true, NoWait: true},
	)
	r.Put(harness.Message(x, "", []byte("hello")))
	equal(t, "consumer tag", harness.Expect[*wire.BasicDeliver](r).ConsumerTag, "tag")
	r.Send(1,
		&wire.BasicCancel{ConsumerTag: "tag", NoWait: true},
		&wire.QueueDelete{Queue: q, NoWait: true},
		&wire.ExchangeDelete{Exchange: x, NoWait: true},
		&wire.ConfirmSelect{NoWait: true},
		&wire.BasicQos{},
	)
	harness.Expect[*wire.BasicQosOk](r)
	equal(t, "anything left", s.HasQueue(q) || s.HasExchange(x), false)
}
