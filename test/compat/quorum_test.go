package compat_test

import (
	"errors"
	"maps"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// replicated adds to arguments that the queue is a quorum queue.
func replicated(arguments amqp.Table) amqp.Table {
	all := amqp.Table{"x-queue-type": "quorum"}
	maps.Copy(all, arguments)
	return all
}

// quorumQueue declares a quorum queue that holds these messages.
func (s *scene) quorumQueue(arguments amqp.Table, bodies ...string) string {
	s.t.Helper()
	name := s.queueWith(replicated(arguments))
	s.SendText("", name, bodies...)
	return name
}

// rankedConsumer starts a consumer on a connection of its own.
func (s *scene) rankedConsumer(queue string, priority, prefetch int) (*harness.Client, <-chan amqp.Delivery) {
	s.t.Helper()
	c := s.connect()
	check(s.t, c.Qos(prefetch, 0, false))
	deliveries, err := c.Consume(queue, "tag", false, false, false, false, amqp.Table{"x-priority": priority})
	check(s.t, err)
	return c, deliveries
}

func TestQuorumDeclarations(t *testing.T) {
	s := begin(t)
	const bad = failed + "50/10"
	quorum := func(arguments wire.Table) *wire.QueueDeclare {
		m := declare(s.queueName(), wire.Table{"x-queue-type": "quorum"})
		maps.Copy(m.Arguments, arguments)
		return m
	}
	but := func(change func(*wire.QueueDeclare)) script {
		m := quorum(nil)
		change(m)
		return script{m}
	}
	plain := quorum(nil)
	try(t, s.url, []trial{
		{"get with single active consumer", locked + "60/70", script{quorum(wire.Table{"x-single-active-consumer": true}), &wire.BasicGet{}}},
		{"redeclare with no x-queue-type", bad, script{plain, declare(plain.Queue, nil)}},
		{"not durable", bad, but(func(m *wire.QueueDeclare) { m.Durable = false })},
		{"auto-delete", bad, but(func(m *wire.QueueDeclare) { m.AutoDelete = true })},
		{"exclusive", bad, but(func(m *wire.QueueDeclare) { m.Exclusive = true })},
		{"server-named", bad, but(func(m *wire.QueueDeclare) { m.Queue = "" })},
		{"x-max-priority", bad, script{quorum(wire.Table{"x-max-priority": int32(5)})}},
		{"x-queue-mode lazy", bad, script{quorum(wire.Table{"x-queue-mode": "lazy"})}},
		{"initial group size 0", bad, script{quorum(wire.Table{"x-quorum-initial-group-size": int32(0)})}},
		{"dead-letter strategy bogus", bad, script{quorum(wire.Table{"x-dead-letter-strategy": "bogus"})}},
		{"consume under global QoS", "connection 540 NOT_IMPLEMENTED 60/20", script{plain, &wire.BasicQos{PrefetchCount: 1, Global: true}, &wire.BasicConsume{}}},
		{"initial group size 3 on one node", accepted, script{quorum(wire.Table{"x-quorum-initial-group-size": int32(3)})}},
		{"x-delivery-limit -1", accepted, script{quorum(wire.Table{"x-delivery-limit": int32(-1)})}},
		{"at-least-once without reject-publish", accepted, script{quorum(wire.Table{"x-dead-letter-exchange": "", "x-dead-letter-strategy": "at-least-once"})}},
	})
}

func TestQuorumOrderAndRequeue(t *testing.T) {
	s := begin(t)
	bodies := numbers(2000)
	q, holder := s.quorumQueue(nil, bodies...), s.connect()
	deliveries := holder.Subscribe(q, 3)
	s.next(deliveries, "0", "1", "2")
	check(t, holder.Conn.Close())
	s.AwaitCounts(q, len(bodies), 0)
	deliveries = s.Subscribe(q, 0)
	s.next(deliveries, "0*", "1*", "2*")
	check(t, s.next(deliveries, bodies[3:]...).Ack(true))
	check(t, s.Close())
	s.Client = s.connect()
	s.holds(q)
}

func TestQuorumDeliveryLimit(t *testing.T) {
	for name, c := range map[string]struct {
		arguments amqp.Table
		returns   int64
	}{"default": {nil, 20}, "two": {amqp.Table{"x-delivery-limit": 2}, 2}, "zero": {amqp.Table{"x-delivery-limit": 0}, 0}} {
		t.Run(name, func(t *testing.T) {
			s := begin(t)
			q, grave := s.withGrave(replicated(c.arguments))
			s.SendText("", q, "poison", "next")
			deliveries := s.Subscribe(q, 1)
			d := s.next(deliveries, "poison")
			same(t, "first count", d.Headers["x-delivery-count"], nil)
			for n := range c.returns {
				check(t, d.Nack(false, true))
				d = s.next(deliveries, "poison*")
				same(t, "count", d.Headers["x-delivery-count"], n+1)
			}
			check(t, d.Nack(false, true))
			s.next(deliveries, "next")
			same(t, "x-death", deaths(t, s.await(grave)), []amqp.Table{death(q, "delivery_limit", 1, "", q)})
		})
	}
}

func TestQuorumWithoutADeliveryLimit(t *testing.T) {
	s := begin(t)
	deliveries := s.Subscribe(s.quorumQueue(amqp.Table{"x-delivery-limit": -1}, "m"), 1)
	d := s.next(deliveries, "m")
	for range 25 {
		check(t, d.Reject(true))
		d = s.next(deliveries, "m*")
	}
	same(t, "count", d.Headers["x-delivery-count"], int64(25))
}

func TestQuorumLostConnectionCountsAsAReturn(t *testing.T) {
	s := begin(t)
	q := s.quorumQueue(amqp.Table{"x-delivery-limit": 1}, "poison", "next")
	for i, label := range []string{"poison", "poison*"} {
		c := s.connect()
		s.next(c.Subscribe(q, 1), label)
		check(t, c.Conn.Close())
		s.AwaitCounts(q, 2-i, 0)
	}
	s.holds(q, "next")
}

func TestQuorumLookingOverHTTP(t *testing.T) {
	s := beginTenant(t)
	q, grave := s.withGrave(replicated(amqp.Table{"x-delivery-limit": 0}))
	s.SendText("", q, "m")
	status, _ := s.admin.Do("POST", object{"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}, "queues", s.vhost, q, "get")
	equal(t, "status", status, http.StatusOK)
	d := s.await(differ(s.scene, q, grave))
	same(t, "message and count", []any{harness.Label(d), d.Headers["x-delivery-count"]}, []any{"m", nil})
}

func TestQuorumSingleActiveConsumer(t *testing.T) {
	s := begin(t)
	q := s.quorumQueue(amqp.Table{"x-single-active-consumer": true})
	first, firsts := s.rankedConsumer(q, 0, 1)
	_, seconds := s.rankedConsumer(q, 0, 1)
	s.SendText("", q, "a", "b", "c", "d")
	check(t, s.next(firsts, "a").Ack(false))
	s.next(firsts, "b")
	check(t, first.Conn.Close())
	held := s.next(seconds, "b*")

	// A higher priority takes over, but only once the active consumer has settled.
	_, highs := s.rankedConsumer(q, 5, 0)
	s.elapse(50)
	equal(t, "deliveries before the settlement", len(highs), 0)
	check(t, held.Ack(false))
	s.next(highs, "c", "d")
}

func TestQuorumConsumerPriorities(t *testing.T) {
	s := begin(t)
	q := s.quorumQueue(nil)
	_, lows := s.rankedConsumer(q, -1, 0)
	_, highs := s.rankedConsumer(q, 3, 2)
	s.SendText("", q, "a", "b", "c")
	s.next(highs, "a", "b")
	s.next(lows, "c")
}

func TestQuorumGetAndPurge(t *testing.T) {
	s := begin(t)
	q := s.quorumQueue(nil, "held", "acked", "b", "c")
	held := s.Take(q)
	equal(t, "remaining", held.MessageCount, 3)
	d, _, err := s.Get(q, true)
	check(t, err)
	equal(t, "message", harness.Label(d), "acked")
	count, err := s.QueuePurge(q, false)
	check(t, err)
	equal(t, "purged", count, 2)
	s.SendText("", q, "later")
	check(t, held.Nack(false, true))
	s.holds(q, "held*", "later")
}

func TestQuorumDelete(t *testing.T) {
	s := begin(t)
	q := s.quorumQueue(nil, "a", "b", "c")
	deliveries := s.connect().Subscribe(q, 1)
	s.next(deliveries, "a")
	for _, ifUnused := range []bool{true, false} {
		_, err := s.connect().QueueDelete(q, ifUnused, !ifUnused, false)
		equal(t, "code", harness.Code(err), differ(s, amqp.PreconditionFailed, amqp.NotImplemented))
	}
	s.AwaitCounts(q, 2, 1)
	count, err := s.QueueDelete(q, false, false, false)
	check(t, err)
	equal(t, "deleted", count, 2)
	for range deliveries { // until the consumer is cancelled
		t.Fatal("a delivery from a deleted queue")
	}
	s.redeclare(q, replicated(nil))
	s.holds(q)
	_, err = s.connect().QueueDelete(q, true, true, false)
	equal(t, "code when unused and empty", harness.Code(err), differ(s, 0, amqp.NotImplemented))
}

func TestQuorumQueueExpires(t *testing.T) {
	s := begin(t)
	q, witness := s.quorumQueue(amqp.Table{"x-expires": 1000}), s.exchangeName()
	deliveries := s.Subscribe(q, 1)
	check(t, s.ExchangeDeclare(witness, "fanout", true, true, false, false, nil))
	check(t, s.QueueBind(q, "", witness, false, nil))
	s.elapse(1200)
	s.SendText(witness, "", "alive")
	s.next(deliveries, "alive")
	check(t, s.Close())
	s.Client = s.connect()
	// Asking for the queue would count as a use.
	s.awaitGone(s.HasExchange, witness)
	if differ(s, false, true) { // RabbitMQ's queue can outlast its bindings by a moment
		s.awaitGone(s.HasQueue, q)
	}
	equal(t, "exists", s.HasQueue(q), false)
}

func TestQuorumTransactions(t *testing.T) {
	s := begin(t)
	q, other, classic, tx := s.quorumQueue(nil, "acked", "requeued"), s.quorumQueue(nil), s.queue(), s.transaction()
	s.put(tx, other, "undone")
	check(t, tx.TxRollback())
	s.hold(tx, q, 2)
	check(t, errors.Join(tx.Ack(1, false), tx.Nack(2, false, true)))
	s.put(tx, other, "a", "b")
	s.put(tx, classic, "c")
	s.WantDrained(other)
	check(t, errors.Join(tx.TxCommit(), tx.Close()))
	s.holds(q, "requeued*")
	s.holds(other, "a", "b")
	s.holds(classic, "c")
}

func TestQuorumRefusalKeepsWhatTheTransactionAcknowledged(t *testing.T) {
	s := begin(t)
	source, tx := s.queue("job"), s.transaction()
	full := s.quorumQueue(amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	s.offer("", full, "a", "b", "c")
	s.hold(tx, source, 1)
	check(t, tx.Ack(1, false))
	s.put(tx, full, "result")
	// RabbitMQ takes it, since this channel has not yet heard that the queue is full.
	equal(t, "code", harness.Code(tx.TxCommit()), differ(s, amqp.PreconditionFailed, 0))
	s.holds(source, differ(s, []string{"job*"}, nil)...)
}

func TestQuorumPolicies(t *testing.T) {
	s := beginTenant(t)
	q, grave := s.quorumQueue(nil), s.queue()
	s.policy("classic", q, "classic_queues", 9, maxLength(6))
	s.policy("quorum", q, "quorum_queues", 1, maxLength(3))
	s.wantLength(q, 3)
	s.policy("quorum", q, "quorum_queues", 1, object{"max-length": 2, "delivery-limit": 0, "dead-letter-exchange": "", "dead-letter-routing-key": grave})
	s.wantLength(q, 2)
	s.SendText("", q, "poison")
	check(t, s.Take(q).Nack(false, true))
	for d := s.await(grave); string(d.Body) != "poison"; d = s.await(grave) {
		equal(t, "reason", summary(d, "last")[1], "maxlen")
	}
}

func TestQuorumAsTheDefaultOfAVHost(t *testing.T) {
	s := beginTenant(t)
	s.admin.Put(object{"default_queue_type": "quorum"}, "vhosts", s.vhost)
	q := s.queue("m")
	s.redeclare(q, replicated(nil))
	s.redeclare(q, nil)
	check(t, s.Take(q).Nack(false, true))
	same(t, "count", s.await(q).Headers["x-delivery-count"], int64(1))
	s.queueWith(amqp.Table{"x-queue-type": "classic", "x-max-priority": 2})
	_, err := s.QueueDeclare("", false, true, true, false, nil)
	check(t, err)
}
