//go:build soak

package cluster_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// declareTransient declares one queue of each kind that ends with its node, and returns their names.
func declareTransient(t *testing.T, c *harness.Client) []string {
	t.Helper()
	_, err := c.QueueDeclare("exclusive", false, false, true, false, nil)
	check(t, err)
	_, err = c.QueueDeclare("transient", false, false, false, false, nil)
	check(t, err)
	return []string{"exclusive", "transient"}
}

func TestSoakNodeThatLostItsTransientQueuesClosesItsClients(t *testing.T) {
	t.Parallel()
	c, _ := startOnNetwork(t, 3)
	absent := c.Nodes[1]
	owner := connect(t, absent)
	closed := owner.Conn.NotifyClose(make(chan *amqp.Error, 1))
	queues := declareTransient(t, owner)
	absent.Pause()
	operate(t, c.Nodes[0]).sees("", "name", "queues")
	waiting := offerNumbered(owner, queues[0], 100)
	absent.Resume()

	if confirmed := waiting.confirmed(harness.Patience); len(confirmed) > 0 {
		t.Errorf("%d messages to a deleted queue were confirmed", len(confirmed))
	}
	if reason := harness.Receive(t, closed); reason.Code != amqp.ConnectionForced {
		t.Errorf("the connection ended with %v, want code 320", reason)
	}
	awaitLog(t, c.Nodes[0], "deleted the classic queues that went with a node")
	awaitLog(t, absent, "has deleted its exclusive and transient queues")
	declareTransient(t, connect(t, absent))
}

func TestSoakQueuesWhoseTimeCameWithoutAMajorityGoLater(t *testing.T) {
	t.Parallel()
	c, _ := startOnNetwork(t, 3)
	survivor := c.Nodes[0]
	var clients []*harness.Client
	for _, q := range []struct {
		name                  string
		exclusive, autoDelete bool
		arguments             amqp.Table
	}{
		{name: "exclusive", exclusive: true},
		{name: "auto-delete", autoDelete: true},
		{name: "expiring", arguments: amqp.Table{"x-expires": 3000}},
		{name: "expiring-quorum", arguments: amqp.Table{"x-expires": 3000, "x-queue-type": "quorum"}},
	} {
		client := connect(t, survivor)
		_, err := client.QueueDeclare(q.name, !q.exclusive, q.autoDelete, q.exclusive, false, q.arguments)
		check(t, err)
		client.Subscribe(q.name, 1)
		clients = append(clients, client)
	}
	for _, node := range c.Others(survivor) {
		node.Kill()
	}
	// Until the survivor gives up the lead, a deletion would wait in its log.
	time.Sleep(5 * time.Second)
	for _, client := range clients {
		_ = client.Conn.CloseDeadline(time.Now().Add(time.Second)) // the socket closes with or without an answer
	}
	time.Sleep(20 * time.Second)
	c.Start()

	operate(t, survivor).sees("", "name", "queues")
	declareTransient(t, connect(t, c.Nodes[1]))
}

// The majority of four needs the newcomer.
func TestSoakJoinBesideADeadNodeBlocksNoPublisher(t *testing.T) {
	c := harness.StartCluster(t, 3)
	client := connect(t, c.Nodes[0])
	c.Nodes[2].Kill()
	client.DurableQueue("q")
	blocked := client.Conn.NotifyBlocked(make(chan amqp.Blocking, 100))

	newcomer := c.Add(c.Nodes[0])
	newcomer.Launch()
	for end := time.Now().Add(6 * time.Second); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
		client.SendText("", "q", "meanwhile")
	}
	newcomer.Await()
	if len(blocked) > 0 {
		t.Fatalf("the publisher was blocked: %s", (<-blocked).Reason)
	}
}
