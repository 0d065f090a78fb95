package cluster_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// wantBindingToRoute binds a queue through one node, and at once publishes to it through another.
func wantBindingToRoute(t *testing.T, binder, publisher *harness.Client, queue string) {
	t.Helper()
	const count = 100
	check(t, binder.QueueBind(queue, "", "amq.fanout", false, nil))
	publisher.SendText("amq.fanout", "", counting(0, count, 1)...)
	if held := len(binder.Drain(queue)); held != count {
		t.Fatalf("%d messages were confirmed after the binding was answered, and %d stored", count, held)
	}
}

func TestAnsweredBindingRoutesAcrossAPartialPartition(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	publisher, binder := connect(t, c.Nodes[1]), connect(t, c.Nodes[2])
	binder.DurableQueue("q")
	n.partialPartition()
	wantBindingToRoute(t, binder, publisher, "q")
}

func TestLeaderIsReachedAcrossAPartialPartition(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	quorumQueue(t, connect(t, c.Nodes[0]), "q")
	client := connect(t, c.Nodes[1])
	sendNumbered(client, "q", 0, 1, bodySize)
	n.partialPartition()
	sendNumbered(client, "q", 1, 100, bodySize)
	wantNumbered(t, client, "q", 0, 100)
}

func TestForgottenNodeConfirmsNothingAndFailsItsCheck(t *testing.T) {
	t.Parallel()
	c, n := startOnNetwork(t, 3)
	forgotten, admin := c.Nodes[2], operate(t, c.Nodes[0])
	client, other := connect(t, forgotten), connect(t, c.Nodes[0])
	client.DurableQueue("q")
	n.isolate(forgotten)
	admin.sees("true, true, false", "running", "nodes")
	admin.ctl(0, "forget_cluster_node "+forgotten.Name)
	admin.sees("", "name", "queues")
	if other.HasQueue("q") {
		t.Fatal("the queue outlives its node")
	}
	offered := offerNumbered(client, "q", 100)
	operate(t, forgotten).gets(http.StatusServiceUnavailable, http.MethodGet, "health", "checks", "local-alarms")
	operate(t, forgotten).gets(http.StatusServiceUnavailable, http.MethodGet, "health", "checks", "ready-to-serve-clients")

	n.heal()
	wantDismissed(t, forgotten)
	if confirmed := offered.confirmed(time.Second); len(confirmed) > 0 {
		t.Errorf("the forgotten node confirmed %d messages to a deleted queue", len(confirmed))
	}
}
