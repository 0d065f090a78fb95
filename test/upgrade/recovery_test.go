//go:build upgrade

package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// awaitAnswer repeats a command until it ends with that code and prints that text.
func awaitAnswer(t *testing.T, node *harness.Broker, line string, wantCode int, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		code, output := harness.Run(t, append([]string{"ctl", "--url", node.HTTPURL}, strings.Fields(line)...)...)
		if code != wantCode || !strings.Contains(output, want) {
			return fmt.Errorf("%s: exit code %d, want %d and %q: %s", line, code, wantCode, want, output)
		}
		return nil
	})
}

func TestNothingIsForcedWhileASurvivorRunsTheRelease(t *testing.T) {
	c := startRelease(t)
	upgraded, old, lost := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	for _, node := range []*harness.Broker{upgraded, lost} {
		node.Stop()
		node.Binary = ""
		node.Start()
	}
	client := harness.Connect(t, lost.URL)
	for name, size := range map[string]int32{"one": 1, "three": 3} {
		_, err := client.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": quorum, "x-quorum-initial-group-size": size})
		check(t, err)
	}
	client.SendText("", "three", "kept")
	lost.Kill()

	const tooOld = "node 'n2' cannot be asked: its release is too old"
	awaitAnswer(t, upgraded, "forget_cluster_node n3 --force", 70, "'one' in vhost '/', and that cannot be forced: "+tooOld)
	awaitAnswer(t, upgraded, "recover_cluster --confirm", 70, tooOld)
	awaitAnswer(t, upgraded, "delete_queue one", 0, "")
	awaitAnswer(t, upgraded, "forget_cluster_node n3", 0, "")
	if got := harness.Connect(t, old.URL).Take("three"); string(got.Body) != "kept" {
		t.Errorf("got %q", got.Body)
	}

	// The forgotten node takes the old release's word, and remembers it.
	upgraded.Kill()
	lost.Launch()
	lost.AwaitRefusal()
	old.Kill()
	lost.Launch()
	if output := lost.AwaitRefusal(); !strings.Contains(output, "as it was told by 'n2'") {
		t.Errorf("the forgotten node said:\n%s", output)
	}
}
