package cluster_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

var undoneTypes = []string{"classic", "quorum"}

// fillBound declares a queue that is named after its type, binds it to amq.direct by that name, and sends it messages.
func fillBound(t *testing.T, c *harness.Client, kind string, count uint64) {
	t.Helper()
	_, err := c.QueueDeclare(kind, true, false, false, false, amqp.Table{"x-queue-type": kind})
	check(t, err)
	check(t, c.QueueBind(kind, kind, "amq.direct", false, nil))
	sendNumbered(c, kind, 0, count, 100)
}

func TestADeletionIsUndoneAfterAKill(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	o, c := operate(t, node), connect(t, node)
	c.DurableQueue("freed")
	o.ctl(0, "delete_queue freed --undoable")
	if format, err := os.ReadFile(filepath.Join(node.DataDir, "FORMAT")); !strings.HasSuffix(string(format), " 2\n") {
		t.Fatalf("release 0.1 would take the directory for its own: %q, %v", format, err)
	}
	for _, kind := range undoneTypes {
		fillBound(t, c, kind, 50)
		harness.Receive(t, c.Sibling().Subscribe(kind, 5))
		o.ctl(0, "delete_queue "+kind+" --undoable", "deleted with 50 messages; undo_delete brings it back until 20")
	}
	o.ctl(0, "free_deleted_queue freed")
	node.Kill()
	if code, output := harness.Run(t, "inspect", "queues", node.DataDir); code != 0 || !strings.Contains(output, "amq.deleted.2.classic") {
		t.Fatalf("the inspector does not name the deleted queue: exit code %d:\n%s", code, output)
	}
	node.Start()

	o, c = operate(t, node), connect(t, node)
	o.sees("quorum 50, classic 50", "name messages", "deleted-queues")
	o.ctl(0, "list_deleted_queues name messages message_bytes deleted_by state", "classic\t50\t5000\tguest\tdeleted")
	o.ctl(65, "undo_delete freed", "no deletion to undo")
	for _, kind := range undoneTypes {
		if c.HasQueue(kind) {
			t.Fatalf("%s is there before the undo", kind)
		}
		o.ctl(0, "undo_delete "+kind, "Restored the queue (messages: 50, bindings: 1)")
		c.Send("amq.direct", kind, harness.Persistent(harness.Body(50, 100)))
	}
	node.Kill()
	node.Start()
	for _, kind := range undoneTypes {
		wantNumbered(t, connect(t, node), kind, 0, 51)
	}
}

func TestADeletionIsUndoneInAClusterThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, second, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	o, publisher := operate(t, second), connect(t, second)
	for _, kind := range undoneTypes {
		fillBound(t, connect(t, home), kind, 10)
		sendNumbered(publisher, kind, 10, 20, 100) // its node numbers these batches, and must go on counting
	}
	o.sees("true", "deletion_undoable", "queues", "/", "quorum") // once the features are in force

	for _, kind := range undoneTypes {
		consumer := connect(t, third)
		cancels := consumer.NotifyCancel(make(chan string, 1))
		harness.Receive(t, consumer.Subscribe(kind, 3))
		o.ctl(0, "delete_queue "+kind+" --undoable", "deleted with 20 messages")
		harness.Receive(t, cancels)
		check(t, consumer.Close())
		o.sees("20", "messages_ready", "deleted-queues")
		operate(t, third).ctl(0, "undo_delete "+kind, "bindings: 1")
		sendNumbered(publisher, kind, 20, 30, 100)
	}

	// The third node misses a deletion and its undo, and the queues' own is killed between the two.
	third.Stop()
	for _, kind := range undoneTypes {
		o.ctl(0, "delete_queue "+kind+" --undoable", "deleted with 30 messages")
	}
	home.Kill()
	home.Start()
	for _, kind := range undoneTypes {
		operate(t, home).ctl(0, "undo_delete "+kind)
	}
	third.Start()
	for _, kind := range undoneTypes {
		o.sees("running", "state", "queues", "/", kind)
		operate(t, third).sees("running", "state", "queues", "/", kind)
		late := connect(t, third)
		late.Send("amq.direct", kind, harness.Persistent(harness.Body(30, 100)))
		sendNumbered(connect(t, second), kind, 31, 40, 100)
		o.ctl(0, "delete_queue "+kind+" --undoable", "deleted with 40 messages")

		// An application declares it again, on another node and as transient, which no log records.
		_, err := late.QueueDeclare(kind, false, false, false, false, nil)
		check(t, err)
		o.ctl(0, "undo_delete "+kind, "has been declared again", "Restored the queue (messages: 40, bindings: 1)")
		late.Send("amq.direct", kind, harness.Persistent(harness.Body(40, 100)))
		wantNumbered(t, late, kind, 0, 41)
	}
	operate(t, home).sees("", "name", "deleted-queues")

	// The same kind of queue can be deleted and restored too, and a shard cannot.
	transient := connect(t, home)
	_, err := transient.QueueDeclare("transient", false, false, false, false, nil)
	check(t, err)
	sendNumbered(transient, "transient", 0, 5, 100)
	o.ctl(0, "delete_queue transient --undoable")
	o.ctl(0, "undo_delete transient")
	wantNumbered(t, connect(t, third), "transient", 0, 5)
	o.Put(harness.Object{"shards": 1}, "sharded-queues", "/", "wide")
	o.ctl(70, "delete_queue wide.0 --undoable", "it is part of a sharded queue; nothing was deleted")
}
