package process_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func declareQueue(t *testing.T, c *harness.Client, name string, arguments amqp.Table) {
	t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	check(t, err)
}

// declareMortal declares a queue whose dead letters go to another.
func declareMortal(t *testing.T, c *harness.Client, name, grave string, arguments amqp.Table) {
	t.Helper()
	arguments["x-dead-letter-exchange"], arguments["x-dead-letter-routing-key"] = "", grave
	declareQueue(t, c, name, arguments)
}

// syncLog returns once all that the broker has done is on disk.
func syncLog(c *harness.Client) {
	c.DurableQueue("sync")
	c.SendText("", "sync", "")
}

func transaction(t *testing.T, c *harness.Client) *amqp.Channel {
	t.Helper()
	ch, err := c.Conn.Channel()
	check(t, err)
	check(t, ch.Tx())
	return ch
}

func TestDeadlinesPassWhileTheBrokerIsDown(t *testing.T) {
	t.Parallel()
	const ttl = time.Second
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("grave")
	declareMortal(t, c, "by queue", "grave", amqp.Table{"x-message-ttl": ttl.Milliseconds()})
	declareMortal(t, c, "by message", "grave", amqp.Table{})
	c.SendText("", "by queue", "ready")
	c.Send("", "by message",
		amqp.Publishing{DeliveryMode: 2, Body: []byte("held"), Expiration: "1000"},
		amqp.Publishing{DeliveryMode: 2, Body: []byte("lasting"), Expiration: "600000"})
	c.Take("by message")
	b.Kill()
	time.Sleep(ttl)
	b.Start()
	c = harness.Connect(t, b.URL)
	wantBodies(t, c, "by queue")
	wantBodies(t, c, "by message", "lasting")
	c.AwaitCounts("grave", 2, 0)
}

func TestExpiryGoesOnUntouchedAfterARestart(t *testing.T) {
	acrossRestart(t, func(t *testing.T, c *harness.Client, restart func() *harness.Client) {
		c.DurableQueue("grave")
		declareMortal(t, c, "brief", "grave", amqp.Table{"x-message-ttl": 700})
		c.SendText("", "brief", "1", "2")
		// The exchange shows the queue's end, since looking at a queue renews it.
		check(t, c.ExchangeDeclare("sign", "fanout", true, true, false, false, nil))
		declareQueue(t, c, "unused", amqp.Table{"x-expires": 1000})
		check(t, c.QueueBind("unused", "", "sign", false, nil))
		c = restart()
		c.AwaitCounts("grave", 2, 0)
		wantBodies(t, c, "grave", "1", "2")
		harness.Eventually(t, func() error {
			if c.HasExchange("sign") {
				return errors.New("the unused queue is still there")
			}
			return nil
		})
	})
}

func TestHistoryAndHiddenKeysSurvive(t *testing.T) {
	acrossRestart(t, func(t *testing.T, c *harness.Client, restart func() *harness.Client) {
		declareQueue(t, c, "loop", amqp.Table{"x-dead-letter-exchange": ""})
		c.Send("", "loop", amqp.Publishing{DeliveryMode: 2, Headers: amqp.Table{"BCC": []any{"late"}}})
		check(t, c.Take("loop").Reject(false))
		c.AwaitCounts("loop", 1, 0)
		syncLog(c)
		c = restart()
		c.DurableQueue("late")
		check(t, c.Take("loop").Reject(false))
		c.AwaitCounts("loop", 1, 0)
		history := c.Take("late").Headers["x-death"].([]any)
		if len(history) != 1 || history[0].(amqp.Table)["count"] != int64(2) {
			t.Fatalf("x-death is %v, want one entry with count 2", history)
		}
	})
}

func TestPrioritiesSurvive(t *testing.T) {
	acrossRestart(t, func(t *testing.T, c *harness.Client, restart func() *harness.Client) {
		send := func(words string) {
			for word := range strings.FieldsSeq(words) {
				c.Send("", "q", amqp.Publishing{DeliveryMode: 2, Priority: word[0] - '0', Body: []byte(word)})
			}
		}
		declareQueue(t, c, "q", amqp.Table{"x-max-priority": 5})
		send("1a 5a 0a 9a 3a")
		check(t, c.Take("q").Ack(false))
		c.Take("q")
		send("1b")
		c = restart()
		send("5b 2a")
		wantBodies(t, c, "q", "9a", "5b", "3a", "2a", "1a", "1b", "0a")
	})
}

