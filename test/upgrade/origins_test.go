//go:build upgrade

package upgrade_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// A node that ran alone has recorded origins, which the release cannot read.
func TestCatchingUpInAMixedClusterLeavesANodeFreeToGoBack(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3)
	founder, joiner := c.Nodes[0], c.Nodes[1]
	c.Nodes[2].Binary = releaseBinary(t)

	clusterFlags := founder.Flags
	founder.Flags = []string{"--node-name", founder.Name}
	founder.Start()
	client := harness.Connect(t, founder.URL)
	_, err := client.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(t, err)
	client.SendText("", "q", "a", "b")
	founder.Stop()

	founder.Flags = clusterFlags
	c.Start()
	for _, node := range c.Nodes[1:] {
		if code, output := harness.Run(t, "ctl", "--url", founder.HTTPURL, "grow", node.Name, "all"); code != 0 {
			t.Fatalf("grow ended with %d:\n%s", code, output)
		}
	}
	awaitCtl(t, founder, "check_if_node_is_quorum_critical")
	joiner.Stop()
	format, err := os.ReadFile(filepath.Join(joiner.DataDir, "FORMAT"))
	check(t, err)
	if !strings.HasSuffix(string(format), " 1\n") {
		t.Fatalf("the FORMAT of %s reads %q", joiner.Name, format)
	}

	joiner.Binary = releaseBinary(t)
	joiner.Start()
	founder.Stop()
	// A new leader may mark them as redelivered.
	got := harness.Connect(t, joiner.URL).Drain("q")
	if strings.ReplaceAll(strings.Join(got, " "), "*", "") != "a b" {
		t.Fatalf("the queue held %q", got)
	}
}
