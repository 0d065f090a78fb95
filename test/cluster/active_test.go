package cluster_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// activePair is a queue "q" of 300 messages that n1 leads. Its single active
// consumer, on n2, holds the first 100, and a standby is on n3.
type activePair struct {
	active          *harness.Client
	first, standby  <-chan amqp.Delivery
	hundredth       amqp.Delivery
	activeCancelled chan string
}

func startActivePair(t *testing.T, c *harness.Cluster) *activePair {
	t.Helper()
	publisher := connect(t, c.Nodes[0])
	_, err := publisher.QueueDeclare("q", true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-single-active-consumer": true})
	check(t, err)
	p := &activePair{active: connect(t, c.Nodes[1])}
	p.activeCancelled = p.active.NotifyCancel(make(chan string, 1))
	p.first = p.active.Subscribe("q", 100)
	p.standby = connect(t, c.Nodes[2]).Subscribe("q", 10)
	sendNumbered(publisher, "q", 0, 300, 32)
	for want := range uint64(100) {
		p.hundredth = wantNumber(t, p.first, want)
	}
	return p
}

func wantNumber(t *testing.T, deliveries <-chan amqp.Delivery, want uint64) amqp.Delivery {
	t.Helper()
	d := harness.Receive(t, deliveries)
	if got, _ := harness.Number(d.Body); got != want {
		t.Fatalf("got message %d, want %d", got, want)
	}
	return d
}

func TestSingleActiveConsumerOutlastsAReset(t *testing.T) {
	t.Parallel()
	c, network := startOnNetwork(t, 3)
	p := startActivePair(t, c)
	network.reset(c.Nodes[0], c.Nodes[1])
	check(t, p.hundredth.Ack(true))
	for want := uint64(100); want < 300; want++ {
		check(t, wantNumber(t, p.first, want).Ack(false))
	}
	check(t, p.active.Close())
	connect(t, c.Nodes[0]).Send("", "q", harness.Persistent(harness.Body(300, 32)))
	wantNumber(t, p.standby, 300)
}
