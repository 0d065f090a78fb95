package cluster_test

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	// circling is how many messages go round each ring of queues.
	circling  = 300
	orderKeys = 16
	busySize  = 200
)

// busyCluster has every kind of traffic that crosses nodes. Its goroutines end with their connections.
type busyCluster struct {
	t       *testing.T
	cluster *harness.Cluster
	running sync.WaitGroup
	// confirmed counts the messages of each stream, which are numbered from zero. acked
	// is of the queue "worked", and turns counts the rejections in the ring of dead letters.
	confirmed    map[string]*atomic.Uint64
	acked, turns atomic.Uint64
}

// The messages of a ring are always on their way to another node, so copies of different moments would miss some.
var (
	letterRing = []string{"letters.1", "letters.2", "letters.quorum", "letters.3"}
	shovelRing = []string{"shovelled.3", "shovelled.2", "shovelled.1"}
)

func startBusyCluster(t *testing.T) *busyCluster {
	b := &busyCluster{t: t, confirmed: map[string]*atomic.Uint64{}}
	t.Cleanup(b.running.Wait) // first, so that it runs after the connections have closed
	b.cluster = harness.StartCluster(t, 3, "--segment-size", "1MiB")
	nodes := b.cluster.Nodes
	client, admin := connect(t, nodes[0]), operate(t, nodes[0])

	check(t, client.ExchangeDeclare("fan", "fanout", true, false, false, false, nil))
	for _, name := range []string{"fan.1", "fan.3", "fan.quorum"} {
		b.declare(name, nil)
		check(t, client.QueueBind(name, "", "fan", false, nil))
	}
	b.stream("fan", nodes[1], "fan", func(uint64) string { return "" })
	b.declare("pair.quorum", amqp.Table{"x-quorum-initial-group-size": 2})
	for i, name := range []string{"own.1", "own.2", "own.3", "all.quorum", "pair.quorum", "worked.quorum"} {
		if name != "pair.quorum" {
			b.declare(name, nil)
		}
		b.stream(name, nodes[(i+1)%3], "", func(uint64) string { return name })
	}
	b.consume(nodes[2], "worked.quorum", func(d amqp.Delivery) error {
		b.acked.Add(1)
		return d.Ack(false)
	})
	orders := createSharded(t, nodes[0], 2)
	b.stream("orders", nodes[2], "orders", func(n uint64) string { return fmt.Sprint(n % orderKeys) })

	for i, name := range letterRing {
		b.declare(name, amqp.Table{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": letterRing[(i+1)%len(letterRing)]})
	}
	for _, name := range append([]string{"moving.2", "moved.1"}, shovelRing...) {
		b.declare(name, nil)
	}
	for _, name := range []string{letterRing[0], shovelRing[0], "moving.2"} {
		sendNumbered(client, name, 0, circling, busySize)
	}
	for i, name := range letterRing {
		b.consume(nodes[i%3], name, func(d amqp.Delivery) error {
			b.turns.Add(1)
			return d.Reject(false)
		})
	}
	for i, name := range shovelRing {
		value := harness.Object{"src-uri": "amqp://", "src-queue": name, "dest-uri": "amqp://", "dest-queue": shovelRing[(i+1)%len(shovelRing)], "src-prefetch-count": 20}
		admin.Put(harness.Object{"value": value}, "parameters", "shovel", "/", name)
	}
	admin.sees("running, running, running", "state", "shovels")
	declareDelayed(t, client)
	for n := range circling {
		client.Send("later", "", delayedBy(time.Hour, n))
	}
	b.awaitProgress()
	orders.resize(3) // it cannot end, since nothing consumes the shards
	admin.startMove("moving.2", "moved.1", 100)
	b.churn(nodes[1])
	return b
}

// declare puts a queue where its name ends: on that node, or as a quorum queue.
func (b *busyCluster) declare(name string, arguments amqp.Table) {
	_, place, _ := strings.Cut(name, ".")
	node := b.cluster.Nodes[len(name)%3]
	if place == "quorum" {
		arguments = maps.Collect(maps.All(arguments))
		arguments["x-queue-type"] = "quorum"
	} else {
		node = b.cluster.Node("n" + place)
	}
	_, err := connect(b.t, node).QueueDeclare(name, true, false, false, false, arguments)
	check(b.t, err)
}

// stream publishes numbered messages until one is not confirmed.
func (b *busyCluster) stream(name string, node *harness.Broker, exchange string, key func(uint64) string) {
	const batch = 8
	client, confirmed := connect(b.t, node), new(atomic.Uint64)
	b.confirmed[name] = confirmed
	b.running.Go(func() {
		for range time.Tick(5 * time.Millisecond) { // a quick machine must not make a long test
			var confirms []*amqp.DeferredConfirmation
			for n := confirmed.Load(); len(confirms) < batch; n++ {
				confirm, err := client.PublishWithDeferredConfirm(exchange, key(n), false, false, harness.Persistent(harness.Body(n, busySize)))
				if err != nil {
					return
				}
				confirms = append(confirms, confirm)
			}
			if slices.ContainsFunc(confirms, func(c *amqp.DeferredConfirmation) bool { return !c.Wait() }) {
				return
			}
			confirmed.Add(batch)
		}
	})
}

func (b *busyCluster) consume(node *harness.Broker, queue string, settle func(amqp.Delivery) error) {
	deliveries := connect(b.t, node).Subscribe(queue, 20)
	b.running.Go(func() {
		for d := range deliveries {
			_ = settle(d) // the node has been destroyed
		}
	})
}

// churn declares, fills and deletes queues.
func (b *busyCluster) churn(node *harness.Broker) {
	client := connect(b.t, node)
	b.running.Go(func() {
		for n, err := 0, error(nil); err == nil; n++ {
			kind := []string{"classic", "quorum"}[n%2]
			_, _ = client.QueueDeclare("churn", true, false, false, false, amqp.Table{"x-queue-type": kind}) // the deletion fails too
			_ = client.Publish("", "churn", false, false, harness.Persistent([]byte("x")))
			_, err = client.QueueDelete("churn", false, false, false)
		}
	})
}

func (b *busyCluster) counts() map[string]uint64 {
	counts := map[string]uint64{"acked": b.acked.Load(), "turns": b.turns.Load()}
	for name, confirmed := range b.confirmed {
		counts[name] = confirmed.Load()
	}
	return counts
}

// awaitProgress returns the counts once all have risen.
func (b *busyCluster) awaitProgress() (now map[string]uint64) {
	before := b.counts()
	harness.Eventually(b.t, func() error {
		now = b.counts()
		for name := range now {
			if now[name] < before[name]+2*orderKeys {
				return fmt.Errorf("%s stands at %d", name, now[name])
			}
		}
		return nil
	})
	return now
}

// placesOf lists each queue's node or members.
func placesOf(admin operator) (places []string) {
	for _, row := range admin.rows("name type node members", "queues") {
		fields := strings.SplitN(row, " ", 4)
		if fields[1] == "quorum" {
			fields[2] = "any"
		}
		if fields[0] != "churn" {
			places = append(places, strings.Join(fields, " "))
		}
	}
	return places
}

// numbersIn reads a queue to its present end, and leaves its messages there.
func numbersIn(t *testing.T, node *harness.Broker, queue string) (numbers []uint64) {
	t.Helper()
	client := connect(t, node)
	defer client.Conn.Close()
	deliveries := client.Subscribe(queue, 0)
	end := harness.Name()
	client.SendText("", queue, end)
	for {
		d := harness.Receive(t, deliveries)
		if string(d.Body) == end {
			check(t, d.Ack(false))
			return numbers
		}
		if strings.HasPrefix(string(d.Body), end[:len("siltmq-test-")]) { // an earlier end, whose acknowledgement was lost
			continue
		}
		n, intact := harness.Number(d.Body)
		if !intact {
			t.Fatalf("message %d of %s is altered", n, queue)
		}
		numbers = append(numbers, n)
	}
}

// wantRun fails unless numbers rise by one, from at most first to at least end.
func wantRun(t *testing.T, queue string, numbers []uint64, first, end uint64) {
	t.Helper()
	if first >= end && len(numbers) == 0 {
		return
	}
	if len(numbers) == 0 || numbers[0] > first || numbers[len(numbers)-1]+1 < end {
		t.Fatalf("%s has %d messages, which do not reach from %d to %d", queue, len(numbers), first, end)
	}
	for i, n := range numbers {
		if n != numbers[0]+uint64(i) {
			t.Fatalf("%s has message %d after %d", queue, n, numbers[i-1])
		}
	}
}

// wantAllAmong fails unless each circling message is in one of the queues.
func wantAllAmong(t *testing.T, node *harness.Broker, queues ...string) {
	t.Helper()
	var all []uint64
	for _, queue := range queues {
		all = append(all, numbersIn(t, node, queue)...)
	}
	slices.Sort(all)
	wantRun(t, fmt.Sprint(queues), slices.Compact(all), 0, circling)
}

// wantOrders consumes the shards side by side, which lets their resize end.
func wantOrders(t *testing.T, node *harness.Broker, count uint64) {
	t.Helper()
	client := connect(t, node)
	shards := []<-chan amqp.Delivery{client.Subscribe("orders.0", 100), client.Subscribe("orders.1", 100), client.Subscribe("orders.2", 100)}
	var next [orderKeys]uint64 // how many of each key have come
	for due := count; due > 0; {
		var d amqp.Delivery
		select {
		case d = <-shards[0]:
		case d = <-shards[1]:
		case d = <-shards[2]:
		case <-time.After(harness.Patience):
			t.Fatalf("%d of %d orders are missing", due, count)
		}
		n, intact := harness.Number(d.Body)
		key := n % orderKeys
		if n < count {
			if !intact || n/orderKeys != next[key] {
				t.Fatalf("order %d came after %d of its key (intact: %t)", n, next[key], intact)
			}
			next[key]++
			due--
		}
		check(t, d.Ack(false))
	}
}

func TestABackupUnderLoadRestoresOntoThreeEmptyNodesWithNothingMissing(t *testing.T) {
	t.Parallel()
	busy := startBusyCluster(t)
	dir := t.TempDir()
	operate(t, busy.cluster.Nodes[0]).ctl(0, "backup_cluster "+dir, "node n1", "node n2", "node n3")
	places := placesOf(operate(t, busy.cluster.Nodes[0]))
	before := busy.awaitProgress()
	operate(t, busy.cluster.Nodes[1]).ctl(0, "backup_cluster "+dir)
	acked := busy.acked.Load()
	busy.awaitProgress() // no client was harmed
	for _, node := range busy.cluster.Nodes {
		node.Kill()
		node.Wipe()
		if code, output := harness.Run(t, "inspect", "verify", dir+"/node-"+node.Name); code != 0 {
			t.Fatal(output)
		}
	}

	// Two names swap, and one is new.
	site := startSite(t, "n2", "n1", "x")
	admin := operate(t, site.Nodes[2])
	admin.ctl(0, "restore_cluster --map n1=n2,n2=n1,n3=x "+dir, "Node x takes the place of n3", "upstreams (3) connect", "The cluster is restored")
	renamed := strings.NewReplacer("[n1 n3]", "[n2 x]", "[n2 n3]", "[n1 x]", "[n1 n2", "[n1 n2", " n1", " n2", " n2", " n1", " n3", " x")
	harness.Eventually(t, func() error {
		if got, want := strings.Join(placesOf(admin), "\n"), renamed.Replace(strings.Join(places, "\n")); got != want {
			return fmt.Errorf("the queues are in\n%s\nand should be in\n%s", got, want)
		}
		return nil
	})
	admin.sees("running, running, running", "state", "shovels")
	for _, name := range shovelRing {
		admin.gets(http.StatusNoContent, http.MethodDelete, "parameters", "shovel", "/", name)
	}
	admin.sees("", "name", "shovels")
	node := site.Nodes[0]
	for _, queue := range []string{"own.1", "own.2", "own.3", "all.quorum", "pair.quorum"} {
		wantRun(t, queue, numbersIn(t, node, queue), 0, before[queue])
	}
	for _, queue := range []string{"fan.1", "fan.3", "fan.quorum"} {
		wantRun(t, queue, numbersIn(t, node, queue), 0, before["fan"])
	}
	wantRun(t, "worked.quorum", numbersIn(t, node, "worked.quorum"), acked, before["worked.quorum"])
	wantAllAmong(t, node, letterRing...)
	wantAllAmong(t, node, "moving.2", "moved.1")
	wantAllAmong(t, node, shovelRing...)
	harness.Eventually(t, func() error {
		isDelayed := func(row string) bool {
			return strings.HasPrefix(row, "amq.delayed") && strings.HasSuffix(row, fmt.Sprint(" ", circling))
		}
		if rows := admin.rows("name messages", "queues"); !slices.ContainsFunc(rows, isDelayed) {
			return fmt.Errorf("the delayed messages are not among %v", rows)
		}
		return nil
	})

	// It is a cluster like any other.
	site.Nodes[1].Kill()
	wantRun(t, "all.quorum", numbersIn(t, node, "all.quorum"), 0, before["all.quorum"])
	wantOrders(t, node, before["orders"])
	quorumQueue(t, connect(t, node), "new")
	site.Nodes[1].Start()
	wantRun(t, "own.2", numbersIn(t, site.Nodes[1], "own.2"), 0, before["own.2"])
	wantRun(t, "new", numbersIn(t, site.Nodes[1], "new"), 0, 0)
}
