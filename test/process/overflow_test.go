package process_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// overflowingTo returns the arguments of a queue that holds ten messages and passes the others on.
func overflowingTo(next, kind string) amqp.Table {
	return amqp.Table{
		"x-queue-type": kind, "x-max-length": 10, "x-overflow": "reject-publish-dlx",
		"x-dead-letter-exchange": "", "x-dead-letter-routing-key": next,
	}
}

// alwaysFull returns the arguments of a queue that passes every message on to an exchange.
func alwaysFull(exchange string) amqp.Table {
	return amqp.Table{"x-max-length": 0, "x-overflow": "reject-publish-dlx", "x-dead-letter-exchange": exchange}
}

// forEachQueueType runs a parallel subtest for classic queues, and one for quorum queues.
func forEachQueueType(t *testing.T, test func(t *testing.T, kind string)) {
	t.Helper()
	for _, kind := range []string{"classic", "quorum"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			test(t, kind)
		})
	}
}

// startWithLast starts a broker with the queue "last", which has no limit.
func startWithLast(t *testing.T) (*harness.Broker, *harness.Client) {
	t.Helper()
	b := harness.Start(t)
	c := harness.Connect(t, b.URL)
	c.DurableQueue("last")
	return b, c
}

// inOneTransaction commits what publish sends.
func inOneTransaction(t *testing.T, c *harness.Client, publish func(tx *amqp.Channel)) {
	t.Helper()
	tx, err := c.Conn.Channel()
	check(t, err)
	check(t, tx.Tx())
	publish(tx)
	check(t, tx.TxCommit())
}

func numerals(from, to int) (bodies []string) {
	for n := from; n < to; n++ {
		bodies = append(bodies, strconv.Itoa(n))
	}
	return bodies
}

// wantOnceAmong consumes count different messages from the queues together, and finds no more.
func wantOnceAmong(t *testing.T, c *harness.Client, count int, queues ...string) {
	t.Helper()
	all := make(chan amqp.Delivery, 2*count)
	consumer := c.Sibling()
	for _, queue := range queues {
		deliveries := consumer.Subscribe(queue, 0)
		go func() {
			for d := range deliveries {
				all <- d
			}
		}()
	}
	seen := map[string]bool{}
	for range count {
		d := harness.Receive(t, all)
		if seen[string(d.Body)] {
			t.Fatalf("%.20q came twice", d.Body)
		}
		seen[string(d.Body)] = true
		check(t, d.Ack(false))
	}
	check(t, consumer.Close())
	for _, queue := range queues {
		c.WantDrained(queue)
	}
}

func TestNackedMessagesPassThroughAChainOfFullQueues(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, kind string) {
		const count = 100
		_, c := startWithLast(t)
		queueWith(t, c, "second", overflowingTo("last", "quorum"))
		queueWith(t, c, "first", overflowingTo("second", kind))
		for _, body := range numerals(0, count) {
			check(t, c.Publish("", "first", false, false, harness.Persistent([]byte(body))))
		}
		c.AwaitCounts("last", count-20, 0)
	})
}

func TestDeadLettersStayWhileTheirFullQueueCannotPassThemOn(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, kind string) {
		const count = 100
		b, c := startWithLast(t)
		queueWith(t, c, "third", overflowingTo("last", "quorum"))
		queueWith(t, c, "second", overflowingTo("third", "classic"))
		queueWith(t, c, "first", overflowingTo("second", "classic"), "amq.fanout")
		c.DurableQueue("roomy", "amq.fanout")
		queueWith(t, c, "q", amqp.Table{"x-queue-type": kind, "x-message-ttl": 50, "x-dead-letter-exchange": "amq.fanout"})
		c.SendText("", "q", numerals(0, count)...)
		awaitLog(t, b, "could not dead-letter")
		wantOnceAmong(t, c, count, "first", "second", "third", "last")
		wantEachOnce(t, c, "roomy", count, true)
	})
}

