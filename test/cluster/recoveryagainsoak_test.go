//go:build soak

package cluster_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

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
