//go:build upgrade

package upgrade_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var check = harness.Check

// The kinds of queue. The first two are values of x-queue-type.
const (
	classic = "classic"
	quorum  = "quorum"
	sharded = "sharded"
)

const shards = 3

func TestUpgradeNodeByNode(t *testing.T) {
	t.Run("stopped", func(t *testing.T) { upgrade(t, (*harness.Broker).Stop) })
	// Here the new build recovers from the old one's log, with no final checkpoint.
	t.Run("killed", func(t *testing.T) { upgrade(t, (*harness.Broker).Kill) })
}

// upgrade follows the steps of docs/guide/runbook.md, and ends each old node with end.
func upgrade(t *testing.T, end func(*harness.Broker)) {
	c := startRelease(t)
	l := newLoad(t)
	// A queue lives on, or is first led by, the node that it is declared through.
	for _, node := range c.Nodes {
		for _, kind := range []string{classic, quorum, sharded} {
			l.add(declare(t, node, node, kind, "backlog-"+node.Name), backlog)
			l.add(declare(t, node, node, kind, "live-"+node.Name), live)
		}
	}
	for _, node := range c.Nodes {
		l.connect(node)
	}
	l.awaitProgress()

	replace := func(node *harness.Broker, binary, label string) {
		awaitCtl(t, node, "check_if_node_is_quorum_critical")
		l.expectOutage(node)
		end(node)
		l.awaitProgress()

		node.Binary = binary
		node.Start()
		awaitCtl(t, node, "await_startup")
		l.connect(node)
		l.awaitProgress()
		changeDefinitions(t, c, l, label+"-"+node.Name)
	}
	first, second, last := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	replace(first, thisBuild, "upgraded")
	wantMixed(t, c)
	replace(second, thisBuild, "upgraded")
	wantMixed(t, c)

	// Any node can go back for as long as another has not been upgraded.
	replace(first, releaseBinary(t), "rolled-back")
	wantMixed(t, c)
	replace(first, thisBuild, "upgraded-again")
	wantMixed(t, c)

	replace(last, thisBuild, "upgraded")
	awaitFeatures(t, c)
	changeDefinitions(t, c, l, "with-features")
	l.finish(first)
	wantReleaseRefused(t, c)
}

// thisBuild is the Broker.Binary that stands for the one built from this tree.
const thisBuild = ""

func releaseBinary(t *testing.T) string {
	t.Helper()
	release := os.Getenv("SILTMQ_TEST_RELEASE")
	if !filepath.IsAbs(release) {
		t.Fatal(`SILTMQ_TEST_RELEASE must be the absolute path of the last release's binary; run "make upgrade"`)
	}
	return release
}

func startRelease(t *testing.T) *harness.Cluster {
	c := harness.NewCluster(t, 3)
	for _, node := range c.Nodes {
		node.Binary = releaseBinary(t)
	}
	c.Start()
	return c
}

// awaitCtl repeats a command of the new ctl until it succeeds.
func awaitCtl(t *testing.T, node *harness.Broker, command string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if code, output := harness.Run(t, "ctl", "--url", node.HTTPURL, command); code != 0 {
			return fmt.Errorf("%s on %s: %s", command, node.Name, output)
		}
		return nil
	})
}

// target is an exchange that routes each message to one of its queues.
type target struct {
	kind, exchange string
	queues         []string
	// home is the node of a classic queue.
	home *harness.Broker
}

// declare makes a target through one node, and binds it through another.
func declare(t *testing.T, declarer, binder *harness.Broker, kind, label string) target {
	t.Helper()
	name := kind + "-" + label
	to := target{kind: kind, exchange: name + "-in"}
	first, second := harness.Connect(t, declarer.URL), harness.Connect(t, binder.URL)
	check(t, first.ExchangeDeclare(to.exchange, "fanout", true, false, false, false, nil))
	if kind == sharded {
		harness.NewAdmin(t, declarer.HTTPURL).Put(harness.Object{"shards": shards}, "sharded-queues", "/", name)
		check(t, second.ExchangeBind(name, "", to.exchange, false, nil))
		for shard := range shards {
			to.queues = append(to.queues, fmt.Sprint(name, ".", shard))
		}
	} else {
		// With one consumer at a time, as on a shard, the order of deliveries can be checked.
		_, err := first.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": kind, "x-single-active-consumer": true})
		check(t, err)
		check(t, second.QueueBind(name, "", to.exchange, false, nil))
		to.queues = []string{name}
	}
	if kind == classic {
		to.home = declarer
	}
	check(t, errors.Join(first.Conn.Close(), second.Conn.Close()))
	return to
}

// changeDefinitions declares, binds and deletes through each node, and wants
// every node to act on each change as soon as it is answered.
func changeDefinitions(t *testing.T, c *harness.Cluster, l *load, label string) {
	t.Helper()
	var clients []*harness.Client
	for _, node := range c.Nodes {
		clients = append(clients, harness.Connect(t, node.URL))
	}
	for i, declarer := range c.Nodes {
		next, last := (i+1)%len(c.Nodes), (i+2)%len(c.Nodes)
		for _, kind := range []string{classic, quorum, sharded} {
			to := declare(t, declarer, c.Nodes[next], kind, label+"-by-"+declarer.Name)
			l.sendOnce(to, clients)
		}

		brief := declare(t, declarer, c.Nodes[next], quorum, "brief-"+label+"-by-"+declarer.Name)
		queue := brief.queues[0]
		clients[last].SendText(brief.exchange, "", "bound")
		check(t, clients[last].QueueUnbind(queue, "", brief.exchange, nil))
		for _, client := range clients {
			client.SendText(brief.exchange, "", "unbound")
		}
		held, err := clients[next].QueueDelete(queue, false, false, false)
		check(t, err)
		if held != 1 {
			t.Fatalf("%s held %d messages, want only the one sent while it was bound", queue, held)
		}
		if slices.ContainsFunc(clients, func(client *harness.Client) bool { return client.HasQueue(queue) }) {
			t.Fatalf("a node still has the deleted queue %s", queue)
		}
	}
	for _, client := range clients {
		check(t, client.Conn.Close())
	}
}
