package cluster_test

import (
	"net/http"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestOneSurvivorRecoversTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	client, admin := connect(t, n3), operate(t, n3)
	quorumQueue(t, client, "kept")
	sendNumbered(client, "kept", 0, 50, 16)
	client.DurableQueue("here")
	sendNumbered(client, "here", 0, 5, 16)
	elsewhere := connect(t, n1)
	sizedQueue(t, elsewhere, "gone", 1)
	elsewhere.DurableQueue("there")
	admin.Put(harness.Object{"password": "p", "tags": "monitoring"}, "users", "watcher")
	operateAs(t, n3, "watcher", "p").gets(http.StatusUnauthorized, http.MethodPost, "cluster", "recover")
	admin.ctl(70, "recover_cluster --confirm", "a majority of the cluster is up")

	n1.Kill()
	n2.Kill()
	admin.sees("false, false, true", "running", "nodes")
	report := []string{
		"goes on with n3.", "Node n1 is dropped", "Node n2 is dropped", "The definitions are those of n3", "Classic queue 'there'",
		quorumLine("kept", "goes on from its replica on n3, which has about 50"), quorumLine("gone", "has no surviving replica"),
	}
	admin.ctl(0, "recover_cluster", append(report, "Nothing was changed")...)
	admin.sees("n1, n2, n3", "name", "nodes")
	admin.ctl(0, "recover_cluster --confirm", append(report, "The cluster is recovered")...)
	admin.ctl(70, "recover_cluster --confirm", "nothing to recover")
	admin.sees("n3", "name", "nodes")
	admin.sees("gone, here, kept", "name", "queues")
	client = connect(t, n3)
	quorumQueue(t, client, "new")
	sendNumbered(client, "kept", 50, 60, 16)
	sendNumbered(client, "gone", 0, 10, 16)

	// The old majority starts together. Then one has no survivor to ask, and one joins afresh.
	n1.Launch()
	n2.Launch()
	wantDismissed(t, n1)
	wantDismissed(t, n2)
	n3.Kill()
	n1.Launch()
	wantDismissed(t, n1)
	n3.Start()
	n2.Wipe()
	n2.Flags = c.Flags(n2, n3)
	n2.Start()
	admin = operate(t, n3)
	admin.awaitVoters("kept", 2)
	admin.ctl(0, "delete_member kept n3")
	client = connect(t, n2)
	wantNumbered(t, client.Sibling(), "kept", 0, 60)
	wantNumbered(t, client.Sibling(), "gone", 0, 10)
	wantNumbered(t, client.Sibling(), "here", 0, 5)
}
