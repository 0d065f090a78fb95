//go:build tools

package cluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const syncCalls, writeCalls = harness.SyncCalls, harness.WriteCalls

var hangDisk, slowDisk = harness.HangDisk, harness.SlowDisk

var diskFaults = []fault{hungDisk("HungSync", syncCalls), hungDisk("HungWrite", writeCalls)}

func hungDisk(name, calls string) fault {
	return fault{name: name, nodes: 3, begin: func(r *rig, leader *harness.Broker) func() {
		r.doom(leader)
		return hangDisk(r.t, leader, calls)
	}}
}

func TestToolLeaderWithAHungDiskIsReplaced(t *testing.T) {
	t.Parallel()
	testResume(t, diskFaults)
}

func TestToolNodeWithAHungDiskFailsItsCheck(t *testing.T) {
	t.Parallel()
	c, _ := startOnNetwork(t, 3)
	client, admin := connect(t, c.Nodes[0]), operate(t, c.Nodes[0])
	quorumQueue(t, client, "q")
	thaw := hangDisk(t, c.Nodes[0], syncCalls)
	offerNumbered(client, "q", 1)
	awaitCheck := func(want int) {
		t.Helper()
		harness.Eventually(t, func() error {
			if status, answer := admin.Do(http.MethodGet, nil, "health", "checks", "local-alarms"); status != want {
				return fmt.Errorf("the check gives %d %s, want %d", status, answer, want)
			}
			return nil
		})
	}
	awaitCheck(http.StatusServiceUnavailable)
	thaw()
	awaitCheck(http.StatusOK)
}

func TestToolDeletionThroughAHungNodeSparesTheNextVHost(t *testing.T) {
	t.Parallel()
	for name, calls := range map[string]string{"HungSync": syncCalls, "HungWrite": writeCalls} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, _ := startOnNetwork(t, 3)
			hung, admin := c.Nodes[2], operate(t, c.Nodes[0])
			admin.Put(nil, "vhosts", "v")
			thaw := hangDisk(t, hung, calls)
			var deleting sync.WaitGroup
			deleting.Go(func() { _ = request(http.MethodDelete, hung.HTTPURL+"/api/vhosts/v") }) // any answer will do
			admin.sees("/", "name", "vhosts")

			admin.Put(nil, "vhosts", "v")
			admin.Permit("v", "guest", ".*", ".*", ".*")
			client := harness.Connect(t, harness.As(t, c.Nodes[0].URL, "guest", "guest", "v"))
			quorumQueue(t, client, "q")
			sendNumbered(client, "q", 0, 100, bodySize)
			time.Sleep(3 * time.Second) // for the hung node to think its proposal lost
			thaw()
			deleting.Wait()
			awaitChange(t, hung)

			if status, _ := admin.Do(http.MethodGet, nil, "vhosts", "v"); status != http.StatusOK {
				t.Fatal("the new vhost was deleted, with 100 confirmed messages")
			}
			wantNumbered(t, client, "q", 0, 100)
		})
	}
}

// A change takes three syncs, which here is longer than a starting node waits for one.
func TestToolNodeReturnsToAClusterWithSlowDisks(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	absent := c.Nodes[2]
	connect(t, absent).DurableQueue("q")
	absent.Pause()
	harness.Eventually(t, func() error {
		if !strings.Contains(c.Nodes[0].Log()+c.Nodes[1].Log(), "a majority has lost touch with a node") {
			return errors.New("the paused node has not been given up")
		}
		return nil
	})
	for _, node := range c.Nodes {
		slowDisk(t, node, syncCalls, "1200ms")
	}
	absent.Resume()
	awaitLog(t, absent, "in touch with a majority again")
	connect(t, absent).SendText("", "q", "back")
}

// Each sync takes longer than a node with a hung disk stays in its cluster.
func TestToolClusterWhoseDisksAreAllSlowStillConfirms(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	client := connect(t, c.Nodes[0])
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, 1, bodySize)
	for _, node := range c.Nodes {
		slowDisk(t, node, syncCalls, "3500ms")
	}
	for n := uint64(1); n < 4; n++ {
		sendNumbered(client, "q", n, n+1, bodySize)
	}
}
