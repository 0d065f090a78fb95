package compat_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// tap consumes what an exchange sends with these keys.
func tap(t *testing.T, c *harness.Client, exchange string, keys ...string) <-chan amqp.Delivery {
	t.Helper()
	q, err := c.QueueDeclare("", false, true, true, false, nil)
	check(t, err)
	for _, key := range keys {
		check(t, c.QueueBind(q.Name, key, exchange, false, nil))
	}
	deliveries, err := c.Consume(q.Name, "", true, false, false, false, nil)
	check(t, err)
	return deliveries
}

func hasHeaders(t *testing.T, d amqp.Delivery, want amqp.Table) {
	t.Helper()
	for name, value := range want {
		same(t, d.RoutingKey+" "+name, d.Headers[name], value)
	}
}

// ownVHost makes a vhost for one test, and returns its name and URL.
func ownVHost(s *scene, admin *harness.Admin) (name, url string) {
	name = harness.Name()
	admin.Put(nil, "vhosts", name)
	s.t.Cleanup(func() { admin.Delete("vhosts", name) })
	admin.Permit(name, "guest", ".*", ".*", ".*")
	return name, harness.As(s.t, s.url, "guest", "guest", name)
}

func TestTheEventExchangeTellsWhoChangedWhat(t *testing.T) {
	s, admin := begin(t), harness.SharedAdmin(t)
	events := tap(t, s.Client, "amq.rabbitmq.event", "queue.*", "binding.*", "policy.*", "consumer.*", "connection.created", "user.authentication.failure")
	vhost, url := ownVHost(s, admin)
	// Other tests cause events too.
	await := func(key, header string, value any) amqp.Delivery {
		t.Helper()
		for {
			if d := harness.Receive(t, events); d.RoutingKey == key && d.Headers[header] == value {
				return d
			}
		}
	}
	expect := func(key string, want amqp.Table) {
		t.Helper()
		d := await(key, "vhost", vhost)
		hasHeaders(t, d, want)
		hasHeaders(t, d, amqp.Table{"user_who_performed_action": "guest"})
		millis, _ := d.Headers["timestamp_in_ms"].(int64)
		equal(t, "timestamp", d.Timestamp.Unix(), millis/1000)
		equal(t, "delivery mode", d.DeliveryMode, amqp.Persistent)
	}

	c := harness.Connect(t, url)
	expect("connection.created", amqp.Table{"user": "guest", "auth_mechanism": "PLAIN", "ssl": false})
	c.DurableQueue("q")
	expect("queue.created", amqp.Table{"name": "q", "durable": true, "exclusive": false, "type": "rabbit_classic_queue"})
	check(t, c.QueueBind("q", "k", "amq.direct", false, nil))
	expect("binding.created", amqp.Table{
		"source_name": "amq.direct", "source_kind": "exchange", "destination_name": "q", "destination_kind": "queue", "routing_key": "k", "arguments": []any(nil),
	})
	_, err := c.Consume("q", "tag", false, false, false, false, nil)
	check(t, err)
	expect("consumer.created", amqp.Table{"queue": "q", "consumer_tag": "tag", "ack_required": true})
	check(t, c.Cancel("tag", false))
	expect("consumer.deleted", amqp.Table{"queue": "q", "consumer_tag": "tag"})
	admin.Put(harness.Object{"pattern": "^x", "definition": harness.Object{"max-length": 1}}, "policies", vhost, "p")
	expect("policy.set", amqp.Table{"name": "p", "pattern": "^x", "apply-to": "all", "definition": amqp.Table{"max-length": int64(1)}})
	_, err = c.QueueDelete("q", false, false, false)
	check(t, err)
	expect("queue.deleted", amqp.Table{"name": "q"})

	stranger := harness.Name()
	go func() { _, _ = amqp.Dial(harness.As(t, s.url, stranger, "s3cret", "/")) }() // RabbitMQ refuses only after a pause
	d := await("user.authentication.failure", "name", stranger)
	hasHeaders(t, d, amqp.Table{"auth_mechanism": "PLAIN"})
}

func TestTheFirehoseCopiesPublishesAndDeliveriesWhileItIsOn(t *testing.T) {
	s, admin := begin(t), harness.SharedAdmin(t)
	vhost, url := ownVHost(s, admin)
	admin.Put(harness.Object{"tracing": true}, "vhosts", vhost)
	c := harness.Connect(t, url)
	copies := tap(t, c.Sibling(), "amq.rabbitmq.trace", "#")
	c.DurableQueue("q")
	c.DurableQueue("cc")
	common := amqp.Table{
		"exchange_name": "", "routing_keys": []any{"q", "cc", "bcc"}, "vhost": vhost, "user": "guest", "channel": int32(1),
		"properties": amqp.Table{"message_id": "m", "delivery_mode": int32(2), "headers": amqp.Table{"CC": []any{"cc"}}},
	}
	expect := func(key, body string, want ...amqp.Table) amqp.Delivery {
		t.Helper()
		d := harness.Receive(t, copies)
		equal(t, "copy", d.RoutingKey+" "+string(d.Body), key+" "+body)
		for _, headers := range want {
			hasHeaders(t, d, headers)
		}
		return d
	}

	c.Send("", "q", amqp.Publishing{Body: []byte("one"), MessageId: "m", DeliveryMode: 2, Headers: amqp.Table{"CC": []any{"cc"}, "BCC": []any{"bcc"}}})
	routed := fmt.Sprint(expect("publish.", "one", common).Headers["routed_queues"])
	equal(t, "routed_queues", routed, differ(s, "[q cc]", "[bcc cc q]"))
	check(t, c.Take("q").Nack(false, true))
	expect("deliver.q", "one", common, amqp.Table{"redelivered": int32(0)})
	check(t, harness.Receive(t, c.Subscribe("q", 1)).Ack(false))
	expect("deliver.q", "one", common, amqp.Table{"redelivered": int32(1)})
	c.SendText("amq.direct", "nowhere", "two")
	expect("publish.amq.direct", "two", amqp.Table{"routed_queues": []any(nil)})

	admin.Put(harness.Object{"tracing": false}, "vhosts", vhost)
	harness.Connect(t, url).SendText("amq.direct", "nowhere", "unseen")
	admin.Put(harness.Object{"tracing": true}, "vhosts", vhost)
	harness.Connect(t, url).SendText("amq.direct", "nowhere", "three")
	expect("publish.amq.direct", "three")
}
