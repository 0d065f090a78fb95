//go:build soak

package cluster_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// minority is five nodes with a queue on n1, which leads the definitions too. It
// can pause three of them such that the definitions lose their majority and the queue does not.
type minority struct {
	t      *testing.T
	home   *harness.Broker
	paused []*harness.Broker
}

// startMinority declares the queue q. It returns the declaring client, which consumes from q if that can expire.
func startMinority(t *testing.T, arguments amqp.Table) (*minority, *harness.Client) {
	t.Helper()
	c, _ := startOnNetwork(t, 5)
	m := &minority{t: t, home: c.Nodes[0], paused: c.Others(c.Nodes[0])}
	client := connect(t, m.home)
	_, err := client.QueueDeclare("q", true, false, false, false, arguments)
	check(t, err)
	if arguments["x-expires"] != nil {
		client.Subscribe("q", 1)
	}
	spared := 0
	if arguments["x-queue-type"] == "quorum" {
		harness.Eventually(t, func() error {
			online := operate(t, m.home).rows("online", "queues", "/", "q")[0]
			spared = slices.IndexFunc(m.paused, func(node *harness.Broker) bool { return strings.Contains(online, node.Name) })
			if len(strings.Fields(online)) != 3 {
				return fmt.Errorf("the replicas that are online: %s", online)
			}
			return nil
		})
	}
	m.paused = slices.Delete(m.paused, spared, spared+1)
	return m, client
}

func (m *minority) pause() {
	for _, node := range m.paused {
		node.Pause()
	}
}

// outlastClients waits until the node has closed the connections that it had,
// so that it leaves the next ones alone for a while. A change has timed out by then.
func (m *minority) outlastClients(witness *harness.Client) {
	select {
	case <-witness.Conn.NotifyClose(make(chan *amqp.Error, 1)):
	case <-time.After(harness.Patience):
	}
}

// resume returns when all that was proposed during the pause has been decided.
// One node comes back first, so that the next leader has those proposals in its log.
func (m *minority) resume() {
	m.t.Helper()
	m.paused[0].Resume()
	awaitChange(m.t, m.home)
	for _, node := range m.paused[1:] {
		node.Resume()
	}
}

func forBothQueueTypes(t *testing.T, test func(t *testing.T, queueType string)) {
	for _, queueType := range []string{"classic", "quorum"} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			test(t, queueType)
		})
	}
}

// awaitConfirm publishes a message again and again until it is confirmed.
func awaitConfirm(t *testing.T, c *harness.Client, queue, body string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	for ; ; time.Sleep(50 * time.Millisecond) {
		confirm, err := c.PublishWithDeferredConfirm("", queue, false, false, harness.Persistent([]byte(body)))
		check(t, err)
		acked, err := confirm.WaitContext(ctx)
		if acked {
			return
		}
		if err != nil || ctx.Err() != nil {
			t.Fatalf("no publish to %s was confirmed within %v", queue, harness.Patience)
		}
	}
}

// wantConfirmed reads deliveries up to the message "end", and wants all these numbers among them.
func wantConfirmed(t *testing.T, deliveries <-chan amqp.Delivery, confirmed []uint64) {
	t.Helper()
	missing := slices.Clone(confirmed)
	for d := harness.Receive(t, deliveries); string(d.Body) != "end"; d = harness.Receive(t, deliveries) {
		got, intact := harness.Number(d.Body)
		missing = slices.DeleteFunc(missing, func(number uint64) bool { return intact && number == got })
	}
	if len(missing) > 0 {
		t.Fatalf("%d of %d confirmed messages are missing", len(missing), len(confirmed))
	}
}

