package cluster_test

import (
	"errors"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The messages would take the slow link minutes.
func TestDefinitionsOvertakeMessagesToASlowFollower(t *testing.T) {
	t.Parallel()
	const count, size = 128, 64 << 10
	c, n := startOnNetwork(t, 3)
	leader, slow := c.Nodes[0], c.Nodes[2]
	client, watcher := connect(t, leader), connect(t, slow)
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, 1, size)
	n.throttle(leader, slow, 64<<10)
	sendNumbered(client, "q", 1, count, size)

	check(t, client.ExchangeDeclare("late", "fanout", true, false, false, false, nil))
	harness.Eventually(t, func() error {
		if !watcher.HasExchange("late") {
			return errors.New("the slow follower has not heard of the exchange")
		}
		return nil
	})
	n.heal()
	wantReplica(t, c, slow, "q", 0, count)
}
