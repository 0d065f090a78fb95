package process_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func declareLater(t *testing.T, c *harness.Client, arguments amqp.Table) {
	t.Helper()
	arguments["x-delayed-type"] = "direct"
	check(t, c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, arguments))
}

func holdingTen(kind string) amqp.Table {
	return amqp.Table{"x-queue-type": kind, "x-max-length": 10, "x-overflow": "reject-publish"}
}

func sendDelayed(c *harness.Client, key string, count int) {
	messages := make([]amqp.Publishing, count)
	for i := range messages {
		messages[i] = waiting(strconv.Itoa(i), 1)
	}
	c.Send("later", key, messages...)
}

// wantEachOnce consumes the numbers below count, and no more.
func wantEachOnce(t *testing.T, c *harness.Client, queue string, count int, inOrder bool) {
	t.Helper()
	consumer := c.Sibling()
	deliveries, seen := consumer.Subscribe(queue, 0), map[string]bool{}
	for i := range count {
		d := harness.Receive(t, deliveries)
		body := string(d.Body)
		if seen[body] || inOrder && body != strconv.Itoa(i) {
			t.Fatalf("delivery %d of queue %s is %s", i, queue, body)
		}
		seen[body] = true
		check(t, d.Ack(false))
	}
	check(t, consumer.Close())
	c.WantDrained(queue)
}

func awaitPublished(t *testing.T, b *harness.Broker, queue string, count int) {
	t.Helper()
	harness.Eventually(t, func() error {
		published := fmt.Sprintf(`siltmq_queue_published_total{queue=%q,vhost="/"} %d`, queue, count)
		if !strings.Contains(httpGet(t, nil, b.HTTPURL+"/metrics/per-object", 200), published+"\n") {
			return fmt.Errorf("no %s", published)
		}
		return nil
	})
}

func TestDueMessagesWaitForAFullQueue(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			c := harness.Connect(t, b.URL)
			declareLater(t, c, amqp.Table{})
			queueWith(t, c, "full", holdingTen(kind), "later")
			sendDelayed(c, "", 100)
			c.AwaitCounts("full", 10, 0)
			wantEachOnce(t, c, "full", 100, true)
			awaitQueueDrops(t, b, "amq.delayed.later", dropCounts{})
		})
	}
}

func TestDueMessagesReachTheirOtherQueuesOnceWhileOneIsFull(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			c := harness.Connect(t, b.URL)
			declareLater(t, c, amqp.Table{})
			queueWith(t, c, "full", holdingTen(kind), "later")
			queueWith(t, c, "also full", holdingTen("classic"), "later")
			c.DurableQueue("roomy", "later")
			sendDelayed(c, "", 100)
			wantEachOnce(t, c, "roomy", 100, true)
			// A stop repeats what a quorum queue has yet to confirm. After that, ninety go back to wait.
			awaitPublished(t, b, "amq.delayed.later", 190)
			b.Stop()
			b.Start()
			c = harness.Connect(t, b.URL)
			// The first ten were transient there.
			count := map[string]int{"classic": 90, "quorum": 100}
			wantEachOnce(t, c, "full", count[kind], false)
			wantEachOnce(t, c, "also full", 90, false)
			c.WantDrained("full")
			c.WantDrained("roomy")
		})
	}
}

func TestThousandsThatWaitForAFullQueueHoldUpNoOtherDueMessage(t *testing.T) {
	t.Parallel()
	const count = 4500
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	declareLater(t, c, amqp.Table{})
	queueWith(t, c, "full", amqp.Table{"x-max-length": 200, "x-overflow": "reject-publish"}, "later")
	c.DurableQueue("other")
	check(t, c.QueueBind("other", "other", "later", false, nil))
	sendDelayed(c, "", count)
	for range 2 {
		sendDelayed(c, "other", 50)
		wantEachOnce(t, c, "other", 50, true)
	}
	wantEachOnce(t, c, "full", count, true)
}

func TestUnroutableDueMessagesGoToTheAlternateExchangeOrAreCounted(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	declareLater(t, c, amqp.Table{"alternate-exchange": "amq.fanout"})
	sendDelayed(c, "unbound", 3)
	awaitQueueDrops(t, b, "amq.delayed.later", dropCounts{"delayed_unroutable": 3})
	awaitLog(t, b, "a delayed message that reaches no queue was dropped")
	c.DurableQueue("strays", "amq.fanout")
	sendDelayed(c, "unbound", 5)
	wantEachOnce(t, c, "strays", 5, true)
}

func TestAtLeastOnceLettersAreNotRepeatedWhileTheirQueueIsFull(t *testing.T) {
	t.Parallel()
	c := harness.Connect(t, harness.Start(t).URL)
	queueWith(t, c, "full", holdingTen("classic"), "amq.fanout")
	queueWith(t, c, "q", amqp.Table{
		"x-queue-type": "quorum", "x-message-ttl": 100, "x-overflow": "reject-publish",
		"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once",
	})
	var bodies []string
	for i := range 50 {
		bodies = append(bodies, strconv.Itoa(i))
	}
	c.SendText("", "q", bodies...)
	c.AwaitCounts("full", 10, 0)
	wantEachOnce(t, c, "full", len(bodies), true)
}