func TestSoakIfEmptyDeletionThatTimedOutTakesNoMessages(t *testing.T) {
	t.Parallel()
	forBothQueueTypes(t, func(t *testing.T, queueType string) {
		m, deleter := startMinority(t, amqp.Table{"x-queue-type": queueType})
		witness := connect(t, m.home)
		m.pause()
		if _, err := deleter.QueueDelete("q", false, true, false); err == nil {
			t.Fatal("a minority deleted a queue")
		}
		m.outlastClients(witness)
		waiting := offerNumbered(connect(t, m.home), "q", 100)
		early := waiting.confirmed(2 * time.Second)
		m.resume()
		confirmed := waiting.confirmed(harness.Patience)
		t.Logf("%d messages were confirmed, %d of them during the pause", len(confirmed), len(early))

		client := connect(t, m.home)
		if !client.HasQueue("q") {
			t.Fatalf("the queue was deleted, with %d confirmed messages", len(confirmed))
		}
		awaitConfirm(t, client, "q", "end")
		wantConfirmed(t, client.Subscribe("q", 0), confirmed)
	})
}

func TestSoakExpiryThatTimedOutTakesNoQueueInUse(t *testing.T) {
	t.Parallel()
	forBothQueueTypes(t, func(t *testing.T, queueType string) {
		// Longer than a change may take, so that one attempt has ended before the next begins.
		const expires = 15 * time.Second
		m, first := startMinority(t, amqp.Table{"x-queue-type": queueType, "x-expires": expires.Milliseconds()})
		consumer := connect(t, m.home)
		// The queue expires before the node has noticed that the others are gone.
		nearlyDue := time.After(expires - 2*time.Second)
		check(t, first.Conn.Close())
		<-nearlyDue
		m.pause()
		awaitLog(t, m.home, "could not delete a queue")
		deliveries, err := consumer.Consume("q", "", false, false, false, false, nil)
		m.outlastClients(consumer)
		if consumer.Conn.IsClosed() {
			deliveries, err = connect(t, m.home).Consume("q", "", false, false, false, false, nil)
		}
		if queueType == "quorum" { // which takes no consumer while its deletion may be under way elsewhere
			if harness.Code(err) != amqp.NotFound || !strings.Contains(err.Error(), "out of touch with a majority") {
				t.Errorf("a consumer on a node without a lease: got %v", err)
			}
			m.resume()
			return
		}
		check(t, err)
		waiting := offerNumbered(connect(t, m.home), "q", 100)
		early := waiting.confirmed(2 * time.Second)
		m.resume()
		confirmed := waiting.confirmed(harness.Patience)
		t.Logf("%d messages were confirmed, %d of them during the pause", len(confirmed), len(early))

		time.Sleep(3 * time.Second) // for a second attempt at the deletion
		client := connect(t, m.home)
		if !client.HasQueue("q") {
			t.Fatalf("the queue was deleted, with a consumer and %d confirmed messages", len(confirmed))
		}
		awaitConfirm(t, client, "q", "end")
		wantConfirmed(t, deliveries, confirmed)
	})
}

func TestSoakDeposedLeaderExpiresNoQueueInUse(t *testing.T) {
	t.Parallel()
	const expires = 12 * time.Second
	c, _ := startOnNetwork(t, 3)
	deposed := c.Nodes[1]
	declarer, consumer := connect(t, deposed), connect(t, c.Nodes[2])
	// On waking, each queue's timer races with the news of the election.
	queues := []string{"a", "b", "c", "d", "e"}
	for _, name := range queues {
		_, err := declarer.QueueDeclare(name, true, false, false, false, amqp.Table{"x-queue-type": "quorum", "x-expires": expires.Milliseconds()})
		check(t, err)
		declarer.SendText("", name, "before")
	}
	deposed.Pause()
	overdue := time.After(expires + time.Second)
	deliveries := map[string]<-chan amqp.Delivery{}
	for _, name := range queues {
		deliveries[name] = consumer.Subscribe(name, 0)
		harness.Receive(t, deliveries[name])
	}
	<-overdue
	deposed.Resume()
	awaitChange(t, deposed)
	time.Sleep(3 * time.Second) // for a second attempt at the deletion

	for _, name := range queues {
		if !consumer.HasQueue(name) {
			t.Fatalf("queue %s was deleted, with a consumer and an unacknowledged message", name)
		}
		consumer.SendText("", name, "end")
		wantConfirmed(t, deliveries[name], nil)
	}
}
