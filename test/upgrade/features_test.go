//go:build upgrade

package upgrade_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// versionOf returns the version that a node's binary gives as its own.
func versionOf(t *testing.T, node *harness.Broker) string {
	t.Helper()
	if node.Binary == thisBuild {
		_, output := harness.Run(t, "version")
		return strings.Fields(output)[1]
	}
	output, err := exec.CommandContext(t.Context(), node.Binary, "version").Output()
	check(t, err)
	return strings.Fields(string(output))[1]
}

// section returns the lines under a heading of ctl's output, up to the next heading.
func section(output, heading string) []string {
	_, rest, _ := strings.Cut(output, heading+"\n\n")
	body, _, _ := strings.Cut(rest, "\n\n")
	return strings.Split(body, "\n")
}

// awaitStatus waits until every upgraded node shows the version of each node, and these among the features in force.
func awaitStatus(t *testing.T, c *harness.Cluster, features ...string) {
	t.Helper()
	var versions []string
	for _, node := range c.Nodes {
		versions = append(versions, node.Name+": SiltMQ "+versionOf(t, node))
	}
	for _, node := range c.Nodes {
		if node.Binary != thisBuild {
			continue
		}
		harness.Eventually(t, func() error {
			code, output := harness.Run(t, "ctl", "--url", node.HTTPURL, "cluster_status")
			shown, inForce := section(output, "Versions"), section(output, "Features in force")
			slices.Sort(shown)
			lacksFeature := slices.ContainsFunc(features, func(name string) bool { return !slices.Contains(inForce, name) })
			if code != 0 || !slices.Equal(shown, versions) || lacksFeature {
				return fmt.Errorf("want the versions %q and the features %q, and %s shows:\n%s", versions, features, node.Name, output)
			}
			return nil
		})
	}
}

func awaitFormat(t *testing.T, c *harness.Cluster, want string) {
	t.Helper()
	for _, node := range c.Nodes {
		harness.Eventually(t, func() error {
			text, err := os.ReadFile(filepath.Join(node.DataDir, "FORMAT"))
			check(t, err)
			if !strings.HasSuffix(string(text), " "+want+"\n") {
				return fmt.Errorf("the FORMAT of %s reads %q, want format %s", node.Name, text, want)
			}
			return nil
		})
	}
}

// wantMixed wants a cluster that still has a node of the release to use nothing new.
func wantMixed(t *testing.T, c *harness.Cluster) {
	t.Helper()
	awaitStatus(t, c, "(none)")
	wantUndoRefused(t, c)
	awaitFormat(t, c, "1")
}

// wantUndoRefused wants no node, old or new, to delete or purge a queue for one who asks to keep it.
func wantUndoRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	client := harness.Connect(t, c.Nodes[2].URL)
	client.DurableQueue("kept")
	client.SendText("", "kept", "message")
	for _, node := range c.Nodes {
		code, output := harness.Run(t, "ctl", "--url", node.HTTPURL, "delete_queue", "kept", "--undoable")
		if code == 0 || !strings.Contains(output, "nothing was deleted") || !client.HasQueue("kept") {
			t.Fatalf("an undoable deletion through %s: exit code %d: %s", node.Name, code, output)
		}
		code, output = harness.Run(t, "ctl", "--url", node.HTTPURL, "purge_queue", "kept", "--undoable")
		if code == 0 || !strings.Contains(output, "nothing was purged") {
			t.Fatalf("an undoable purge through %s: exit code %d: %s", node.Name, code, output)
		}
	}
	client.AwaitCounts("kept", 1, 0)
	_, err := client.QueueDelete("kept", false, false, false)
	check(t, err)
	check(t, client.Close())
}

// awaitFeatures waits until a cluster that has been upgraded has left the release behind.
func awaitFeatures(t *testing.T, c *harness.Cluster) {
	t.Helper()
	awaitStatus(t, c, "leases", "ordered_proposals", "conditional_changes", "relays", "error_codes", "envelopes", "unlogged_queues", "bundles", "hidden_queues")
	awaitFormat(t, c, "2")
}

// wantReleaseRefused wants the release to get into an upgraded cluster neither
// as a new node nor on a member's data, and the attempts to do no harm.
func wantReleaseRefused(t *testing.T, c *harness.Cluster) {
	t.Helper()
	wantRefusal := func(node *harness.Broker, cause string) {
		t.Helper()
		node.Binary = releaseBinary(t)
		node.Launch()
		if output := node.AwaitRefusal(); !strings.Contains(output, cause) {
			t.Fatalf("the release ended without saying %q:\n%s", cause, output)
		}
		node.Binary = thisBuild
	}
	member := c.Nodes[2]
	member.Stop()
	wantRefusal(member, "has format 2, which is newer than this release reads")
	member.Start()

	newcomer := c.Add(c.Nodes[0])
	wantRefusal(newcomer, "node 'n4' runs release 0.1.0, which lacks what its cluster already uses")
	newcomer.Start()
	awaitFeatures(t, c)
}
