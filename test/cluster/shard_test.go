package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// sharded is a sharded queue as one node's API shows it.
type sharded struct {
	t    *testing.T
	node *harness.Broker
	name string
}

func createSharded(t *testing.T, node *harness.Broker, shards int) sharded {
	t.Helper()
	s := sharded{t, node, "orders"}
	s.admin().Put(harness.Object{"shards": shards}, "sharded-queues", "/", s.name)
	return s
}

func (s sharded) admin() *harness.Admin { return harness.NewAdmin(s.t, s.node.HTTPURL) }

func (s sharded) tryResize(body harness.Object) (int, string) {
	return s.admin().Do(http.MethodPost, body, "sharded-queues", "/", s.name, "resize")
}

func (s sharded) resize(shards int) {
	s.t.Helper()
	if code, answer := s.tryResize(harness.Object{"shards": shards}); code/100 != 2 {
		s.t.Fatalf("resizing to %d: %d %s", shards, code, answer)
	}
}

func (s sharded) awaitStatus(text string, present bool) {
	s.t.Helper()
	harness.Eventually(s.t, func() error {
		if code, answer := s.admin().Do(http.MethodGet, nil, "sharded-queues", "/", s.name); code != http.StatusOK || strings.Contains(answer, text) != present {
			return fmt.Errorf("want %q in the status to be %t: %d %s", text, present, code, answer)
		}
		return nil
	})
}

func (s sharded) awaitSteady() { s.t.Helper(); s.awaitStatus("waits_for", false) }

func TestResizingUnderLoadKeepsEachKeysOrder(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 4)
	first, second := c.Nodes[0], c.Nodes[1]
	s := createSharded(t, first, 4)
	o := newOrders(t, s.name)
	// Each shard has a worker on a node that is killed, and one that stands by.
	staff := func(shard int) {
		o.work(c.Nodes[2+shard%2], shard)
		o.work(c.Nodes[shard%2], shard)
	}
	for shard := range 4 {
		staff(shard)
	}
	o.publish("a", first)
	o.publish("b", second)
	o.publish("c", first, second)

	o.buildBacklog()
	s.resize(5)
	staff(4)
	c.Nodes[2].Kill()
	o.awaitConfirms()
	o.workTime.Store(0)
	s.awaitSteady()
	c.Nodes[2].Start()

	o.buildBacklog()
	s.resize(3)
	c.Nodes[3].Kill()
	o.awaitConfirms()
	o.workTime.Store(0)
	s.awaitSteady()
	o.awaitConfirms()

	if moved := o.finish(); moved < keysPerPublisher/2 {
		t.Errorf("only %d keys changed shards", moved)
	}
	if client := connect(t, second); client.HasQueue("orders.3") || client.HasQueue("orders.4") || !client.HasQueue("orders.2") {
		t.Error("the shards are not those of the last resize")
	}
}

// sendEach publishes a message for each of 60 keys, whose body is the key and a suffix.
func sendEach(client *harness.Client, exchange, suffix string) {
	for k := range 60 {
		client.SendText(exchange, fmt.Sprint(k), fmt.Sprint(k, suffix))
	}
}

// receiveUntilEnd returns what a shard delivers before a message that is sent to it now.
func receiveUntilEnd(t *testing.T, client *harness.Client, shard string) (deliveries []amqp.Delivery, bodies []string) {
	t.Helper()
	client.SendText("", shard, "end")
	ch := client.Sibling()
	for from := ch.Subscribe(shard, 0); ; {
		d := harness.Receive(t, from)
		if string(d.Body) == "end" {
			check(t, d.Ack(false))
			check(t, ch.Cancel(d.ConsumerTag, false))
			return deliveries, bodies
		}
		deliveries, bodies = append(deliveries, d), append(bodies, string(d.Body))
	}
}

func ackAll(t *testing.T, deliveries []amqp.Delivery) {
	t.Helper()
	for _, d := range deliveries {
		check(t, d.Ack(false))
	}
}

