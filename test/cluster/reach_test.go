package cluster_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestDeclarationsAreUsableAtOnceElsewhere(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	clients := []*harness.Client{connect(t, c.Nodes[0]), connect(t, c.Nodes[1]), connect(t, c.Nodes[2])}
	for i := range 12 {
		name, one, two, three := fmt.Sprint("q", i), clients[i%3], clients[(i+1)%3], clients[(i+2)%3]
		check(t, three.ExchangeDeclare(name, "direct", true, false, false, false, nil))
		if i%2 == 0 {
			quorumQueue(t, one, name)
		} else {
			one.DurableQueue(name)
		}
		check(t, two.QueueBind(name, "key", name, false, nil))
		three.SendText(name, "key", "a", "b")
		two.WantDrained(name, "a", "b")
		_, err := three.QueueDelete(name, false, false, false)
		check(t, err)
		if one.HasQueue(name) {
			t.Fatalf("queue %s outlived its deletion through another node", name)
		}
	}
}

func TestClassicQueueOutlivesARestartOfItsNode(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, client := c.Nodes[1], connect(t, c.Nodes[0])
	connect(t, home).DurableQueue("q")
	sendNumbered(client, "q", 0, stored, storedSize)
	home.Kill()
	confirm, err := client.PublishWithDeferredConfirm("", "q", false, false, harness.Persistent(nil))
	check(t, err)
	refused := make(chan bool, 1)
	go func() { refused <- !confirm.Wait() }()
	if !harness.Receive(t, refused) {
		t.Fatal("a publish was confirmed while its queue's node was down")
	}
	transacting, err := client.Conn.Channel()
	check(t, err)
	check(t, transacting.Tx())
	check(t, transacting.Publish("", "q", false, false, harness.Persistent(nil)))
	if err := transacting.TxCommit(); err == nil || !strings.Contains(err.Error(), "queue 'q' in vhost '/' is unavailable") {
		t.Fatalf("a commit while the queue's node was down: got %v", err)
	}
	home.Start()
	wantNumbered(t, connect(t, c.Nodes[2]), "q", 0, stored)
}

func TestExclusiveQueueAcrossNodes(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	owner, other := connect(t, c.Nodes[0]), connect(t, c.Nodes[1])
	_, err := owner.QueueDeclare("mine", false, false, true, false, nil)
	check(t, err)
	other.SendText("", "mine", "hello")
	owner.WantDrained("mine", "hello")
	if _, _, err := other.Sibling().Get("mine", true); harness.Code(err) != amqp.ResourceLocked {
		t.Fatalf("a get through another node: %v, want code 405", err)
	}
	awaitGone := func() {
		t.Helper()
		harness.Eventually(t, func() error {
			if other.HasQueue("mine") {
				return errors.New("the queue outlives its connection")
			}
			return nil
		})
	}
	check(t, owner.Conn.Close())
	awaitGone()

	_, err = connect(t, c.Nodes[2]).QueueDeclare("mine", false, false, true, false, nil)
	check(t, err)
	c.Nodes[2].Kill()
	c.Nodes[2].Start()
	awaitGone()
}

func TestDirectReplyAcrossNodes(t *testing.T) {
	t.Parallel()
	const replyTo = "amq.rabbitmq.reply-to"
	c := harness.StartCluster(t, 3)
	caller, server := connect(t, c.Nodes[1]), connect(t, c.Nodes[2])
	quorumQueue(t, connect(t, c.Nodes[0]), "requests")
	replies, err := caller.Consume(replyTo, "", true, false, false, false, nil)
	check(t, err)
	caller.Send("", "requests", amqp.Publishing{ReplyTo: replyTo, Body: []byte("ping")})
	server.SendText("", server.Take("requests").ReplyTo, "pong")
	if got := string(harness.Receive(t, replies).Body); got != "pong" {
		t.Fatalf("got reply %q", got)
	}
}
