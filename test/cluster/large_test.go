//go:build tools

package cluster_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// Each node sends one message and one transaction, which together are more than
// one write to the log can take. They gather at the leader while its disk hangs
// on another queue's message. Of only two nodes, it is not given up meanwhile.
func TestToolLargeTransactionsThatArriveTogetherAreAllStored(t *testing.T) {
	const messages, mebibyte = 126, 1 << 20
	c := harness.StartCluster(t, 2)
	leader := c.Nodes[0]
	client := connect(t, leader)
	for _, queue := range []string{"q", "other"} {
		sizedQueue(t, client, queue, 1)
		client.SendText("", queue, "first")
	}
	var senders []*harness.Client
	var transactions []*amqp.Channel
	for _, node := range c.Nodes {
		sender := connect(t, node)
		ch, err := sender.Conn.Channel()
		check(t, err)
		check(t, ch.Tx())
		for range messages {
			check(t, ch.Publish("", "q", false, false, harness.Persistent(make([]byte, mebibyte))))
		}
		check(t, ch.Qos(0, 0, false)) // its answer says that the node has them all
		senders = append(senders, sender)
		transactions = append(transactions, ch)
	}
	t.Cleanup(func() { // first, since a connection whose commit still waits does not close
		for _, node := range c.Nodes {
			node.Kill()
		}
	})

	thaw := hangDisk(t, leader, writeCalls)
	offerNumbered(client, "other", 1)
	commits := make(chan error, len(transactions))
	for i, ch := range transactions {
		check(t, senders[i].Publish("", "q", false, false, harness.Persistent(make([]byte, 7*mebibyte))))
		go func() { commits <- ch.TxCommit() }()
	}
	time.Sleep(9 * time.Second) // strace slows their arrival
	thaw()
	for range transactions {
		check(t, harness.Receive(t, commits))
	}
	client.AwaitCounts("q", 1+(1+messages)*len(transactions), 0)
}
