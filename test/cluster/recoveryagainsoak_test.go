//go:build soak

package cluster_test

import (
	"errors"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// startRevived returns three nodes, of which the first has the only replica of
// a queue "q" that was started empty after the loss of a fourth.
func startRevived(t *testing.T) (seat, second, third *harness.Broker) {
	t.Helper()
	c := harness.StartCluster(t, 4)
	sizedQueue(t, connect(t, c.Nodes[3]), "q", 1)
	forgetByForce(t, c.Nodes[0], c.Nodes[3])
	nodes := c.Nodes[:3]
	connect(t, nodes[0]).AwaitCounts("q", 0, 0)
	var leader string
	harness.Eventually(t, func() error {
		leader = operate(t, nodes[0]).rows("leader", "queues")[0]
		for i, node := range nodes {
			if node.Name == leader {
				seat, second, third = node, nodes[(i+1)%3], nodes[(i+2)%3]
				return nil
			}
		}
		return fmt.Errorf("the leader is %q", leader)
	})
	return seat, second, third
}

func forgetByForce(t *testing.T, through, lost *harness.Broker) {
	t.Helper()
	lost.Kill()
	operate(t, through).ctl(0, "forget_cluster_node --force "+lost.Name, quorumLine("q", "has no surviving replica"))
}

// The nodes remember the term of the lost leader, which no surviving replica knows.
func TestAQueueThatIsRevivedTwiceIsServed(t *testing.T) {
	t.Parallel()
	seat, second, third := startRevived(t)
	seat.Stop()
	seat.Start()
	for _, node := range []*harness.Broker{second, third} {
		connect(t, node).SendText("", "q", "lost")
	}
	forgetByForce(t, second, seat)

	connect(t, second).SendText("", "q", "a")
	connect(t, third).SendText("", "q", "b")
	connect(t, second).WantDrained("q", "a", "b")
}

func TestAcknowledgingAMessageThatASecondRevivalLostRemovesNoNewOne(t *testing.T) {
	t.Parallel()
	seat, second, _ := startRevived(t)
	holder, other := connect(t, second), connect(t, second)
	holder.SendText("", "q", "lost")
	held := holder.Take("q")
	forgetByForce(t, second, seat)

	other.SendText("", "q", "new")
	fresh := other.Take("q")
	check(t, held.Ack(false))
	holder.Send("", "q", amqp.Publishing{Body: []byte("after the ack")})
	check(t, fresh.Nack(false, true))
	other.AwaitCounts("q", 2, 0)
	other.WantDrained("q", "new*", "after the ack")
}

// loseDefinitionsLog empties a stopped node's replica of group zero.
func loseDefinitionsLog(t *testing.T, node *harness.Broker) {
	t.Helper()
	l, err := ledger.Open(datadir.Dir(node.DataDir).Messages(), ledger.Options{})
	check(t, err)
	check(t, errors.Join(l.Reset(l.Queue(0, true), 0), l.Close()))
}

// A node that has lost its log joins under a new id, and keeps the queues whose only voter it was.
func TestOnlyAMemberMayJoinAnewAfterLosingItsLog(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1, n3 := c.Nodes[0], c.Nodes[2]
	client := connect(t, n3)
	sizedQueue(t, client, "q", 1)
	client.SendText("", "q", "kept")
	n3.Stop()
	loseDefinitionsLog(t, n3)
	n3.Start()
	awaitLog(t, n3, "joins its cluster anew")
	connect(t, n1).AwaitCounts("q", 1, 0)

	forgetByForce(t, n1, n3)
	loseDefinitionsLog(t, n3)
	for range 2 { // the second time, it has no id left
		n3.Launch()
		wantDismissed(t, n3)
	}
	operate(t, n1).sees("n1, n2", "name", "nodes")
}
