package cluster_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// secretFiles are one node's own.
type secretFiles struct{ proved, accepted string }

func (f secretFiles) write(t *testing.T, proved, accepted string) {
	t.Helper()
	check(t, os.WriteFile(f.proved, []byte(proved), 0o600))
	check(t, os.WriteFile(f.accepted, []byte(accepted), 0o600))
}

// hangUp sends SIGHUP, and waits until the node has logged one more such answer.
func hangUp(t *testing.T, node *harness.Broker, answer string) {
	t.Helper()
	before := strings.Count(node.Log(), answer)
	check(t, syscall.Kill(node.PID(), syscall.SIGHUP))
	harness.Eventually(t, func() error {
		if strings.Count(node.Log(), answer) == before {
			return fmt.Errorf("%s has not logged %q", node.Name, answer)
		}
		return nil
	})
}

// In a cluster of two, every confirm shows that the nodes accept each other.
func TestSecretChangesNodeByNode(t *testing.T) {
	t.Parallel()
	old, next := "two lines\n"+rand.Text()+"\n", rand.Text()
	c := harness.NewCluster(t, 2)
	files := map[*harness.Broker]secretFiles{}
	for _, node := range c.Nodes {
		dir := t.TempDir()
		f := secretFiles{filepath.Join(dir, "proved"), filepath.Join(dir, "accepted")}
		f.write(t, old, "")
		files[node] = f
		node.Flags = append(node.Flags, "--cluster-secret-file", f.proved, "--cluster-accepted-secret-file", f.accepted)
	}
	c.Start()
	n1, n2 := c.Nodes[0], c.Nodes[1]
	quorumQueue(t, connect(t, n1), "q")

	// n1 only ever reloads, and n2 restarts, which makes new connections both ways.
	var sent uint64
	reconnect := func() {
		t.Helper()
		n2.Kill()
		n2.Start()
		sendNumbered(connect(t, n2), "q", sent, sent+1, 16)
		sent++
	}
	for _, step := range [][2]string{{old, next}, {next, old}, {next, ""}} {
		files[n1].write(t, step[0], step[1])
		hangUp(t, n1, "reloaded the cluster secrets")
		reconnect()
		files[n2].write(t, step[0], step[1])
	}
	files[n1].write(t, old, "short")
	hangUp(t, n1, "keeping the old cluster secrets")
	reconnect()
	wantNumbered(t, connect(t, n2), "q", 0, sent)

	n2.Kill()
	for accepted, want := range map[string]string{next: "different cluster secret", "short": "also accepted has 5 bytes"} {
		files[n2].write(t, old, accepted)
		n2.Launch()
		if output := n2.AwaitRefusal(); !strings.Contains(output, want) {
			t.Errorf("no %q in:\n%s", want, output)
		}
	}
}
