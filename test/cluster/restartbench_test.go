//go:build soak

package cluster_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// BenchmarkRestartAll kills the three nodes of 1,000 quorum queues. It measures from
// their start until a message to all of the queues is confirmed.
func BenchmarkRestartAll(b *testing.B) {
	const queues = 1000
	c := harness.StartCluster(b, 3)
	clients := []*harness.Client{connect(b, c.Nodes[0]), connect(b, c.Nodes[1]), connect(b, c.Nodes[2])}
	for i := range queues {
		quorumQueue(b, clients[i%3], fmt.Sprint("q", i))
		check(b, clients[i%3].QueueBind(fmt.Sprint("q", i), "", "amq.fanout", false, nil))
	}
	clients[0].SendText("amq.fanout", "", "before")
	var longest time.Duration
	for b.Loop() {
		b.StopTimer()
		for _, node := range c.Nodes {
			node.Kill()
		}
		b.StartTimer()
		start := time.Now()
		for _, node := range c.Nodes {
			node.Launch()
		}
		for _, node := range c.Nodes {
			node.Await()
		}
		connect(b, c.Nodes[0]).SendText("amq.fanout", "", "after")
		longest = max(longest, time.Since(start))
	}
	b.ReportMetric(longest.Seconds(), "longest-s")
}
