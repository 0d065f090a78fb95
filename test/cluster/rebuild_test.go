package cluster_test

import (
	"os"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const stored, storedSize = 500, 1024

// wantReplica checks that node's own replica holds the messages from..to, by
// making it the only one of three that can be elected.
func wantReplica(t *testing.T, c *harness.Cluster, node *harness.Broker, queue string, from, to uint64) {
	t.Helper()
	others, client := c.Others(node), connect(t, node)
	others[0].Kill()
	sendNumbered(client, queue, to, to+1, storedSize)
	others[1].Kill()
	others[0].Start()
	wantNumbered(t, client, queue, from, to+1)
}

func startFilled(t *testing.T) (*harness.Cluster, *harness.Client) {
	t.Helper()
	c := harness.StartCluster(t, 3)
	client := connect(t, c.Nodes[0])
	quorumQueue(t, client, "orders")
	sendNumbered(client, "orders", 0, stored, storedSize)
	return c, client
}

func TestWipedNodeIsRebuilt(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t)
	wiped := c.Nodes[0]
	wiped.Kill()
	wiped.Wipe()
	afterRegrouping(t, c, wiped.Start, "orders", "definitions")
	wantReplica(t, c, wiped, "orders", 0, stored)
}

func TestNodeThatWasLongAwayCatchesUp(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	away := c.Nodes[2]
	away.Kill()
	_, err := client.QueuePurge("orders", false)
	check(t, err)
	// This is more than a leader keeps of its log, so only a snapshot helps.
	const missed, size = 80, 256 << 10
	sendNumbered(client, "orders", stored, stored+missed, size)
	quorumQueue(t, client, "newer")
	away.Start()
	if !connect(t, away).HasQueue("newer") {
		t.Fatal("the node lacks a queue that was declared while it was away")
	}
	wantReplica(t, c, away, "orders", stored, stored+missed)
}

func TestNodeThatRanAloneFoundsTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3)
	// The last by name, which would not be the founder if it had no queues.
	first := c.Nodes[2]
	member := first.Flags
	first.Flags = nil
	first.Start()
	client := connect(t, first)
	client.DurableQueue("classic")
	quorumQueue(t, client, "orders")
	sendNumbered(client, "classic", 0, stored, storedSize)
	sendNumbered(client, "orders", 0, stored, storedSize)
	first.Stop()

	first.Flags = member
	afterRegrouping(t, c, c.Start, "orders", "definitions")
	wantNumbered(t, connect(t, c.Nodes[0]), "classic", 0, stored)
	wantReplica(t, c, c.Nodes[1], "orders", 0, stored)
}

func TestNodeThatLostItsLogIsRebuilt(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t)
	node := c.Nodes[1]
	node.Kill()
	check(t, os.RemoveAll(datadir.Dir(node.DataDir).Messages()))
	afterRegrouping(t, c, node.Start, "orders", "definitions")
	wantReplica(t, c, node, "orders", 0, stored)
}

func TestBitThatFlipsWhileANodeIsDownLosesNothing(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t)
	damaged := c.Nodes[0]
	damaged.Kill()
	damaged.FlipBit(harness.Body(stored/2, storedSize))
	// Whether the start sees the damage depends on where the last checkpoint was.
	damaged.Start()
	wantNumbered(t, connect(t, damaged), "orders", 0, stored)
}

func TestNodeThatRejoinsKeepsAQueueThatOnlyItHas(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	_, err := client.QueueDeclare("single", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	check(t, err)
	sendNumbered(client, "single", 0, stored, storedSize)
	node := c.Nodes[0]
	// The kill comes before a checkpoint has this queue's last members.
	quorumQueue(t, client, "shrunk")
	sendNumbered(client, "shrunk", 0, stored, storedSize)
	admin := operate(t, node)
	admin.ctl(0, "delete_member shrunk n3")
	admin.ctl(0, "delete_member shrunk n2")
	node.Kill()
	l, err := ledger.Open(datadir.Dir(node.DataDir).Messages(), ledger.Options{})
	check(t, err)
	l.Replica(l.Queue(0, true)).SetDamaged(true) // the log of the definitions
	check(t, l.Close())
	afterRegrouping(t, c, node.Start, "orders", "definitions")
	sendNumbered(connect(t, c.Nodes[1]), "single", stored, stored+1, storedSize)
	node.Kill()
	node.Start()
	wantNumbered(t, connect(t, node), "single", 0, stored+1)
	wantNumbered(t, connect(t, node), "shrunk", 0, stored)
}
