package process_test

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func awaitAtMost(t *testing.T, b *harness.Broker, limit int64) {
	t.Helper()
	harness.Eventually(t, func() error {
		if used := allocated(t, b.DataDir); used > limit {
			return fmt.Errorf("the data directory takes %d bytes, want at most %d", used, limit)
		}
		return nil
	})
}

// stragglers leaves one message in 50 in a slow queue and consumes the rest.
func stragglers(t *testing.T, count int, limit int64, flags ...string) {
	const size, every = 8 << 10, 50
	b := harness.Start(t, flags...)
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "fast")
	c.DurableQueue("slow")
	fast := 0
	for n := range count / every {
		for range every - 1 {
			check(t, c.Publish("all", "", false, false, harness.Persistent(harness.Body(uint64(fast), size))))
			fast++
		}
		c.Send("", "slow", harness.Persistent(harness.Body(uint64(n), size)))
	}
	full := allocated(t, b.DataDir)
	consume(t, b.URL, "fast", fast, size)
	start := time.Now()
	awaitAtMost(t, b, limit)
	t.Logf("the disk fell from %d MiB to %d MiB or less in %v", full>>20, limit>>20, time.Since(start))
	b.Kill()
	b.Start()
	consume(t, b.URL, "slow", count/every, size)
}

func TestStragglersDoNotHoldTheDisk(t *testing.T) {
	t.Parallel()
	// At this scale two spares would be half of the limit. The soak test runs with them.
	stragglers(t, 5000, 4<<20, "--segment-size", "1MiB", "--spare-segments", "0")
}

func TestColdSegmentsAreCompressedAndOpenUnderAnySetting(t *testing.T) {
	t.Parallel()
	const count = 2000
	body := func(n int) string {
		return fmt.Sprintf("%d%s", n, bytes.Repeat([]byte(`{"sku":"A-17","count":2}`), 400))
	}
	for written, read := range map[string]string{"s2": "zstd", "zstd": "none"} {
		t.Run(written, func(t *testing.T) {
			t.Parallel()
			b := harness.Start(t, "--segment-size", "1MiB", "--compression", written, "--cold-after", "1ms")
			c := harness.Connect(t, b.URL)
			c.DurableQueue("orders")
			var bodies []string
			for n := range count {
				bodies = append(bodies, body(n))
			}
			c.SendText("", "orders", bodies...)
			awaitAtMost(t, b, 4<<20) // of 19 MiB
			b.Stop()
			b.Flags = []string{"--compression", read}
			b.Start()
			harness.Connect(t, b.URL).WantDrained("orders", bodies...)
		})
	}
}

func TestPurgeAndDeleteFreeSpaceAcrossAKill(t *testing.T) {
	t.Parallel()
	const count = 60_000 // deep enough for index files and a background sweep
	b := harness.Start(t, "--segment-size", "1MiB")
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "purged", "deleted")
	fill(c, count, 200)
	purged, err := c.QueuePurge("purged", false)
	check(t, err)
	deleted, err := c.QueueDelete("deleted", false, false, false)
	check(t, err)
	if purged != count || deleted != count {
		t.Fatalf("purged %d and deleted %d messages, want %d", purged, deleted, count)
	}
	b.Kill()
	b.Start()
	harness.Connect(t, b.URL).WantDrained("purged")
	awaitShrunk(t, b, 1<<20)
}

// The socket cannot take a 16 MiB body at once, so the broker is left in the
// middle of it while GC removes the file that it reads from.
func TestConsumerStalledMidBodyOutlivesItsQueue(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--segment-size", "1MiB")
	c := harness.Connect(t, b.URL)
	c.DurableQueue("large")
	body := harness.Body(7, 16<<20)
	c.Send("", "large", harness.Persistent(body), amqp.Publishing{Body: []byte("purged")})

	r := harness.OpenRaw(t, b.URL)
	r.Send(1, &wire.BasicQos{PrefetchCount: 1}, &wire.BasicConsume{Queue: "large"})
	harness.Expect[*wire.BasicQosOk](r)
	harness.Expect[*wire.BasicConsumeOk](r)
	harness.Expect[*wire.BasicDeliver](r)
	_, err := c.QueuePurge("large", false)
	check(t, err)
	_, err = c.QueueDelete("large", false, false, false)
	check(t, err)
	awaitShrunk(t, b, 1<<20)
	if _, got, _ := r.Content(); !bytes.Equal(got, body) {
		t.Fatal("the body was altered")
	}
}
