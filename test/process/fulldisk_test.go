//go:build tools

package process_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// onTmpfs returns a broker, not yet running, on a small disk of its own. Mounting needs root.
func onTmpfs(t *testing.T, size string, flags ...string) (b *harness.Broker, mount string) {
	mount = harness.MountTmpfs(t, size)
	b = harness.New(t, flags...)
	b.DataDir = filepath.Join(mount, "data")
	return b, mount
}

// publishPastABlock publishes count messages to "all" in the background, and
// returns once the broker has blocked that. finish waits for all confirms.
func publishPastABlock(t *testing.T, url string, from, count, size int) (finish func()) {
	c := harness.Connect(t, url)
	blocks := c.Conn.NotifyBlocked(make(chan amqp.Blocking, 1<<16))
	confirms := c.NotifyPublish(make(chan amqp.Confirmation, count))
	sent := make(chan error, 1)
	go func() {
		var err error
		for n := from; n < from+count && err == nil; n++ {
			err = c.Publish("all", "", false, false, harness.Persistent(harness.Body(uint64(n), size)))
		}
		sent <- err
	}()
	if block := harness.Receive(t, blocks); !block.Active || block.Reason != "low on disk" {
		t.Fatalf("got %+v, want a block for low disk", block)
	}
	return func() {
		check(t, harness.Receive(t, sent))
		for range count {
			if confirm := harness.Receive(t, confirms); !confirm.Ack {
				t.Fatalf("message %d was nacked", confirm.DeliveryTag)
			}
		}
		if harness.Receive(t, blocks).Active {
			t.Fatal("blocked twice with no unblock between")
		}
	}
}

func TestToolMoreThanTheDiskPassesThroughIt(t *testing.T) {
	const total, size = 600 << 20, 32 << 10
	b, _ := onTmpfs(t, "400m")
	b.Start()
	fanout(t, harness.Connect(t, b.URL), "all", "q")
	finish := publishPastABlock(t, b.URL, 0, total/size, size)
	if used := allocated(t, b.DataDir); used > 400<<20-50e6 {
		t.Errorf("blocked only at %d bytes", used)
	}
	consume(t, b.URL, "q", total/size, size)
	finish()
}

// Another program takes every last byte while the broker is down. It must
// still start, serve its consumers, and so make room for its publishers.
func TestToolFullDiskStopsOnlyPublishers(t *testing.T) {
	const count, size = 4000, 8 << 10
	for _, end := range []os.Signal{os.Kill, os.Interrupt} {
		t.Run(fmt.Sprint(end), func(t *testing.T) {
			b, mount := onTmpfs(t, "64m", "--segment-size", "1MiB", "--disk-free-limit", "1MiB")
			b.Start()
			c := harness.Connect(t, b.URL)
			fanout(t, c, "all", "q")
			fill(c, count, size)
			b.Signal(end)
			if os.WriteFile(filepath.Join(mount, "ballast"), make([]byte, 64<<20), 0o600) == nil {
				t.Fatal("the ballast did not fill the disk")
			}
			b.Start()
			finish := publishPastABlock(t, b.URL, count, count, size)
			consume(t, b.URL, "q", 2*count, size)
			finish()
		})
	}
}
