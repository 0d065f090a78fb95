package cluster_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const fanoutQueues, fanoutSize = 10, 4 << 10

func fanoutQueue(i int) string { return fmt.Sprint("fan-", i) }

// startFanout binds quorum queues, with leaders on all nodes, to amq.fanout.
func startFanout(t *testing.T) *harness.Cluster {
	t.Helper()
	c := harness.StartCluster(t, 3)
	for i := range fanoutQueues {
		client := connect(t, c.Nodes[i%3])
		quorumQueue(t, client, fanoutQueue(i))
		check(t, client.QueueBind(fanoutQueue(i), "", "amq.fanout", false, nil))
	}
	return c
}

func fanOut(t *testing.T, node *harness.Broker, count uint64) {
	var messages []amqp.Publishing
	for n := range count {
		messages = append(messages, harness.Persistent(harness.Body(n, fanoutSize)))
	}
	// What is in flight when a segment ends may be stored in the next one too, so that is kept small.
	// The last goes by itself, so that all nodes know the rest to be committed.
	client := connect(t, node)
	for batch := range slices.Chunk(messages[:count-1], 200) {
		client.Send("amq.fanout", "", batch...)
	}
	client.Send("amq.fanout", "", messages[count-1])
}

// awaitOneCopy waits until a data directory has the whole fanout, and fails unless that is stored about once.
func awaitOneCopy(t *testing.T, dir string, count int64) {
	t.Helper()
	payload := count * fanoutSize
	var used int64
	harness.Eventually(t, func() error {
		var report struct {
			Segments []struct {
				Used       int64 `json:"used_bytes"`
				Referenced int64 `json:"referenced_bytes"`
			}
		}
		_, output := harness.Run(t, "inspect", "segments", dir, "--json")
		if err := json.NewDecoder(strings.NewReader(output[max(strings.Index(output, "{"), 0):])).Decode(&report); err != nil {
			return fmt.Errorf("%w in %s", err, output)
		}
		var referenced int64
		used = 0
		for _, file := range report.Segments {
			used += file.Used
			referenced += file.Referenced
		}
		if referenced < fanoutQueues*payload {
			return fmt.Errorf("the queues refer to only %d bytes", referenced)
		}
		return nil
	})
	t.Logf("the segments hold %.2f times the payload", float64(used)/float64(payload))
	if used > payload*3/2 {
		t.Errorf("a payload of %d bytes takes %d", payload, used)
	}
}

func TestNodeThatReturnsAmidElectionsStoresAFanoutOnce(t *testing.T) {
	t.Parallel()
	const count = 1000
	c := startFanout(t)
	away := c.Nodes[2]
	away.Stop()
	fanOut(t, c.Nodes[0], count)
	for _, node := range c.Others(away) {
		node.Stop()
	}
	c.Start()
	awaitOneCopy(t, away.DataDir, count)
}

func TestReplacementAndItsBackupStoreAFanoutOnce(t *testing.T) {
	t.Parallel()
	const count = 1000
	c := startFanout(t)
	fanOut(t, c.Nodes[1], count)
	wiped := c.Nodes[0]
	wiped.Kill()
	wiped.Wipe()
	wiped.Start()
	awaitOneCopy(t, wiped.DataDir, count)

	dir := t.TempDir()
	operate(t, wiped).ctl(0, "backup "+dir, "cluster member")
	awaitOneCopy(t, dir, count)
	// Starting alone rewrites the replicas as a repair does.
	alone := harness.New(t)
	check(t, os.CopyFS(alone.DataDir, os.DirFS(dir)))
	alone.Start()
	awaitOneCopy(t, alone.DataDir, count)
	wantNumbered(t, connect(t, alone), fanoutQueue(fanoutQueues-1), 0, count)
}

func TestGrowingOntoANodeStoresAFanoutOnce(t *testing.T) {
	t.Parallel()
	const count = 5000 // more than the 16 MiB that leaders keep in memory, and would send queue by queue
	c := startFanout(t)
	admin := operate(t, c.Nodes[0])
	admin.ctl(0, "shrink n3", "ok")
	fanOut(t, c.Nodes[0], count)
	admin.ctl(0, "grow n3 all", "ok")
	awaitOneCopy(t, c.Nodes[2].DataDir, count)
}
