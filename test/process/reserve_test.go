//go:build tools

package process_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// onBtrfs is onTmpfs for a file system that copies on write.
func onBtrfs(t *testing.T, size string, flags ...string) (b *harness.Broker, mount string) {
	image, mount := filepath.Join(t.TempDir(), "image"), t.TempDir()
	for _, command := range [][]string{{"truncate", "-s", size, image}, {"mkfs.btrfs", "-q", image}, {"mount", "-o", "loop", image, mount}} {
		if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", command[0], err, output)
		}
	}
	t.Cleanup(func() { check(t, exec.Command("umount", mount).Run()) })
	b = harness.New(t, flags...)
	b.DataDir = filepath.Join(mount, "data")
	return b, mount
}

// takeEveryByte is another program that fills the disk.
func takeEveryByte(t *testing.T, mount string) {
	f, err := os.CreateTemp(mount, "ballast")
	check(t, err)
	for _, size := range []int{1 << 20, 4 << 10, 4 << 10} {
		block := make([]byte, size)
		for err = nil; err == nil; {
			_, err = f.Write(block)
		}
		_ = f.Sync() // after which there may be a little room again
	}
	check(t, f.Close())
}

func awaitFree(t *testing.T, mount string, want int64) {
	t.Helper()
	harness.Eventually(t, func() error {
		// btrfs counts freed space only after a commit.
		check(t, exec.Command("sync", "--file-system", mount).Run())
		var stat syscall.Statfs_t
		check(t, syscall.Statfs(mount, &stat))
		if free := int64(stat.Bavail * uint64(stat.Bsize)); free < want {
			return fmt.Errorf("%d bytes are free, want %d", free, want)
		}
		return nil
	})
}

// No segment dies, so only compaction can give space back.
func TestToolSpaceComesBackOnADiskThatAnotherProgramFilled(t *testing.T) {
	const count, small, large = 2000, 4 << 10, 12 << 10
	for _, disk := range []struct {
		name, size string
		mount      func(*testing.T, string, ...string) (*harness.Broker, string)
		deletes    bool
		end        os.Signal
	}{
		{"tmpfs", "64m", onTmpfs, false, nil},
		{"btrfs", "200m", onBtrfs, false, os.Interrupt},
		{"btrfs, deleting the queue", "200m", onBtrfs, true, os.Kill},
	} {
		t.Run(disk.name, func(t *testing.T) {
			t.Parallel()
			b, mount := disk.mount(t, disk.size, "--segment-size", "2MiB", "--disk-free-limit", "4MiB", "--spare-segments", "0")
			b.Start()
			c := harness.Connect(t, b.URL)
			c.DurableQueue("kept")
			c.DurableQueue("gone")
			for n := range uint64(count) {
				check(t, c.Publish("", "kept", false, false, harness.Persistent(harness.Body(n, small))))
				check(t, c.Publish("", "gone", false, false, harness.Persistent(harness.Body(n, large))))
			}
			c.AwaitCounts("gone", count, 0)
			if disk.end != nil {
				b.Signal(disk.end)
				takeEveryByte(t, mount)
				b.Start()
			}
			takeEveryByte(t, mount)
			if disk.deletes {
				_, err := harness.Connect(t, b.URL).QueueDelete("gone", false, false, false)
				check(t, err)
			} else {
				consume(t, b.URL, "gone", count, large)
			}
			awaitFree(t, mount, count*large*3/4)
			harness.Connect(t, b.URL).SendText("", "kept", "publishers are served again")
			b.Kill()
			b.Start()
			c = harness.Connect(t, b.URL)
			c.AwaitCounts("kept", count+1, 0)
			deliveries := c.Subscribe("kept", 0)
			for want := range uint64(count) {
				if n, intact := harness.Number(harness.Receive(t, deliveries).Body); n != want || !intact {
					t.Fatalf("place %d has message %d; intact: %t", want, n, intact)
				}
			}
		})
	}
}

// The limit leaves less than a segment, so the one being written must go too.
func TestToolTheDiskAlarmEndsOnceASmallDiskIsDrained(t *testing.T) {
	for size, limit := range map[string]string{"64m": "20MiB", "90m": "50MB"} {
		t.Run(size, func(t *testing.T) {
			t.Parallel()
			b, _ := onTmpfs(t, size, "--disk-free-limit", limit)
			b.Start()
			c := harness.Connect(t, b.URL)
			fanout(t, c, "all", "q")
			fill(c, 1, 1<<10)
			harness.Eventually(t, func() error {
				if !strings.Contains(b.Log(), "publishers are blocked") {
					return errors.New("no alarm")
				}
				return nil
			})
			consume(t, b.URL, "q", 1, 1<<10)
			c.Send("all", "", amqp.Publishing{Body: []byte("served again")})
		})
	}
}
