package process_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

type dropCounts = map[string]int

func awaitQueueDrops(t *testing.T, b *harness.Broker, queue string, want dropCounts) {
	t.Helper()
	harness.Eventually(t, func() error {
		var shown struct {
			Dropped dropCounts `json:"messages_dropped"`
		}
		_, answer := harness.NewAdmin(t, b.HTTPURL).Do(http.MethodGet, nil, "queues", "/", queue)
		check(t, json.Unmarshal([]byte(answer), &shown))
		if shown.Dropped == nil {
			t.Fatalf("queue %s shows no drops: %s", queue, answer)
		}
		if !maps.Equal(shown.Dropped, want) {
			return fmt.Errorf("queue %s dropped %v, want %v", queue, shown.Dropped, want)
		}
		return nil
	})
}

func nodeDrops(t *testing.T, b *harness.Broker) dropCounts {
	t.Helper()
	counts := dropCounts{}
	series := regexp.MustCompile(`siltmq_messages_dropped_total{reason="(\w+)"} ([1-9]\d*)`)
	for _, m := range series.FindAllStringSubmatch(httpGet(t, nil, b.HTTPURL+"/metrics", 200), -1) {
		counts[m[1]], _ = strconv.Atoi(m[2])
	}
	return counts
}

func queueWith(t *testing.T, c *harness.Client, name string, arguments amqp.Table, exchanges ...string) {
	t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, arguments)
	check(t, err)
	for _, exchange := range exchanges {
		check(t, c.QueueBind(name, "", exchange, false, nil))
	}
}

func TestEveryDropIsCountedByItsReason(t *testing.T) {
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t)
			c, admin, total := harness.Connect(t, b.URL), harness.NewAdmin(t, b.HTTPURL), dropCounts{}
			// try sends three messages to a new queue, of which so many must be dropped.
			try := func(reason string, count int, arguments amqp.Table, then func()) {
				t.Helper()
				arguments["x-queue-type"] = kind
				queueWith(t, c, reason, arguments)
				c.SendText("", reason, "a", "b", reason+": the third")
				if then != nil {
					then()
				}
				awaitQueueDrops(t, b, reason, dropCounts{reason: count})
				total[reason] = count
			}
			deadLettersTo := func(queue string) amqp.Table {
				return amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue}
			}
			try("expired", 3, amqp.Table{"x-message-ttl": 0}, nil)
			try("maxlen", 2, amqp.Table{"x-max-length": 1}, nil)
			try("rejected", 1, amqp.Table{}, func() { check(t, c.Take("rejected").Reject(false)) })
			try("purged", 3, amqp.Table{}, func() { admin.Delete("queues", "/", "purged", "contents") })
			try("discarded", 2, amqp.Table{}, func() {
				admin.Do(http.MethodPost, harness.Object{"action": "delete", "limit": 2}, "queues", "/", "discarded", "moves")
			})
			try("damaged", 1, amqp.Table{}, func() {
				b.FlipBit([]byte("damaged: the third"))
				c.Sibling().Subscribe("damaged", 0)
			})
			try("dead_letter_unroutable", 3, deadLettersTo("nowhere"), nil)
			try("dead_letter_cycle", 3, deadLettersTo("dead_letter_cycle"), nil)
			queueWith(t, c, "small", amqp.Table{"x-queue-type": kind, "x-max-length": 1, "x-overflow": "reject-publish"})
			try("dead_letter_refused", 2, deadLettersTo("small"), nil)
			if kind == "quorum" {
				try("delivery_limit", 1, amqp.Table{"x-delivery-limit": 0}, func() { check(t, c.Take("delivery_limit").Reject(true)) })
			}
			c.Take("small") // unacknowledged, and gone with its queue all the same
			admin.Delete("queues", "/", "small")
			admin.Delete("queues", "/", "maxlen")
			total["queue_deleted"] = 2
			if got := nodeDrops(t, b); !maps.Equal(got, total) {
				t.Errorf("the node dropped %v, want %v", got, total)
			}
			_, listing := harness.Run(t, "ctl", "--url", b.HTTPURL, "list_queues", "name", "messages_dropped")
			if !regexp.MustCompile(`(?m)^expired\s.*expired\D+3`).MatchString(listing) {
				t.Errorf("ctl lists:\n%s", listing)
			}

			b.Stop()
			logged := dropCounts{}
			for _, m := range regexp.MustCompile(`queue=(\w+).* dropped=(\w+) count=(\d+)`).FindAllStringSubmatch(b.Log(), -1) {
				count, _ := strconv.Atoi(m[3])
				logged[m[2]] += count
			}
			maps.DeleteFunc(total, func(reason string, _ int) bool {
				return !strings.HasPrefix(reason, "dead_letter") && reason != "damaged" && reason != "delivery_limit"
			})
			if !maps.Equal(logged, total) {
				t.Errorf("the log has %v, want %v", logged, total)
			}
		})
	}
}

func TestMoveNamesTheDamageThatItPassesOver(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	c.DurableQueue("to")
	c.SendText("", "q", "first", "the one to be damaged", "last")
	b.FlipBit([]byte("the one to be damaged"))
	code, output := harness.Run(t, "ctl", "--url", b.HTTPURL, "move", "q", "to")
	if code == 0 || !strings.Contains(output, "2 moved") || !strings.Contains(output, "damaged messages, which stay in it: 1") {
		t.Errorf("ctl exited with %d: %s", code, output)
	}
	c.WantDrained("to", "first", "last")
}

func TestRepliesToARequesterThatNeverReadsAreCounted(t *testing.T) {
	t.Parallel()
	const replyTo = "amq.rabbitmq.reply-to"
	b := harness.Start(t)
	c, r := harness.Connect(t, b.URL), harness.OpenRaw(t, b.URL)
	c.DurableQueue("requests")
	r.Send(1, &wire.BasicConsume{Queue: replyTo, NoAck: true})
	harness.Expect[*wire.BasicConsumeOk](r)
	r.Send(1, &wire.BasicPublish{RoutingKey: "requests"})
	const headerOfEmptyBody, onlyReplyTo = "\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00", "\x02\x00\x15" + replyTo
	r.Put(harness.Frame(wire.FrameHeader, 1, []byte(headerOfEmptyBody+onlyReplyTo)))
	address := harness.Receive(t, c.Subscribe("requests", 0)).ReplyTo
	reply := amqp.Publishing{Body: make([]byte, 4<<20)}
	for sent := 0; nodeDrops(t, b)["reply_backlog"] == 0; sent++ {
		if sent == 40 {
			t.Fatalf("none of %d replies was counted", sent)
		}
		c.Send("", address, reply)
	}
	awaitLog(t, b, "dropped=reply_backlog")
}
