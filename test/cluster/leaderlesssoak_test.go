//go:build soak

package cluster_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestSoakPublisherIsToldThatItsQueueHasNoLeader(t *testing.T) {
	t.Parallel()
	client := connect(t, queueWithoutALeader(t))
	closed := client.Conn.NotifyClose(make(chan *amqp.Error, 1))
	check(t, client.Publish("", "q", false, false, harness.Persistent(nil)))
	if reason := harness.Receive(t, closed); !strings.Contains(reason.Reason, "queue 'q' in vhost '/' is unavailable") {
		t.Fatalf("the connection closed with %v", reason)
	}
}
