//go:build tools

package process_test

import (
	"encoding/binary"
	"strconv"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// Two messages in five expire, and their dead letters need more room than is left.
func TestToolDeadLettersThatFillTheDiskStopNoConsumer(t *testing.T) {
	const count, size = 70_000, 1000
	b, _ := onTmpfs(t, "100m", "--segment-size", "4MiB", "--disk-free-limit", "1MiB")
	b.Start()
	c := harness.Connect(t, b.URL)
	c.DurableQueue("dead")
	queueWith(t, c, "q", amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"})
	expires := func(n int) bool { return n%5 < 2 }
	deadline := time.Now().Add(8 * time.Second) // after the last is published
	for from := 0; from < count; from += 1000 {
		messages := make([]amqp.Publishing, 1000)
		for i := range messages {
			messages[i] = harness.Persistent(binary.BigEndian.AppendUint32(make([]byte, size-4), uint32(from+i)))
			if expires(from + i) {
				messages[i].Expiration = strconv.FormatInt(max(time.Until(deadline).Milliseconds(), 0), 10)
			}
		}
		c.Send("", "q", messages...)
	}
	time.Sleep(time.Until(deadline))
	awaitLog(t, b, "could not dead-letter")
	for _, queue := range []string{"q", "dead"} {
		deliveries, seen := c.Sibling().Subscribe(queue, 500), map[int]bool{}
		for n := range count {
			if expires(n) != (queue == "dead") {
				continue
			}
			d := harness.Receive(t, deliveries)
			got := int(binary.BigEndian.Uint32(d.Body[size-4:]))
			if seen[got] || expires(got) != expires(n) || queue == "q" && got != n {
				t.Fatalf("queue %s gave %d in place of %d", queue, got, n)
			}
			seen[got] = true
			check(t, d.Ack(false))
		}
	}
	awaitQueueDrops(t, b, "q", dropCounts{})
}
