//go:build upgrade

package upgrade_test

import (
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The release cannot be asked for a message, so it has to take the lead.
func TestDamagedLeaderHandsOverToTheRelease(t *testing.T) {
	const messages, size = 100, 1024
	c := startRelease(t)
	leader := c.Nodes[0]
	leader.Stop()
	leader.Binary = ""
	leader.Start()
	awaitCtl(t, leader, "await_startup")
	for replicas := 2; replicas <= 3; replicas++ {
		client, name, first := harness.Connect(t, leader.URL), fmt.Sprint("orders-", replicas), uint64(replicas*messages)
		_, err := client.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": quorum, "x-quorum-initial-group-size": replicas})
		check(t, err)
		for n := range uint64(messages) {
			client.Send("", name, harness.Persistent(harness.Body(first+n, size)))
		}
		leader.FlipBit(harness.Body(first+messages/2, size))
		deliveries := client.Subscribe(name, 0)
		for next := first; next < first+messages; {
			d := harness.Receive(t, deliveries)
			switch number, intact := harness.Number(d.Body); {
			case intact && number == next:
				next++
			case !intact || number > next || !d.Redelivered:
				t.Fatalf("%s gave message %d (intact: %t), want %d", name, number, intact, next)
			}
		}
	}
	harness.Eventually(t, func() error {
		if n := strings.Count(leader.Log(), "dropping a replica"); n != 1 {
			return fmt.Errorf("%d replicas were rebuilt, want only the one of three", n)
		}
		return nil
	})
}
