//go:build upgrade

package upgrade_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The release forgets that a queue is about to be deleted when it restarts or takes the lead.
func TestDeletionIfEmptyIsRefusedUntilAllAreUpgraded(t *testing.T) {
	c := startRelease(t)
	upgrade := func(node *harness.Broker) {
		node.Stop()
		node.Binary = ""
		node.Start()
	}
	upgrade(c.Nodes[0])
	client := harness.Connect(t, c.Nodes[0].URL)
	client.DurableQueue("q")
	remove := func() error {
		_, err := client.Sibling().QueueDelete("q", false, true, false)
		return err
	}
	if err := remove(); harness.Code(err) != amqp.PreconditionFailed || !strings.Contains(err.Error(), "upgraded") {
		t.Fatalf("beside the release: got %v", err)
	}
	client.SendText("", "q", "still open")
	client.WantDrained("q", "still open")

	upgrade(c.Nodes[1])
	upgrade(c.Nodes[2])
	harness.Eventually(t, remove)
}