func TestQuorumQueueDeliversPastDeadLettersThatMustStay(t *testing.T) {
	t.Parallel()
	const dead, live = 5000, 50
	c := harness.Connect(t, harness.Start(t).URL)
	queueWith(t, c, "q", amqp.Table{
		"x-queue-type": "quorum", "x-overflow": "reject-publish",
		"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once",
	})
	var messages []amqp.Publishing
	for i := range dead {
		messages = append(messages, amqp.Publishing{Body: []byte(strconv.Itoa(i)), Expiration: "0"})
		if i%(dead/live) == 0 {
			messages = append(messages, amqp.Publishing{Body: []byte(strconv.Itoa(i / (dead / live)))})
		}
	}
	c.Send("", "q", messages...)
	time.Sleep(2 * time.Millisecond) // a message is delivered in the millisecond in which it expires
	wantEachOnce(t, c, "q", live, true)
	c.DurableQueue("dead", "amq.fanout")
	wantEachOnce(t, c, "dead", dead, false)
}

// bindMany declares the queues q0, q1 and so on, without waiting for each.
func bindMany(t *testing.T, c *harness.Client, exchange string, count int, arguments amqp.Table) {
	t.Helper()
	for i := range count {
		_, err := c.QueueDeclare(fmt.Sprint("q", i), false, false, false, true, arguments)
		check(t, err)
		check(t, c.QueueBind(fmt.Sprint("q", i), "", exchange, i < count-1, nil))
	}
}

// deadLetterToAFanout has all the messages of a queue die at once.
func deadLetterToAFanout(t *testing.T, messages, queues int, mebibytes int64) {
	b := harness.Start(t, "--total-memory", "256MiB")
	c := harness.Connect(t, b.URL)
	bindMany(t, c, "amq.fanout", queues, amqp.Table{"x-max-length": 1})
	c.DurableQueue("kept", "amq.fanout")
	queueWith(t, c, "source", amqp.Table{"x-dead-letter-exchange": "amq.fanout"})
	letters := make([]amqp.Publishing, messages)
	for i := range letters {
		letters[i].Body = []byte(strconv.Itoa(i))
	}
	c.Send("", "source", letters...)
	harness.NewAdmin(t, b.HTTPURL).Put(harness.Object{"pattern": "^source$", "definition": harness.Object{"max-length": 0}}, "policies", "/", "none")
	deliveries := c.Subscribe("kept", 0)
	for i := range messages {
		if d := harness.Receive(t, deliveries); string(d.Body) != strconv.Itoa(i) {
			t.Fatalf("letter %d is %s", i, d.Body)
		}
	}
	wantMemoryUnder(t, b, mebibytes)
}

func TestDeadLettersToAWideFanoutAreSplit(t *testing.T) {
	t.Parallel()
	deadLetterToAFanout(t, 4000, 100, 80)
}

func expireInManyQueues(t *testing.T, size, queues int, mebibytes int64) {
	b := harness.Start(t, "--total-memory", "256MiB")
	c := harness.Connect(t, b.URL)
	queueWith(t, c, "dead", amqp.Table{"x-max-length": 0})
	bindMany(t, c, "amq.fanout", queues, amqp.Table{"x-message-ttl": 200, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	c.Send("amq.fanout", "", amqp.Publishing{Body: make([]byte, size)})
	awaitPublished(t, b, "dead", queues)
	wantMemoryUnder(t, b, mebibytes)
}

func TestALargeMessageThatExpiresInManyQueuesIsCopiedWithinTheBudget(t *testing.T) {
	t.Parallel()
	expireInManyQueues(t, 4<<20, 50, 128)
}

func TestAtLeastOnceLettersReachTheirOtherQueuesOnceWhileOneIsFull(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			const count = 100
			c := harness.Connect(t, harness.Start(t).URL)
			queueWith(t, c, "full", holdingTen(kind), "amq.fanout")
			c.DurableQueue("roomy", "amq.fanout")
			queueWith(t, c, "q", amqp.Table{
				"x-queue-type": "quorum", "x-message-ttl": 0, "x-overflow": "reject-publish",
				"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once",
			})
			var bodies []string
			for i := range count {
				bodies = append(bodies, strconv.Itoa(i))
			}
			c.SendText("", "q", bodies...)
			c.AwaitCounts("full", 10, 0)
			c.DurableQueue("a change of definitions brings another try")
			deliveries := c.Sibling().Subscribe("full", 1)
			for range count {
				check(t, harness.Receive(t, deliveries).Ack(false))
			}
			wantEachOnce(t, c, "roomy", count, true)
		})
	}
}

// Passed on instead, they would be only in memory for a moment.
func TestLettersWaitForAQueueThatWouldDeadLetterThemFromMemory(t *testing.T) {
	for _, source := range []string{"delay", "expiry"} {
		t.Run(source, func(t *testing.T) {
			t.Parallel()
			const count = 100
			b := harness.Start(t)
			c := harness.Connect(t, b.URL)
			declareLater(t, c, amqp.Table{})
			c.DurableQueue("overflow")
			queueWith(t, c, "full", amqp.Table{
				"x-queue-type": "quorum", "x-max-length": 10, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "overflow",
			}, "later")
			queueWith(t, c, "expiring", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "full"})
			if source == "delay" {
				sendDelayed(c, "", count)
			} else {
				c.SendText("", "expiring", series(0, count, 1)...)
			}
			c.AwaitCounts("full", 10, 0)
			b.Kill()
			b.Start()
			c = harness.Connect(t, b.URL)
			seen := map[string]bool{}
			for deliveries := c.Subscribe("full", 0); len(seen) < count; {
				d := harness.Receive(t, deliveries)
				seen[string(d.Body)] = true
				check(t, d.Ack(false))
			}
		})
	}
}