func TestLettersThatLoseTheRaceForRoomReachTheirOtherQueuesOnce(t *testing.T) {
	t.Parallel()
	const count = 300
	c := harness.Connect(t, harness.Start(t).URL)
	queueWith(t, c, "full", holdingTen("quorum"), "amq.fanout")
	c.DurableQueue("roomy", "amq.fanout")
	queueWith(t, c, "q", amqp.Table{
		"x-queue-type": "quorum", "x-message-ttl": 0, "x-overflow": "reject-publish",
		"x-dead-letter-exchange": "amq.fanout", "x-dead-letter-strategy": "at-least-once",
	})
	c.SendText("", "q", numerals(0, count)...)
	deliveries := c.Sibling().Subscribe("full", 1)
	for letters := 0; letters < count; {
		d := harness.Receive(t, deliveries)
		check(t, d.Ack(false))
		if len(d.Body) > 0 { // an empty message competes for the place that it left
			letters++
			check(t, c.Publish("", "full", false, false, harness.Persistent(nil)))
		}
	}
	wantEachOnce(t, c, "roomy", count, false)
}

// Nothing could remember who has such a letter, so it waits until all its targets have room.
func TestALetterThatAFullQueuePassesToSeveralIsNeitherLostNorRepeated(t *testing.T) {
	forEachQueueType(t, func(t *testing.T, kind string) {
		const count = 30
		b := harness.Start(t)
		c := harness.Connect(t, b.URL)
		queueWith(t, c, "third", overflowingTo("last", "quorum"))
		queueWith(t, c, "second", overflowingTo("third", "classic"), "amq.fanout")
		queueWith(t, c, "roomy", amqp.Table{"x-queue-type": kind}, "amq.fanout")
		queueWith(t, c, "first", alwaysFull("amq.fanout"))
		queueWith(t, c, "q", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "first"})
		c.SendText("", "q", numerals(0, count)...)
		awaitLog(t, b, "could not dead-letter")
		wantOnceAmong(t, c, count, "second", "third")
		wantEachOnce(t, c, "roomy", count, true)
	})
}

// Each source counts on the same room, so the target refuses letters that then stay where they are.
func TestLettersThatRaceForAFullQueueAreNotAlsoPassedOn(t *testing.T) {
	t.Parallel()
	const sources, each = 8, 30
	_, c := startWithLast(t)
	queueWith(t, c, "full", overflowingTo("last", "quorum"))
	inOneTransaction(t, c, func(tx *amqp.Channel) {
		for i := range sources {
			name := "q" + strconv.Itoa(i)
			queueWith(t, c, name, amqp.Table{"x-message-ttl": 100, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "full"})
			for _, body := range numerals(i*each, (i+1)*each) {
				check(t, tx.Publish("", name, false, false, harness.Persistent([]byte(body))))
			}
		}
	})
	c.AwaitCounts("full", 10, 0)
	wantOnceAmong(t, c, sources*each, "full", "last")
}

// Letters for one queue come first in the same write, and fill it.
func TestALetterPassedToSeveralCountsOnNoRoomThatEarlierOnesTake(t *testing.T) {
	t.Parallel()
	b, c := startWithLast(t)
	queueWith(t, c, "second", overflowingTo("last", "classic"))
	queueWith(t, c, "roomy", amqp.Table{"x-queue-type": "quorum"})
	check(t, c.QueueBind("second", "one", "amq.direct", false, nil))
	check(t, c.QueueBind("second", "both", "amq.direct", false, nil))
	check(t, c.QueueBind("roomy", "both", "amq.direct", false, nil))
	queueWith(t, c, "first", alwaysFull("amq.direct"), "amq.fanout")
	check(t, c.ExchangeDeclare("in", "fanout", true, false, false, false, nil))
	queueWith(t, c, "q", amqp.Table{"x-message-ttl": 100, "x-dead-letter-exchange": "amq.fanout"}, "in")
	inOneTransaction(t, c, func(tx *amqp.Channel) {
		for i, body := range numerals(0, 30) {
			key := "one"
			if i >= 15 {
				key = "both"
			}
			check(t, tx.Publish("in", key, false, false, harness.Persistent([]byte(body))))
		}
	})
	awaitLog(t, b, "could not dead-letter")
	wantOnceAmong(t, c, 30, "second", "last")
	wantOnceAmong(t, c, 15, "roomy")
}
