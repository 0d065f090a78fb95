//go:build tools

package cluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestToolEveryNodeHasTheHistoryOfTheWholeCluster(t *testing.T) {
	t.Parallel()
	const queue, sharded, published = "queues/%2F/q", "sharded-queues/%2F/s", "message_stats.publish"
	c := harness.StartCluster(t, 3)
	first, second, third := connect(t, c.Nodes[0]), connect(t, c.Nodes[1]), operate(t, c.Nodes[2])
	quorumQueue(t, first, "q")
	third.Put(harness.Object{"shards": 2}, "sharded-queues", "/", "s")
	awaitTwoSamples(third, queue) // the first counts of nodes that have just met are only a baseline
	sendNumbered(first, "q", 0, 30, 16)
	sendNumbered(second, "q", 30, 50, 16)
	for _, key := range []string{"a", "b", "c", "d", "e", "f", "g"} {
		first.SendText("s", key, "body")
	}
	third.AwaitSample(queue, "messages_ready", 50)
	third.AwaitSample(queue, published, 50)
	third.AwaitSample(sharded, "messages", 7)
	third.AwaitSample(sharded, published, 7)
	third.AwaitSample("exchanges/%2F/amq.default", "message_stats.publish_in", 50)
	third.AwaitSample("vhosts/%2F", published, 57)
	third.AwaitSample("overview", published, 57)
	third.AwaitSample("overview", "queue_totals.messages", 57)
	for path, field := range map[string]string{"nodes/n1": "mem_used", "connections": "recv_oct", "channels": published} {
		if samples := third.History(path, field).Samples; len(samples) < 2 || samples[0].Sample == 0 {
			t.Errorf("another node's %s has the samples %v", path, samples)
		}
	}

	// The node that comes back meets counters that are far from zero, and the leader's start again.
	c.Nodes[2].Kill()
	c.Nodes[2].Start()
	c.Nodes[0].Kill()
	third = operate(t, c.Nodes[2])
	awaitTwoSamples(third, queue)
	var counts []int64
	for _, s := range slices.Backward(third.History(queue, published).Samples) {
		counts = append(counts, s.Sample)
	}
	if !slices.IsSorted(counts) || counts[len(counts)-1] != 50 {
		t.Errorf("the count of 50 published went %v", counts)
	}
}

// awaitTwoSamples waits until a node has recorded two more of a queue that it sees being served.
func awaitTwoSamples(o operator, queue string) {
	o.t.Helper()
	since := time.Now().UnixMilli()
	harness.Eventually(o.t, func() error {
		// The first is the present.
		if samples := o.History(queue, "messages").Samples; len(samples) < 3 || samples[2].Timestamp < since {
			return fmt.Errorf("the samples since %d are %v", since, samples)
		}
		return nil
	})
}
