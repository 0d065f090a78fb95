package cluster_test

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// fingerprint returns the checksum and the time of last change of each of the nodes' files.
func fingerprint(nodes []*harness.Broker) map[string]string {
	files := map[string]string{}
	for _, node := range nodes {
		// A file that goes meanwhile is left out, and so counts as a change.
		_ = filepath.WalkDir(node.DataDir, func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Stat(path); err == nil {
				files[path] = info.ModTime().String()
			}
			if filepath.Base(path) == "definitions.db" {
				data, _ := os.ReadFile(path)
				files[path] += fmt.Sprint(" ", crc32.ChecksumIEEE(data))
			}
			return nil
		})
	}
	return files
}

// awaitNoWrites requires that work, repeated for longer than a checkpoint takes to come,
// soon runs with no write. The first rounds meet what start-up has left to be written.
func awaitNoWrites(t *testing.T, nodes []*harness.Broker, work func()) {
	t.Helper()
	harness.Eventually(t, func() error {
		before := fingerprint(nodes)
		for start := time.Now(); time.Since(start) < 1500*time.Millisecond; time.Sleep(5 * time.Millisecond) {
			work()
		}
		after := fingerprint(nodes)
		maps.DeleteFunc(after, func(path, state string) bool { return before[path] == state })
		if len(after) > 0 {
			return fmt.Errorf("these were written: %v", after)
		}
		return nil
	})
}

// boundQueue declares a queue that is not durable, and binds it to amq.direct by its name.
func boundQueue(t *testing.T, c *harness.Client, name string, exclusive bool) string {
	t.Helper()
	q, err := c.QueueDeclare(name, false, !exclusive, exclusive, false, nil)
	check(t, err)
	check(t, c.QueueBind(q.Name, q.Name, "amq.direct", false, nil))
	return q.Name
}

func deleteQueue(t *testing.T, c *harness.Client, name string) {
	t.Helper()
	_, err := c.QueueDelete(name, false, false, false)
	check(t, err)
}

// unloggedQueue returns an exclusive, bound queue that its declaration did not store.
func unloggedQueue(t *testing.T, node *harness.Broker, c *harness.Client) (name string) {
	t.Helper()
	stored := func() string {
		return fingerprint([]*harness.Broker{node})[filepath.Join(node.DataDir, "definitions.db")]
	}
	harness.Eventually(t, func() error {
		before := stored()
		name = boundQueue(t, c, "", true)
		if before == "" || stored() != before {
			deleteQueue(t, c, name)
			return fmt.Errorf("%s was stored", name)
		}
		return nil
	})
	return name
}

func awaitGone(t *testing.T, c *harness.Client, queue string) {
	t.Helper()
	harness.Eventually(t, func() error {
		// A mandatory message comes back only if no queue has the name.
		probe := c.Sibling()
		defer probe.Close()
		returns := probe.NotifyReturn(make(chan amqp.Return, 1))
		confirm, err := probe.PublishWithDeferredConfirm("", queue, true, false, amqp.Publishing{})
		if err != nil || !confirm.Wait() || len(returns) == 0 {
			return fmt.Errorf("%s is still there", queue)
		}
		return nil
	})
}

func TestTransientQueuesCostNoWrite(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) []*harness.Broker{
		"alone":   func(t *testing.T) []*harness.Broker { return []*harness.Broker{harness.Start(t)} },
		"cluster": func(t *testing.T) []*harness.Broker { return harness.StartCluster(t, 3).Nodes },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := start(t)
			first, last := connect(t, nodes[0]), connect(t, nodes[len(nodes)-1])
			awaitNoWrites(t, nodes, func() {
				for _, c := range []*harness.Client{first, last} {
					deleteQueue(t, c, boundQueue(t, c, "", true))
					deleteQueue(t, c, boundQueue(t, c, "named", true))
					boundQueue(t, c, "shared", false)
					check(t, c.QueueUnbind("shared", "shared", "amq.direct", nil))
					deleteQueue(t, c, "shared")
				}
			})
		})
	}
}

