package process_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// allocated returns the bytes in the blocks of all files under dir, but for the reserve.
func allocated(t *testing.T, dir string) (total int64) {
	check(t, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // collected meanwhile
		}
		if err == nil && !isReserve(info.Name()) {
			total += info.Sys().(*syscall.Stat_t).Blocks * 512
		}
		return err
	}))
	return total
}

func isReserve(name string) bool { return strings.HasPrefix(name, "reserve-") }

// logFiles lists the segments directory, without the reserve.
func logFiles(t *testing.T, b *harness.Broker) []os.DirEntry {
	files, err := os.ReadDir(filepath.Join(b.DataDir, "messages", "segments"))
	check(t, err)
	return slices.DeleteFunc(files, func(f os.DirEntry) bool { return isReserve(f.Name()) })
}

// awaitShrunk waits for three segments or fewer, and little else.
func awaitShrunk(t *testing.T, b *harness.Broker, segmentSize int64) {
	t.Helper()
	harness.Eventually(t, func() error {
		segments := logFiles(t, b)
		if used := allocated(t, b.DataDir); len(segments) > 3 || used > 4*segmentSize {
			return fmt.Errorf("the data directory still has %d segments and takes %d bytes", len(segments), used)
		}
		return nil
	})
}

// fill publishes messages 0 to count-1 to the exchange "all".
func fill(c *harness.Client, count, size int) {
	var batch []amqp.Publishing
	for n := range count {
		if batch = append(batch, harness.Persistent(harness.Body(uint64(n), size))); len(batch) == 2000 || n == count-1 {
			c.Send("all", "", batch...)
			batch = batch[:0]
		}
	}
}

// consume checks and acknowledges what fill published. It reads frames itself,
// as a client library would take most of the test's time.
func consume(t *testing.T, url, queue string, count, size int) {
	r := harness.OpenRaw(t, url)
	r.Send(1, &wire.BasicQos{PrefetchCount: 4000}, &wire.BasicConsume{Queue: queue})
	for got := 0; got < count; {
		f, open := r.Next()
		if !open {
			t.Fatalf("the broker hung up after %d messages of %s", got, queue)
		}
		if f.Type != wire.FrameBody {
			continue
		}
		if n, intact := harness.Number(f.Payload); !intact || n != uint64(got) || len(f.Payload) != size {
			t.Fatalf("place %d of %s has message %d, of %d bytes; intact: %t", got, queue, n, len(f.Payload), intact)
		}
		if got++; got%1000 == 0 || got == count {
			r.Send(1, &wire.BasicAck{DeliveryTag: uint64(got), Multiple: true})
		}
	}
	r.Send(1, &wire.BasicGet{Queue: queue})
	harness.Expect[*wire.BasicGetEmpty](r)
}

func TestFanoutIsStoredOnceAndFreed(t *testing.T) {
	t.Parallel()
	const total, size = 200 << 20, 2 << 10
	queues := []string{"0", "1", "2", "3", "4", "5", "6", "7", "8", "9"}
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", queues...)
	fill(c, total/size, size)

	used := allocated(t, b.DataDir)
	t.Logf("%d MiB in %d queues take %.3f times that", total>>20, len(queues), float64(used)/total)
	if used < total || used > total*5/4 {
		t.Errorf("%d bytes of messages take %d on disk, want 1 to 1.25 times that", total, used)
	}
	for _, q := range queues {
		consume(t, b.URL, q, total/size, size)
	}
	awaitShrunk(t, b, 16<<20)
}

// Each way of dropping a reference must count, and the last one frees the space.
func TestSpaceIsHeldByTheLastQueueAcrossAKill(t *testing.T) {
	t.Parallel()
	const count, size = 3000, 4 << 10
	b := harness.Start(t, "--segment-size", "1MiB")
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "consumed", "purged", "deleted", "last")
	_, err := c.QueueDeclare("transient", false, false, false, false, nil)
	check(t, errors.Join(err, c.QueueBind("transient", "", "all", false, nil)))
	fill(c, count, size)

	consume(t, b.URL, "consumed", count, size)
	_, err = c.QueuePurge("purged", false)
	check(t, err)
	_, err = c.QueueDelete("deleted", false, false, false)
	check(t, err)
	c.SendText("", "consumed", "its confirm covers the acknowledgements")
	b.Kill()
	b.Start()
	wantBodies(t, harness.Connect(t, b.URL), "consumed", "its confirm covers the acknowledgements")
	consume(t, b.URL, "last", count, size)
	awaitShrunk(t, b, 1<<20)
}
