//go:build upgrade

package upgrade_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestAClustersBackupNamesANodeOfTheReleaseAndRestoresWithoutIt(t *testing.T) {
	c := startRelease(t)
	old := c.Nodes[2]
	client := harness.Connect(t, old.URL)
	client.DurableQueue("classic")
	_, err := client.QueueDeclare("three", true, false, false, false, amqp.Table{"x-queue-type": quorum})
	check(t, err)
	for _, node := range c.Others(old) {
		node.Stop()
		node.Binary = ""
		node.Start()
	}
	harness.Connect(t, c.Nodes[0].URL).SendText("", "three", "kept")

	dir := t.TempDir()
	awaitAnswer(t, old, "backup_cluster "+dir, 69, "cannot back up or restore a whole cluster")
	awaitAnswer(t, c.Nodes[0], "backup_cluster "+dir, 69, "node n3 runs release 0.1")
	awaitAnswer(t, c.Nodes[0], "backup_cluster --accept-missing=n3 "+dir, 0, "queue 'classic'")

	site := harness.NewCluster(t, 3)
	node := site.Nodes[0] // its ports must outlast its restart
	node.Flags = append(node.Flags, "--amqp-listen", harness.FreeAddress(t), "--http-listen", harness.FreeAddress(t))
	site.Start()
	awaitAnswer(t, node, "restore_cluster "+dir, 0, "The cluster is restored")
	if got := harness.Receive(t, harness.Connect(t, node.URL).Subscribe("three", 1)); string(got.Body) != "kept" {
		t.Errorf("got %q", got.Body)
	}
}
