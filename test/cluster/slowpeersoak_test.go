//go:build soak

package cluster_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// declareMany declares the quorum queues q0, q1 and so on, on several connections at once.
func declareMany(t *testing.T, node *harness.Broker, count int) {
	const connections = 25
	outcomes := make(chan error, count)
	for first := range connections {
		client := connect(t, node)
		go func() {
			for i := first; i < count; i += connections {
				_, err := client.QueueDeclare(fmt.Sprint("q", i), true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
				outcomes <- err
			}
		}()
	}
	for range count {
		check(t, harness.Receive(t, outcomes))
	}
}

func TestSoakSlowFollowerCostsTheLeaderNoMemory(t *testing.T) {
	// The growth allows for the lane's budget, the tails of the logs, and garbage.
	const total, size, growth = 640 << 20, 32 << 10, 300 << 20
	for _, queues := range []int{50, 5000} {
		t.Run(fmt.Sprint(queues), func(t *testing.T) {
			c, n := startOnNetwork(t, 3)
			leader, slow := c.Nodes[0], c.Nodes[2]
			declareMany(t, leader, queues)
			each := uint64(total / size / queues)
			step := min(each, 8)
			before, most := leader.Memory("RssAnon"), int64(0)
			n.throttle(leader, slow, 1<<20)
			for from := uint64(0); from < each; from += step {
				var client *harness.Client
				for i := range queues {
					if i%500 == 0 { // the harness limits the life of a connection
						client = connect(t, leader)
					}
					sendNumbered(client, fmt.Sprint("q", i), from, min(from+step, each), size)
					most = max(most, leader.Memory("RssAnon"))
				}
			}
			t.Logf("the leader grew from %d to %d MiB", before>>20, most>>20)
			if most-before > growth {
				t.Errorf("it may grow by %d MiB", growth>>20)
			}

			// Without the other follower, a confirm shows that the slow one has caught up.
			n.heal()
			c.Nodes[1].Kill()
			client := connect(t, leader)
			for i := range queues {
				sendNumbered(client, fmt.Sprint("q", i), each, each+1, size)
			}
			wantNumbered(t, client, "q0", 0, each+1)
		})
	}
}
