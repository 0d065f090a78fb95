//go:build tools

package process_test

import (
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// Quorum queues do not share a body, so one message's copies are more than the disk holds.
const (
	overfullQueues = 80
	overfullSize   = 1 << 20
)

// overfullFanout binds quorum queues and one classic queue to the exchange "all".
func overfullFanout(t *testing.T) (b *harness.Broker, c *harness.Client, queues []string) {
	b, _ = onTmpfs(t, "64m", "--segment-size", "2MiB", "--disk-free-limit", "1MiB")
	b.Start()
	c = harness.Connect(t, b.URL)
	queues = []string{"classic"}
	fanout(t, c, "all", queues...)
	for i := range overfullQueues {
		name := fmt.Sprint("quorum-", i)
		queueWith(t, c, name, amqp.Table{"x-queue-type": "quorum"})
		check(t, c.QueueBind(name, "", "all", false, nil))
		queues = append(queues, name)
	}
	return b, c, queues
}

// takeOneFromEach makes room as it goes, in whatever order the queues get their copies.
func takeOneFromEach(t *testing.T, c *harness.Client, queues []string) {
	taken := map[string]bool{}
	harness.Eventually(t, func() error {
		for _, name := range queues {
			_, found, err := c.Get(name, true)
			check(t, err)
			if found && taken[name] {
				t.Fatalf("%s got a second copy", name)
			}
			if found {
				taken[name] = true
			}
		}
		if len(taken) < len(queues) {
			return fmt.Errorf("%d of %d queues have had their copy", len(taken), len(queues))
		}
		return nil
	})
}

func TestToolDeadLetterThatFitsOnlyInPartIsNotRepeated(t *testing.T) {
	b, c, queues := overfullFanout(t)
	queueWith(t, c, "source", amqp.Table{"x-dead-letter-exchange": "all", "x-message-ttl": 1})
	c.Send("", "source", harness.Persistent(harness.Body(1, overfullSize)))
	awaitLog(t, b, "could not dead-letter")
	takeOneFromEach(t, harness.Connect(t, b.URL), queues)
	for _, name := range queues {
		c.WantDrained(name)
	}
}

func TestToolCommitToQuorumQueuesWaitsForDiskSpace(t *testing.T) {
	b, c, queues := overfullFanout(t)
	tx, err := harness.Connect(t, b.URL).Conn.Channel()
	check(t, err)
	check(t, tx.Tx())
	check(t, tx.Publish("all", "", false, false, harness.Persistent(harness.Body(1, overfullSize))))
	committed := make(chan error, 1)
	go func() { committed <- tx.TxCommit() }()
	awaitLog(t, b, "too full for the messages of quorum queues")
	takeOneFromEach(t, c, queues)
	check(t, harness.Receive(t, committed))
}
