//go:build tools

package cluster_test

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// More passes through the queues than the disk holds. Space takes a second or two to
// come back, so the publisher is paced to 10 MB a second: at full speed it would fill this disk sooner.
func TestToolKeptMessagesGiveWayBeforeTheDiskAlarm(t *testing.T) {
	t.Parallel()
	const batches, batch, size = 240, 25, 16 << 10
	mount := harness.MountTmpfs(t, "64m")
	node := harness.New(t, "--segment-size", "1MiB", "--disk-free-limit", "4MiB")
	node.DataDir = filepath.Join(mount, "data")
	node.Start()
	o, c := operate(t, node), connect(t, node)
	blocks := c.Conn.NotifyBlocked(make(chan amqp.Blocking, 1000))
	keepAll(o, harness.Object{"rewind-window": 3_600_000})

	c.DurableQueue("purged")
	sendNumbered(c, "purged", 0, 500, size)
	o.ctl(0, "purge_queue purged --undoable")
	purge := o.rows("undoable_purge.id", "queues", "/", "purged")[0]

	deliveries := map[string]<-chan amqp.Delivery{}
	for _, kind := range undoneTypes {
		declareOn(t, node, "kept-"+kind, kind, nil)
		deliveries[kind] = connect(t, node).Subscribe("kept-"+kind, 0)
	}
	pace := time.NewTicker(40 * time.Millisecond)
	defer pace.Stop()
	for i := range uint64(batches) {
		<-pace.C
		kind := undoneTypes[i%2]
		sendNumbered(c, "kept-"+kind, i*batch, (i+1)*batch, size)
		for range batch {
			check(t, harness.Receive(t, deliveries[kind]).Ack(false))
		}
	}
	if len(blocks) > 0 {
		t.Errorf("the publisher was blocked: %+v", <-blocks)
	}
	if !strings.Contains(node.Log(), "give way") {
		t.Error("the log does not tell that kept messages gave way")
	}
	o.ctl(65, "undo_purge purged --id "+purge, "of the 500 purged messages came back", "gave way")
}
