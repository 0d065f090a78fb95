package cluster_test

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The removed replica is gone at once, so the other cannot ask it what was committed.
func TestQueueShrunkToOneReplicaSurvivesACrash(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2)
	n1, n2 := c.Nodes[0], c.Nodes[1]
	client := connect(t, n1)
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, 10, 16)
	operate(t, n1).ctl(0, "delete_member q n2")
	awaitLog(t, n2, "dropping a replica")
	n1.Kill()
	n1.Start()
	wantNumbered(t, connect(t, n1), "q", 0, 10)
}
