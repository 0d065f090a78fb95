package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// sizedQueue declares a quorum queue with so many replicas, led by c's node.
func sizedQueue(t *testing.T, c *harness.Client, name string, size int32) {
	t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": size})
	check(t, err)
}

// wantDismissed waits until a launched node has exited, saying that it is no member.
func wantDismissed(t *testing.T, node *harness.Broker) {
	t.Helper()
	if output := node.AwaitRefusal(); !strings.Contains(output, "empty its data directory") {
		t.Fatalf("%s did not say that it is out:\n%s", node.Name, output)
	}
}

// awaitVoters waits until a queue has so many replicas, which all vote.
func (o operator) awaitVoters(queue string, count int) {
	o.t.Helper()
	o.sees(strings.TrimSuffix(strings.Repeat("voter, ", count), ", "), "Membership", "queues", "quorum", "/", queue, "status")
}

func quorumLine(queue, rest string) string {
	return fmt.Sprintf("Quorum queue '%s' in vhost '/' %s", queue, rest)
}

func TestForgetCostsNoMajorityUnlessForced(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	client, admin := connect(t, n3), operate(t, n1)
	for name, size := range map[string]int32{"one": 1, "two": 2, "three": 3} {
		sizedQueue(t, client, name, size)
		sendNumbered(client, name, 0, 20, 16)
	}
	client.DurableQueue("plain")
	n3.Kill()
	admin.sees("true, true, false", "running", "nodes")

	admin.ctl(70, "forget_cluster_node n3", "--force",
		"majority again: 'one' in vhost '/' (no other replica), 'two' in vhost '/';", "their messages: 'plain' in vhost '/'.")
	admin.gets(http.StatusBadRequest, http.MethodDelete, "nodes", "n3")
	admin.sees("n1, n2, n3", "name", "nodes")

	admin.ctl(0, "forget_cluster_node n3 --force", quorumLine("one", "has no surviving replica"),
		quorumLine("two", "goes on from its replica"), "may lack confirmed messages", "Classic queue 'plain'")
	client = connect(t, n2)
	wantNumbered(t, client.Sibling(), "one", 0, 0)
	wantNumbered(t, client.Sibling(), "two", 0, 20)
	wantNumbered(t, client.Sibling(), "three", 0, 20)
	admin.awaitVoters("two", 2)

	// Once told, the node stays out with nobody there to tell it again.
	n3.Launch()
	wantDismissed(t, n3)
	n1.Kill()
	n2.Kill()
	n3.Launch()
	wantDismissed(t, n3)
}