func TestUnloggedQueuesBehaveAsOthersOnEveryNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	owner, other := connect(t, c.Nodes[0]), connect(t, c.Nodes[1])

	t.Run("an answered binding routes at once", func(t *testing.T) {
		unloggedQueue(t, c.Nodes[0], owner)
		for range 50 {
			q := boundQueue(t, owner, "", true)
			other.SendText("amq.direct", q, "hello")
			owner.WantDrained(q, "hello")
			deleteQueue(t, owner, q)
			other.SendText("amq.direct", q, "unroutable, and so confirmed")
		}
	})
	t.Run("a binding keeps its exchange in use, and goes with it", func(t *testing.T) {
		check(t, other.ExchangeDeclare("x", "fanout", true, false, false, false, nil))
		q := unloggedQueue(t, c.Nodes[0], owner)
		check(t, owner.QueueBind(q, "", "x", false, nil))
		if err := other.Sibling().ExchangeDelete("x", true, false); harness.Code(err) != amqp.PreconditionFailed {
			t.Fatalf("deleting a bound exchange as unused gave %v", err)
		}
		check(t, other.ExchangeDelete("x", false, false))
		check(t, other.ExchangeDeclare("x", "fanout", true, false, false, false, nil))
		other.SendText("x", "", "for nobody")
		owner.WantDrained(q)
	})
	t.Run("an auto-delete exchange goes with its last binding", func(t *testing.T) {
		check(t, other.ExchangeDeclare("passing", "fanout", false, true, false, false, nil))
		q := unloggedQueue(t, c.Nodes[0], owner)
		check(t, owner.QueueBind(q, "", "passing", false, nil))
		other.SendText("amq.direct", q, "by the earlier binding")
		owner.WantDrained(q, "by the earlier binding")
		deleteQueue(t, owner, q)
		if other.HasExchange("passing") {
			t.Fatal("the exchange outlived its binding")
		}
	})
	t.Run("another node binds and deletes", func(t *testing.T) {
		unloggedQueue(t, c.Nodes[0], owner)
		boundQueue(t, owner, "shared", false)
		owner.SendText("", "shared", "before")
		check(t, other.QueueBind("shared", "", "amq.fanout", false, nil))
		other.SendText("amq.fanout", "", "after")
		owner.WantDrained("shared", "before", "after")
		deleteQueue(t, other, "shared")
		if owner.HasQueue("shared") {
			t.Fatal("the queue is still on its own node")
		}
	})
	t.Run("a binding and a deletion of its exchange as unused never both succeed", func(t *testing.T) {
		for round := range 2 {
			x, q := fmt.Sprint("contested", round), unloggedQueue(t, c.Nodes[0], owner)
			check(t, other.ExchangeDeclare(x, "fanout", true, false, false, false, nil))
			binder, deleter := owner.Sibling(), other.Sibling()
			deleted := make(chan error, 1)
			go func() { deleted <- deleter.ExchangeDelete(x, true, false) }()
			time.Sleep(time.Duration(round) * 300 * time.Microsecond) // so that the deletion is on its way through the log
			bindErr := binder.QueueBind(q, "", x, false, nil)
			if deleteErr := <-deleted; (bindErr == nil) == (deleteErr == nil) {
				t.Fatalf("the binding gave %v, and the deletion %v", bindErr, deleteErr)
			}
		}
	})
	t.Run("one declaration wins a name", func(t *testing.T) {
		var clients []*harness.Client
		for _, node := range c.Nodes {
			clients = append(clients, connect(t, node))
			unloggedQueue(t, node, clients[len(clients)-1])
		}
		for round := range 30 {
			var winners atomic.Int32
			var racing sync.WaitGroup
			for i, client := range clients {
				ch, durable := client.Sibling(), i == round%4
				racing.Go(func() {
					_, err := ch.QueueDeclare(fmt.Sprint("race", round), durable, false, !durable, false, nil)
					if err == nil {
						winners.Add(1)
					} else if harness.Code(err) != amqp.ResourceLocked {
						t.Error(err)
					}
				})
			}
			racing.Wait()
			if winners.Load() != 1 {
				t.Fatalf("%d declarations won round %d", winners.Load(), round)
			}
		}
	})
}

