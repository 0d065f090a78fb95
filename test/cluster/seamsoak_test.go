//go:build soak

package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// startRecovered runs before on the last of three nodes, and then recovers the cluster from it.
func startRecovered(t *testing.T, before func(*harness.Broker)) (*harness.Cluster, *harness.Broker) {
	t.Helper()
	c := harness.StartCluster(t, 3)
	survivor := c.Nodes[2]
	before(survivor)
	kill(c.Nodes[:2]...)
	operate(t, survivor).ctl(0, "recover_cluster --confirm")
	return c, survivor
}

// A revived queue has a wide gap in its sequence numbers.
func TestARevivedQueueIsWholeOnBothSidesOfItsSeam(t *testing.T) {
	const half = 3000
	for name, disturb := range map[string]func(*testing.T, *harness.Cluster, *harness.Broker){
		"Browse": func(t *testing.T, _ *harness.Cluster, node *harness.Broker) {
			operate(t, node).browses(slices.Repeat(counting(0, half, 1), 2), "q", "", 0)
			operate(t, node).browses(counting(10, half, 1), "q", "", half+10)
		},
		"Purge": func(t *testing.T, _ *harness.Cluster, node *harness.Broker) {
			client := connect(t, node)
			_, err := client.QueuePurge("q", false)
			check(t, err)
			sendCounting(client, "q", half)
			sendCounting(client, "q", half)
			node.Kill()
			node.Start()
		},
		"Backup": func(t *testing.T, _ *harness.Cluster, node *harness.Broker) {
			dir := t.TempDir()
			operate(t, node).ctl(0, "backup "+dir)
			if code, output := harness.Run(t, "inspect", "verify", dir); code != 0 {
				t.Fatal(output)
			}
			node.Stop()
			node.Wipe()
			check(t, os.CopyFS(node.DataDir, os.DirFS(dir)))
			node.Flags = nil
			node.Start()
		},
		"LostIndex": func(t *testing.T, _ *harness.Cluster, node *harness.Broker) {
			node.Stop()
			files, err := filepath.Glob(filepath.Join(node.DataDir, "*", "index", "*"))
			check(t, err)
			if len(files) == 0 {
				t.Fatal("there is no index file")
			}
			for _, file := range files {
				check(t, os.RemoveAll(file))
			}
			node.Start()
		},
		"NewReplica": func(t *testing.T, c *harness.Cluster, node *harness.Broker) {
			fresh := c.Nodes[0]
			fresh.Wipe()
			fresh.Flags = c.Flags(fresh, node)
			fresh.Start()
			operate(t, node).awaitVoters("q", 2)
			operate(t, node).ctl(0, "delete_member q "+node.Name)
			fresh.Kill()
			fresh.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, node := startRecovered(t, func(node *harness.Broker) {
				client := connect(t, node)
				quorumQueue(t, client, "q")
				sendCounting(client, "q", half)
			})
			sendCounting(connect(t, node), "q", half)
			disturb(t, c, node)

			client := connect(t, node)
			client.AwaitCounts("q", 2*half, 0)
			deliveries := client.Subscribe("q", 500)
			for n := range 2 * half {
				d := harness.Receive(t, deliveries)
				if string(d.Body) != fmt.Sprint(n%half) {
					t.Fatalf("message %d is %q", n, d.Body)
				}
				check(t, d.Ack(false))
			}
		})
	}
}

func TestDelayedMessagesOutlastARecovery(t *testing.T) {
	t.Parallel()
	start := time.Now()
	_, node := startRecovered(t, func(node *harness.Broker) {
		client := connect(t, node)
		declareDelayed(t, client)
		client.Send("later", "", delayedBy(8*time.Second, 0))
	})
	client := connect(t, node)
	client.Send("later", "", delayedBy(8*time.Second, 1))
	wantDue(t, client.Subscribe("due", 0), 0, 2, start.Add(8*time.Second))
}
