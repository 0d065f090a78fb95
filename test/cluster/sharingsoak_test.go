//go:build soak

package cluster_test

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// wantFanoutServed makes node the only one that can be elected, and consumes every queue there.
func wantFanoutServed(t *testing.T, c *harness.Cluster, node *harness.Broker, count uint64) {
	t.Helper()
	others := c.Others(node)
	client := connect(t, node)
	others[0].Kill()
	client.Send("amq.fanout", "", harness.Persistent(harness.Body(count, fanoutSize)))
	others[1].Kill()
	others[0].Start()
	for i := range fanoutQueues {
		wantNumbered(t, client, fanoutQueue(i), 0, count+1)
	}
}

func TestSoakNodeThatMissedAFanoutStoresItOnce(t *testing.T) {
	t.Parallel()
	const count = 4500 // more than leaders keep of their logs, so only snapshots help
	c := startFanout(t)
	away := c.Nodes[2]
	away.Stop()
	fanOut(t, c.Nodes[0], count)
	away.Start()
	awaitOneCopy(t, away.DataDir, count)
	wantFanoutServed(t, c, away, count)
}
