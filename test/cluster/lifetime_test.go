package cluster_test

import (
	"testing"
	"time"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The consumer is cut off and does not leave, so the queue's time has not come.
func TestDurableAutoDeleteQueueOutlastsACrashOfItsNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home := c.Nodes[0]
	publisher, consumer := connect(t, home), connect(t, c.Nodes[1])
	_, err := publisher.QueueDeclare("q", true, true, false, false, nil)
	check(t, err)
	sendNumbered(publisher, "q", 0, 100, bodySize)
	cancelled := consumer.NotifyCancel(make(chan string, 1))
	harness.Receive(t, consumer.Subscribe("q", 1))

	home.Kill()
	harness.Receive(t, cancelled)
	home.Start()
	time.Sleep(1500 * time.Millisecond) // a deletion that failed is tried every second
	wantNumbered(t, consumer.Sibling(), "q", 0, 100)
}
