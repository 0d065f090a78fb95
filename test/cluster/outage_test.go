package cluster_test

import (
	"context"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// partialPartition cuts n1, which leads the definitions because it founded the
// cluster, from n2. Both still reach n3.
func (n *network) partialPartition() { n.part(n.nodes[0], n.nodes[1]) }

// offer is a run of numbered messages that a node may confirm, refuse or hold.
type offer []*amqp.DeferredConfirmation

// offerNumbered publishes messages 0..count to a queue and does not wait. It
// stops early if the node closes the connection.
func offerNumbered(c *harness.Client, queue string, count uint64) (o offer) {
	for number := range count {
		confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, harness.Persistent(harness.Body(number, bodySize)))
		if err != nil {
			break
		}
		o = append(o, confirm)
	}
	return o
}

// confirmed returns the numbers that are confirmed once all have an answer, or limit has passed.
func (o offer) confirmed(limit time.Duration) (numbers []uint64) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	for number, confirm := range o {
		_, _ = confirm.WaitContext(ctx) // no answer is no confirm
		if confirm.Acked() {
			numbers = append(numbers, uint64(number))
		}
	}
	return numbers
}
