//go:build tools

package cluster_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const backlog, backlogSize = 1000, 16 << 10

// smallSegments lets a disk of a few MiB be full or roomy.
var smallSegments = []string{"--segment-size", "1MiB", "--disk-free-limit", "1MiB", "--spare-segments", "0"}

// smallDisk is a tmpfs. Mounting needs root.
type smallDisk struct {
	t     *testing.T
	mount string
}

// mountDisks must be called before the nodes are made, so that they end first.
func mountDisks(t *testing.T, count int, size string) (disks []smallDisk) {
	for range count {
		mount := t.TempDir()
		if output, err := exec.Command("mount", "-t", "tmpfs", "-o", "size="+size, "tmpfs", mount).CombinedOutput(); err != nil {
			t.Fatalf("mount: %v: %s", err, output)
		}
		t.Cleanup(func() { check(t, exec.Command("umount", mount).Run()) })
		disks = append(disks, smallDisk{t, mount})
	}
	return disks
}

func startOnSmallDisks(t *testing.T, count int) (*harness.Cluster, []smallDisk) {
	disks := mountDisks(t, count, "64m")
	c := harness.NewCluster(t, count, smallSegments...)
	for i, node := range c.Nodes {
		node.DataDir = filepath.Join(disks[i].mount, "data")
	}
	c.Start()
	return c, disks
}

func (d smallDisk) free() int64 {
	free, err := disk.OS.Free(d.mount)
	check(d.t, err)
	return free
}

// fill plays another program that takes all but so many bytes.
func (d smallDisk) fill(leave int64) {
	f, err := os.OpenFile(filepath.Join(d.mount, "ballast"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	check(d.t, err)
	_, err = f.Write(make([]byte, max(d.free()-leave, 0)))
	if !disk.IsFull(err) {
		check(d.t, err)
	}
	check(d.t, f.Close())
}

func (d smallDisk) awaitFree(want int64) {
	d.t.Helper()
	harness.Eventually(d.t, func() error {
		if free := d.free(); free < want {
			return fmt.Errorf("%d KiB are free, want %d", free>>10, want>>10)
		}
		return nil
	})
}

func consumeNumbered(t *testing.T, c *harness.Client, queue string, count uint64) {
	t.Helper()
	deliveries := c.Subscribe(queue, 50)
	for want := range count {
		d := harness.Receive(t, deliveries)
		if got, intact := harness.Number(d.Body); got != want || !intact {
			t.Fatalf("queue %s gave message %d (intact: %t), want %d", queue, got, intact, want)
		}
		check(t, d.Ack(false))
	}
}

func TestToolQuorumQueuesAreEmptiedAfterARestartOnFullDisks(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			t.Parallel()
			c, disks := startOnSmallDisks(t, nodes)
			client := connect(t, c.Nodes[0])
			for _, queue := range []string{"deleted", "purged", "consumed"} {
				quorumQueue(t, client, queue)
				sendNumbered(client, queue, 0, backlog/4, backlogSize)
			}
			for _, node := range c.Nodes {
				node.Kill()
			}
			for _, d := range disks {
				d.fill(0)
			}
			c.Start()
			// Starting gives back the unused end of a segment.
			for _, d := range disks {
				d.fill(200 << 10)
			}

			client = connect(t, c.Nodes[nodes-1])
			wantSpace := func() {
				for _, d := range disks {
					d.awaitFree(2 << 20)
					d.fill(200 << 10)
				}
			}
			consumeNumbered(t, client, "consumed", backlog/4)
			wantSpace()
			purged, err := client.QueuePurge("purged", false)
			check(t, err)
			if purged != backlog/4 {
				t.Errorf("purged %d messages, want %d", purged, backlog/4)
			}
			wantSpace()
			_, err = client.QueueDelete("deleted", false, false, false)
			check(t, err)
			wantSpace()
		})
	}
}

