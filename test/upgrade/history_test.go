//go:build upgrade

package upgrade_test

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestHistoryIsServedBesideNodesOfTheRelease(t *testing.T) {
	c := startRelease(t)
	old, upgraded := c.Nodes[0], c.Nodes[1]
	upgraded.Stop()
	upgraded.Binary = thisBuild
	upgraded.Start()
	client := harness.Connect(t, old.URL)
	client.DurableQueue("q")
	client.SendText("", "q", "one", "two")
	harness.Connect(t, upgraded.URL).SendText("", "q", "three")

	admin := harness.NewAdmin(t, upgraded.HTTPURL)
	admin.AwaitSample("queues/%2F/q", "messages", 3)
	admin.AwaitSample("overview", "queue_totals.messages", 3)
	// The release keeps no history of what its own clients publish.
	admin.AwaitSample("overview", "message_stats.publish", 1)
	harness.NewAdmin(t, old.HTTPURL).AwaitSample("queues/%2F/q", "messages", 3)
}
