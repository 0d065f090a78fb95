// Package cluster_test tests clusters of SiltMQ processes on loopback: how they
// form, and what clients see when nodes die, freeze, are cut off or lose data.
package cluster_test

import (
	"flag"
	"fmt"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for timers, so by default more run at once than there may be cores.
	_ = flag.Set("test.parallel", "4") // the flag exists, and the command line comes later
	harness.Main(m)
}

var check = harness.Check

func connect(t testing.TB, node *harness.Broker) *harness.Client {
	t.Helper()
	return harness.Connect(t, node.URL)
}

// quorumQueue declares a queue whose first leader is on c's node.
func quorumQueue(t testing.TB, c *harness.Client, name string) {
	t.Helper()
	_, err := c.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(t, err)
}

func awaitLog(t *testing.T, node *harness.Broker, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !strings.Contains(node.Log(), text) {
			return fmt.Errorf("%s has not logged %q", node.Name, text)
		}
		return nil
	})
}

// afterRegrouping runs change, and waits until the leaders of these Raft groups
// have since reported three voters.
func afterRegrouping(t *testing.T, c *harness.Cluster, change func(), groups ...string) {
	t.Helper()
	reports := func(group string) (n int) {
		report := regexp.MustCompile(`msg="replicas changed" \w+="?` + group + `\b.* voters="\[\d+ \d+ \d+\]" learners=\[\]`)
		for _, node := range c.Nodes {
			n += len(report.FindAllString(node.Log(), -1))
		}
		return n
	}
	before := map[string]int{}
	for _, group := range groups {
		before[group] = reports(group)
	}
	change()
	harness.Eventually(t, func() error {
		for _, group := range groups {
			if reports(group) == before[group] {
				return fmt.Errorf("group %s has not come to three voters", group)
			}
		}
		return nil
	})
}

func sendNumbered(c *harness.Client, queue string, from, to uint64, size int) {
	var messages []amqp.Publishing
	for n := from; n < to; n++ {
		messages = append(messages, harness.Persistent(harness.Body(n, size)))
	}
	c.Send("", queue, messages...)
}

// wantNumbered consumes a queue that must hold just the messages from..to, in order.
func wantNumbered(t *testing.T, c *harness.Client, queue string, from, to uint64) {
	t.Helper()
	deliveries := c.Subscribe(queue, 500)
	for want := from; want < to; want++ {
		d := harness.Receive(t, deliveries)
		if got, intact := harness.Number(d.Body); got != want || !intact {
			t.Fatalf("queue %s gave message %d (intact: %t), want %d", queue, got, intact, want)
		}
		check(t, d.Ack(false))
	}
	c.SendText("", queue, "end")
	d := harness.Receive(t, deliveries)
	if string(d.Body) != "end" {
		t.Fatalf("queue %s holds more than %d messages", queue, to-from)
	}
	check(t, d.Ack(false))
}