func TestOnlyMovedKeysWaitAndTheyWaitAcrossRestarts(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	s := createSharded(t, node, 2)
	client := connect(t, node)
	sendEach(client, s.name, "-old")
	kept, stayers := receiveUntilEnd(t, client, "orders.0")
	ackAll(t, kept)

	s.resize(1)
	sendEach(client, s.name, "-new")
	kept, flowed := receiveUntilEnd(t, client, "orders.0")
	ackAll(t, kept)
	if want := strings.ReplaceAll(fmt.Sprint(stayers), "old", "new"); fmt.Sprint(flowed) != want || len(stayers) == 60 {
		t.Fatalf("during the handover the remaining shard gave %v, want %v", flowed, want)
	}
	for body, reason := range map[*harness.Object]string{
		{"shards": 3}: "still being resized from 2 to 1", {"shards": 257}: "from 1 to 256", {"shards": 3, "weight": 257}: "weight must be from 1 to 256",
	} {
		if code, answer := s.tryResize(*body); code != http.StatusBadRequest || !strings.Contains(answer, reason) {
			t.Errorf("resizing with %v: %d %s", *body, code, answer)
		}
	}

	for _, end := range []func(){node.Kill, node.Stop} {
		end()
		node.Start()
		client = connect(t, node)
		s.awaitStatus(fmt.Sprintf("orders.1 to settle its messages from before the resize (%d left, and it has no consumer)", 60-len(stayers)), true)
		// The kill may have undone acknowledgements.
		again, bodies := receiveUntilEnd(t, client, "orders.0")
		ackAll(t, again)
		if early := slices.DeleteFunc(bodies, func(b string) bool { return slices.Contains(flowed, b) }); len(early) > 0 {
			t.Fatalf("after a restart, moved keys were delivered early: %v", early)
		}
	}

	old, movers := receiveUntilEnd(t, client, "orders.1")
	ackAll(t, old[1:])
	s.awaitStatus("(1 left", true)
	if _, early := receiveUntilEnd(t, client, "orders.0"); len(early) > 0 {
		t.Fatalf("with one old message unsettled, these were delivered: %v", early)
	}
	ackAll(t, old[:1])
	s.awaitSteady()
	released, bodies := receiveUntilEnd(t, client, "orders.0")
	if want := strings.ReplaceAll(fmt.Sprint(movers), "old", "new"); fmt.Sprint(bodies) != want || released[0].Headers["x-delivery-count"] != nil {
		t.Fatalf("after the handover the shard gave %v with %v, want %v", bodies, released[0].Headers, want)
	}
	if client.HasQueue("orders.1") {
		t.Error("the drained shard was not deleted")
	}
}

func TestNodeThatMissedAResizeGetsNacksAndLosesNothing(t *testing.T) {
	t.Parallel()
	c, network := startOnNetwork(t, 3)
	s := createSharded(t, c.Nodes[0], 2)
	late := connect(t, c.Nodes[2])
	late.SendText("", "orders.0", "ready")
	network.isolate(c.Nodes[2])
	confirms := map[string]*amqp.DeferredConfirmation{}
	for k := range 40 {
		confirm, err := late.PublishWithDeferredConfirm(s.name, fmt.Sprint(k), false, false, harness.Persistent(fmt.Append(nil, k)))
		check(t, err)
		confirms[fmt.Sprint(k)] = confirm
	}
	harness.Eventually(t, func() error { // the definitions may need a new leader first
		if code, answer := s.tryResize(harness.Object{"shards": 1}); code/100 != 2 {
			return fmt.Errorf("%d %s", code, answer)
		}
		return nil
	})
	s.awaitSteady()
	network.heal()
	for key, confirm := range confirms {
		if <-confirm.Done(); confirm.Acked() {
			t.Errorf("message %s was routed by the old ring, and confirmed after the handover", key)
		}
	}
	if _, bodies := receiveUntilEnd(t, connect(t, c.Nodes[0]), "orders.0"); !slices.Equal(bodies, []string{"ready"}) {
		t.Errorf("the shard holds %v", bodies)
	}
}

func TestShardedQueuesBindingsChangeOnlyByResize(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	createSharded(t, node, 2)
	client := connect(t, node)
	client.DurableQueue("other")
	check(t, client.QueueBind("orders.0", "1", "orders", false, nil))
	for what, err := range map[string]error{
		"bind":   client.Sibling().QueueBind("other", "1", "orders", false, nil),
		"unbind": client.Sibling().QueueUnbind("orders.0", "1", "orders", nil),
	} {
		if harness.Code(err) != amqp.PreconditionFailed || !strings.Contains(err.Error(), "resize") {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestTransactionsNeitherHoldUpNorMissAResize(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	s := createSharded(t, node, 2)
	client := connect(t, node)
	begin := func() *amqp.Channel {
		ch, err := client.Conn.Channel()
		check(t, errors.Join(err, ch.Tx()))
		for k := range 20 {
			check(t, ch.Publish(s.name, fmt.Sprint(k), false, false, harness.Persistent(nil)))
		}
		return ch
	}
	check(t, begin().TxRollback())
	open := begin()
	client.HasQueue("orders.0") // the publishes have arrived
	s.resize(1)
	s.awaitSteady()
	check(t, open.TxCommit())
	client.AwaitCounts("orders.0", 20, 0)
}

func TestOlderExportDoesNotUndoAResize(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	s := createSharded(t, node, 2)
	_, exported := s.admin().Do(http.MethodGet, nil, "definitions")
	var definitions harness.Object
	check(t, json.Unmarshal([]byte(exported), &definitions))
	s.resize(1)
	s.awaitSteady()
	if _, answer := s.admin().Do(http.MethodPost, definitions, "definitions"); strings.Count(answer, "only by a resize") != 2 || connect(t, node).HasQueue("orders.1") {
		t.Errorf("the import answered %s", answer)
	}
}

func TestHeldMessagesPushNoOthersOutOfAShard(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	s := createSharded(t, node, 2)
	client := connect(t, node)
	sendEach(client, s.name, "-old")
	s.admin().Put(harness.Object{"pattern": `^orders\.0$`, "definition": harness.Object{"max-length": 5}}, "policies", "/", "short")
	s.resize(1)
	sendEach(client, s.name, "-new")
	if _, bodies := receiveUntilEnd(t, client, "orders.0"); len(bodies) < 4 || len(bodies) > 5 {
		t.Errorf("a shard with room for 5 gave %v", bodies)
	}
}