func TestUnloggedQueueOutlastsOtherNodes(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, bystander := c.Nodes[0], c.Nodes[2]
	owner := connect(t, home)
	earlier := unloggedQueue(t, home, owner)

	bystander.Kill()
	meanwhile := boundQueue(t, owner, "", true)
	connect(t, c.Nodes[1]).SendText("amq.direct", meanwhile, "with a member down")
	owner.WantDrained(meanwhile, "with a member down")

	bystander.Start()
	publisher := connect(t, bystander)
	for _, q := range []string{earlier, meanwhile} {
		publisher.SendText("amq.direct", q, "after a restart")
		owner.WantDrained(q, "after a restart")
	}
	unloggedQueue(t, home, owner)
}

// The owner cannot say what the restarted node lacks, so that node must wait rather than drop a message.
func TestRestartedNodeWaitsForUnloggedQueues(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, bystander := c.Nodes[0], c.Nodes[2]
	owner := connect(t, home)
	closed := owner.Conn.NotifyClose(make(chan *amqp.Error, 1))
	q := unloggedQueue(t, home, owner)

	home.Pause()
	bystander.Kill()
	bystander.Start()
	// This is confirmed only once the cluster has given up the paused node and its queue.
	connect(t, bystander).SendText("amq.direct", q, "unroutable")
	home.Resume()
	if err := harness.Receive(t, closed); err == nil || err.Code != amqp.ConnectionForced {
		t.Fatalf("the owner's connection ended with %v", err)
	}
}

func TestUnloggedQueuesEndWithTheirNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, other := c.Nodes[0], connect(t, c.Nodes[1])

	q := unloggedQueue(t, home, connect(t, home))
	home.Kill()
	home.Start()
	awaitGone(t, other, q)

	owner := connect(t, home)
	unloggedQueue(t, home, owner)
	boundQueue(t, owner, "named", true)
	home.Kill()
	awaitGone(t, other, "named")
	boundQueue(t, other, "named", true)
}

func TestAbsentNodeKeepsItsClientsIfItLostNoQueue(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home := c.Nodes[0]
	client := connect(t, home)
	client.DurableQueue("kept")
	deleteQueue(t, client, unloggedQueue(t, home, client))

	// A node that starts has the paused node's block dropped.
	home.Pause()
	c.Nodes[2].Kill()
	c.Nodes[2].Start()
	connect(t, c.Nodes[2]).SendText("amq.direct", "nowhere", "unroutable")
	home.Resume()

	unloggedQueue(t, home, connect(t, home)) // it is back in service
	client.SendText("", "kept", "on the same connection")
	client.WantDrained("kept", "on the same connection")
}

// Without its owner there is no majority, so nobody has gone on without the queue.
func TestUnloggedQueueOutlastsAnOutageOfTheMajority(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2)
	home, other := c.Nodes[0], c.Nodes[1]
	owner := connect(t, home)
	q := unloggedQueue(t, home, owner)

	home.Pause()
	other.Kill()
	other.Start()
	awaitLog(t, other, "it holds publishes")
	home.Resume()

	connect(t, other).SendText("amq.direct", q, "after the outage")
	owner.WantDrained(q, "after the outage")
}

// Clients declare their queues and exchanges again just when a node has died.
func TestDeclarationThatDiedWithItsNodeHoldsUpNoOtherName(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, slow := c.Nodes[0], c.Nodes[2]
	owner, other := connect(t, home), connect(t, c.Nodes[1])
	other.DurableQueue("lasting")
	check(t, other.ExchangeDeclare("x", "fanout", true, false, false, false, nil))
	q := unloggedQueue(t, home, owner)

	slow.Pause()
	_, err := owner.QueueDeclare("unfinished", false, false, true, true, nil)
	check(t, err)
	time.Sleep(300 * time.Millisecond) // so that the name is claimed, and the paused node's answer awaited
	home.Kill()
	slow.Resume()

	other.DurableQueue("lasting")
	check(t, other.ExchangeDeclare("x", "fanout", true, false, false, false, nil))
	if _, err := other.QueueDeclarePassive(q, false, false, true, false, nil); harness.Code(err) != amqp.ResourceLocked {
		t.Fatalf("the declarations waited until the dead node's queues were deleted: %v", err)
	}
}