func TestToolFollowerThatFillsItsDiskCatchingUpRecovers(t *testing.T) {
	t.Parallel()
	c, disks := startOnSmallDisks(t, 3)
	follower, client := c.Nodes[2], connect(t, c.Nodes[0])
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, 1, backlogSize)
	follower.Stop()
	sendNumbered(client, "q", 1, 2*backlog, backlogSize)
	disks[2].fill(10 << 20)
	follower.Start()
	awaitLog(t, follower, "publishers are blocked")
	// After a restart there is no segment with a little room left.
	follower.Kill()
	disks[2].fill(512 << 10)
	follower.Start()

	consumeNumbered(t, client, "q", 2*backlog)
	disks[2].awaitFree(5 << 20)
	awaitLog(t, follower, "the alarm is over")
	client = connect(t, c.Nodes[0])
	c.Nodes[1].Kill()
	client.SendText("", "q", "confirmed by the follower")
}

func TestToolLeaderWithoutRoomHandsOver(t *testing.T) {
	t.Parallel()
	c, disks := startOnSmallDisks(t, 3)
	client := connect(t, c.Nodes[0])
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, backlog, backlogSize)
	disks[0].fill(200 << 10)
	harness.Eventually(t, func() error {
		_, answer := harness.NewAdmin(t, c.Nodes[1].HTTPURL).Do("GET", nil, "queues", "/", "q")
		if !strings.Contains(answer, `"leader":"n2"`) && !strings.Contains(answer, `"leader":"n3"`) {
			return fmt.Errorf("no other node leads: %s", answer)
		}
		return nil
	})
	consumeNumbered(t, client, "q", backlog)
	disks[0].awaitFree(8 << 20)
}

func TestToolMoreThanTheDisksPassesThroughAQuorumQueue(t *testing.T) {
	const count = 10 * backlog
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) {
			t.Parallel()
			c, _ := startOnSmallDisks(t, nodes)
			publisher := connect(t, c.Nodes[0])
			quorumQueue(t, publisher, "q")
			blocks := publisher.Conn.NotifyBlocked(make(chan amqp.Blocking, count))
			confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, count))
			sent := make(chan error, 1)
			go func() {
				var err error
				for n := uint64(0); n < count && err == nil; n++ {
					err = publisher.Publish("", "q", false, false, harness.Persistent(harness.Body(n, backlogSize)))
				}
				sent <- err
			}()
			harness.Receive(t, blocks)
			consumeNumbered(t, connect(t, c.Nodes[0]), "q", count)
			check(t, harness.Receive(t, sent))
			for range count {
				if confirm := harness.Receive(t, confirms); !confirm.Ack {
					t.Fatalf("message %d was nacked", confirm.DeliveryTag)
				}
			}
		})
	}
}

func TestToolFullMemberOutlastsChangesOfDefinitions(t *testing.T) {
	t.Parallel()
	const count = 30
	c, disks := startOnSmallDisks(t, 3)
	full, client := c.Nodes[2], connect(t, c.Nodes[0])
	disks[2].fill(0)
	// Together they are more than the reserve of the definitions.
	arguments := amqp.Table{"note": strings.Repeat("x", 30<<10)}
	declared := make(chan error, count)
	for i := range count {
		other := connect(t, c.Nodes[0])
		go func() {
			_, err := other.QueueDeclare(fmt.Sprint("q", i), false, false, true, false, arguments)
			declared <- err
		}()
	}
	for range count {
		check(t, harness.Receive(t, declared))
	}
	check(t, client.ExchangeDeclare("last", "fanout", true, false, false, false, nil))

	check(t, os.Remove(filepath.Join(disks[2].mount, "ballast")))
	harness.Eventually(t, func() error {
		if status, answer := harness.NewAdmin(t, full.HTTPURL).Do("GET", nil, "exchanges", "/", "last"); status != 200 {
			return fmt.Errorf("the member that was full answers %d: %s", status, answer)
		}
		return nil
	})
}
