//go:build tools

package process_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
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

// The target refuses them, which takes no room, and then has none to pass them on.
func TestToolAFullDiskDropsNoDeadLetterOnItsWayThroughAFullQueue(t *testing.T) {
	const count, size = 1000, 8 << 10
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			b, mount := onTmpfs(t, "64m", "--segment-size", "1MiB", "--disk-free-limit", "4MiB", "--spare-segments", "0")
			b.Start()
			c := harness.Connect(t, b.URL)
			c.DurableQueue("last")
			queueWith(t, c, "full", overflowingTo("last", "classic"))
			queueWith(t, c, "q", amqp.Table{"x-queue-type": kind, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "full"})
			messages := make([]amqp.Publishing, count)
			for n := range messages {
				messages[n] = harness.Persistent(harness.Body(uint64(n), size))
			}
			c.Send("", "q", messages...)
			takeEveryByte(t, mount)
			deliveries := c.Sibling().Subscribe("q", 0)
			for range count {
				check(t, harness.Receive(t, deliveries).Reject(false))
			}
			awaitLog(t, b, "could not dead-letter")
			ballast, err := filepath.Glob(filepath.Join(mount, "ballast*"))
			check(t, err)
			check(t, os.Remove(ballast[0]))
			wantOnceAmong(t, c, count, "full", "last")
		})
	}
}
