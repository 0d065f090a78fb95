package cluster_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// Ten quorum queues with leaders on all nodes, and two classic queues on each node.
func TestAFanoutIsSentAndStoredOnceForEachNode(t *testing.T) {
	t.Parallel()
	const count, size, window = 4400, 4 << 10, 200 // more than a segment
	const payload = count * size
	c, network := startOnNetwork(t, 3)
	clients := []*harness.Client{connect(t, c.Nodes[0]), connect(t, c.Nodes[1]), connect(t, c.Nodes[2])}
	var queues []string
	for i := range 16 {
		name := fmt.Sprint("q", i)
		if i < 10 {
			quorumQueue(t, clients[i%3], name)
		} else {
			clients[i%3].DurableQueue(name)
		}
		check(t, clients[0].QueueBind(name, "", "amq.fanout", false, nil))
		queues = append(queues, name)
	}

	before := network.passed.Load()
	for from := uint64(0); from < count; from += window {
		messages := make([]amqp.Publishing, window)
		for i := range messages {
			messages[i] = harness.Persistent(harness.Body(from+uint64(i), size))
		}
		clients[0].Send("amq.fanout", "", messages...)
	}
	sent := float64(network.passed.Load()-before) / payload
	t.Logf("the nodes sent each other %.2f times the payload", sent)
	if sent < 2 || sent > 4 { // a node that is slow to get a bundle has its leaders send their own for a while
		t.Errorf("the nodes sent each other %.2f times the payload, want about 2", sent)
	}

	for _, node := range c.Nodes {
		node.Kill()
	}
	for _, node := range c.Nodes {
		node.Launch()
	}
	for _, node := range c.Nodes {
		node.Await()
	}
	for _, node := range c.Nodes {
		stored := float64(segmentBytes(t, node)) / payload
		t.Logf("%s stores %.2f times the payload", node.Name, stored)
		if stored < 1 || stored > 1.5 {
			t.Errorf("%s stores %.2f times the payload, want 1 to 1.5", node.Name, stored)
		}
	}
	// One queue of each type from each node, read through another.
	for i, name := range queues[7:13] {
		wantNumbered(t, connect(t, c.Nodes[i%3]), name, 0, count)
	}
}

// segmentBytes returns the size of a node's segments, without the zeros that they were allocated with.
func segmentBytes(t *testing.T, node *harness.Broker) (total int64) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(node.DataDir, "messages", "segments", "*.seg"))
	check(t, err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		check(t, err)
		total += int64(len(bytes.TrimRight(content, "\x00")))
	}
	return total
}