func TestLengthLimitsSurvive(t *testing.T) {
	acrossRestart(t, func(t *testing.T, c *harness.Client, restart func() *harness.Client) {
		c.DurableQueue("grave")
		declareMortal(t, c, "dropping", "grave", amqp.Table{"x-max-length": 2})
		declareQueue(t, c, "refusing", amqp.Table{"x-max-length-bytes": 5, "x-overflow": "reject-publish"})
		c.SendText("", "dropping", "1", "2", "3")
		c.Take("dropping")
		c.SendText("", "dropping", "4")
		c.SendText("", "refusing", "aa", "bb")
		c = restart()
		// The message that was out has come back, and does not fit.
		c.AwaitCounts("grave", 2, 0)
		wantBodies(t, c, "grave", "1", "2")
		wantBodies(t, c, "dropping", "3", "4")
		confirm, err := c.PublishWithDeferredConfirm("", "refusing", false, false, harness.Persistent([]byte("cc")))
		check(t, err)
		if confirm.Wait() {
			t.Fatal("a message past the limit was confirmed")
		}
		c.SendText("", "refusing", "d")
		wantBodies(t, c, "refusing", "aa", "bb", "d")
	})
}

func TestOnlyCommittedWorkSurvives(t *testing.T) {
	acrossRestart(t, func(t *testing.T, c *harness.Client, restart func() *harness.Client) {
		c.DurableQueue("from")
		c.DurableQueue("to")
		c.SendText("", "from", "committed", "open")
		tx := transaction(t, c)
		move := func() {
			d, _, err := tx.Get("from", false)
			check(t, errors.Join(err, d.Ack(false), tx.Publish("", "to", false, false, harness.Persistent(d.Body))))
		}
		move()
		check(t, tx.TxCommit())
		move()
		check(t, tx.Tx())
		syncLog(c)
		c = restart()
		wantBodies(t, c, "from", "open")
		wantBodies(t, c, "to", "committed")
	})
}

// RabbitMQ looks for late acknowledgements once a minute, which is why this is
// not among the tests that run on both brokers.
func TestConsumerTimeout(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c, admin := harness.Connect(t, b.URL), harness.NewAdmin(t, b.HTTPURL)
	admin.Put(harness.Object{"pattern": "^policy", "definition": harness.Object{"consumer-timeout": 100}}, "policies", "/", "p")
	declareQueue(t, c, "argument", amqp.Table{"x-consumer-timeout": 100})
	for _, q := range []string{"policy", "policy, get", "policy, prompt", "consumer", "patient"} {
		c.DurableQueue(q)
	}
	c.SendText("", "patient", "m")
	held := c.Take("patient")
	_, err := c.Consume("policy, prompt", "", true, false, false, false, nil)
	check(t, err)
	c.SendText("", "policy, prompt", "m")

	late := map[string]*harness.Raw{}
	for q, take := range map[string]wire.Method{
		"argument":    &wire.BasicConsume{Queue: "argument"},
		"policy":      &wire.BasicConsume{Queue: "policy"},
		"policy, get": &wire.BasicGet{Queue: "policy, get"},
		"consumer":    &wire.BasicConsume{Queue: "consumer", Arguments: wire.Table{"x-consumer-timeout": int32(100)}},
	} {
		c.SendText("", q, "m")
		late[q] = harness.OpenRaw(t, b.URL)
		late[q].Send(1, take)
	}
	for q, r := range late {
		r.WantClosure("channel 406 PRECONDITION_FAILED 0/0")
		c.AwaitCounts(q, 1, 0)
		c.WantDrained(q, "m*")
	}
	check(t, held.Ack(false))
	c.AwaitCounts("patient", 0, 0)
	_, events := admin.Do(http.MethodGet, nil, "audit")
	if strings.Count(events, `"type":"channel.forced"`) != len(late) || strings.Count(events, `"messages":1,`) != len(late) {
		t.Errorf("the audit should have each closed channel, with its message: %s", events)
	}
}
