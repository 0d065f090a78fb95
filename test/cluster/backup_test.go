package cluster_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestAMembersBackupStartsAloneAndCannotRejoin(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3)
	member, other := cluster.Nodes[1], cluster.Nodes[2]
	here, there := harness.Connect(t, member.URL), harness.Connect(t, other.URL)
	declare := func(c *harness.Client, name string, arguments amqp.Table) {
		_, err := c.QueueDeclare(name, true, false, false, false, arguments)
		harness.Check(t, err)
		c.SendText("", name, "a", "b")
		harness.Check(t, c.Take(name).Ack(false))
		c.SendText("", name, "c")
	}
	declare(here, "own", nil)
	declare(there, "foreign", nil)
	declare(here, "led", amqp.Table{"x-queue-type": "quorum"})
	declare(there, "followed", amqp.Table{"x-queue-type": "quorum"})
	declare(there, "elsewhere", amqp.Table{"x-queue-type": "quorum", "x-quorum-initial-group-size": 1})
	_, err := here.QueueDeclare("exclusive", true, false, true, false, nil)
	harness.Check(t, err)

	dir := t.TempDir()
	// A follower may be a moment behind.
	harness.Eventually(t, func() error {
		operate(t, member).ctl(0, "backup "+dir, "cluster member")
		_, output := harness.Run(t, "inspect", "dump", dir, "--queue", "followed", "--json")
		if strings.Count(output, "\n") != 2 || !strings.Contains(output, `"c"`) {
			return fmt.Errorf("the replica holds %s", output)
		}
		return nil
	})
	if code, output := harness.Run(t, "inspect", "verify", dir); code != 0 {
		t.Fatal(output)
	}
	member.Stop()
	member.Wipe()
	harness.Check(t, os.CopyFS(member.DataDir, os.DirFS(dir)))
	wantRefusal := func(cause string) {
		t.Helper()
		if member.Launch(); !strings.Contains(member.AwaitRefusal(), cause) {
			t.Fatalf("the node does not say %q:\n%s", cause, member.Log())
		}
	}
	wantRefusal("must not rejoin")

	flags := member.Flags
	member.Flags = nil
	member.Start()
	want := map[string][]string{"own": {"b", "c"}, "led": {"b", "c"}, "followed": {"b", "c"}, "foreign": nil, "elsewhere": nil}
	c := harness.Connect(t, member.URL)
	for name := range want {
		c.SendText("", name, "new")
	}
	member.Stop()
	member.Flags = flags
	wantRefusal("queues of its own")

	// It founds a new cluster, with all that it had.
	successor := harness.NewCluster(t, 3)
	harness.Check(t, os.CopyFS(successor.Node(member.Name).DataDir, os.DirFS(member.DataDir)))
	successor.Start()
	c = harness.Connect(t, successor.Nodes[0].URL)
	for name, bodies := range want {
		c.AwaitCounts(name, len(bodies)+1, 0)
		got := strings.Fields(strings.ReplaceAll(strings.Join(c.Drain(name), " "), "*", ""))
		if !slices.Equal(got, append(bodies, "new")) {
			t.Errorf("%s holds %v, want %v and new", name, got, bodies)
		}
	}
	if c.HasQueue("exclusive") {
		t.Error("an exclusive queue outlived its connection")
	}
}

func TestBackupDuringAResizeStillHoldsMovedKeysBack(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2)
	member := c.Nodes[0]
	s := createSharded(t, member, 2)
	client := connect(t, member)
	sendEach(client, s.name, "-old")
	s.resize(1)
	sendEach(client, s.name, "-new")
	backup := t.TempDir()
	operate(t, member).ctl(0, "backup "+backup) // with two replicas, each has all that is confirmed

	s.node = harness.New(t)
	harness.Check(t, os.CopyFS(s.node.DataDir, os.DirFS(backup)))
	s.node.Start()
	client = connect(t, s.node)
	old, movers := receiveUntilEnd(t, client, "orders.1")
	kept, stayers := receiveUntilEnd(t, client, "orders.0")
	if len(movers) == 0 || len(stayers) != 2*(60-len(movers)) {
		t.Fatalf("while %v were unsettled, the other shard gave %v", movers, stayers)
	}
	ackAll(t, kept)
	ackAll(t, old)
	s.awaitSteady()
	if _, released := receiveUntilEnd(t, client, "orders.0"); fmt.Sprint(released) != strings.ReplaceAll(fmt.Sprint(movers), "old", "new") {
		t.Errorf("after %v the shard released %v", movers, released)
	}
}
