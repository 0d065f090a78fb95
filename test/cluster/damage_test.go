package cluster_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/storage/datadir"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
	"github.com/siltmq/siltmq/test/internal/harness"
)

const (
	logMended  = "mended damaged messages"
	logWaiting = "a damaged message waits for replicas"
	logLost    = "a damaged message was dropped"
)

func damage(node *harness.Broker, numbers ...uint64) {
	for _, n := range numbers {
		node.FlipBit(harness.Body(n, storedSize))
	}
}

func wantLogged(t *testing.T, c *harness.Cluster, text string, want int) {
	t.Helper()
	got := 0
	for _, node := range c.Nodes {
		got += strings.Count(node.Log(), text)
	}
	if got != want {
		t.Fatalf("the nodes logged %q %d times, want %d", text, got, want)
	}
}

// wantNext checks the next deliveries, and leaves them unacknowledged.
func wantNext(t *testing.T, deliveries <-chan amqp.Delivery, from, to uint64) {
	t.Helper()
	for want := from; want < to; want++ {
		if got, intact := harness.Number(harness.Receive(t, deliveries).Body); got != want || !intact {
			t.Fatalf("got message %d (intact: %t), want %d", got, intact, want)
		}
	}
}

func TestLeaderMendsItsMessagesForGood(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	leader := c.Nodes[0]
	damage(leader, 200, 201, 400)
	wantNext(t, client.Subscribe("orders", 0), 0, stored)
	awaitLog(t, leader, logMended)
	wantLogged(t, c, "waits to be rebuilt", 0)

	// The leader's copies are now the only ones.
	for _, node := range c.Others(leader) {
		damage(node, 200, 201, 400)
	}
	backup := t.TempDir()
	operate(t, leader).ctl(0, "backup "+backup)
	leader.Kill()
	leader.Start()
	wantNumbered(t, connect(t, leader), "orders", 0, stored)
	wantLogged(t, c, logLost, 0)

	_, verdict := harness.Run(t, "inspect", "verify", "--json", backup)
	if !strings.Contains(verdict, `"mended":3,"fault_count":3,`) {
		t.Errorf("the backup is to have three damaged records, all mended, and no other fault: %s", verdict)
	}
	restored := harness.New(t)
	check(t, os.CopyFS(restored.DataDir, os.DirFS(backup)))
	restored.Start()
	wantNumbered(t, connect(t, restored), "orders", 0, stored)
}

func TestDamagedLeaderOutlastsALostDisk(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	damage(c.Nodes[0], 200)
	damage(c.Nodes[2], 499) // which also shows that n3 has all
	wiped := c.Nodes[1]
	wiped.Kill()
	wiped.Wipe()
	wantNext(t, client.Subscribe("orders", 0), 0, stored)
	check(t, client.Close())
	afterRegrouping(t, c, wiped.Start, "orders", "definitions")
	wantReplica(t, c, wiped, "orders", 0, stored)
}

func TestReplacementGetsAMessageThatItsLeaderCannotRead(t *testing.T) {
	t.Parallel()
	c, _ := startFilled(t)
	damage(c.Nodes[0], 200)
	damage(c.Nodes[2], 300)
	wiped := c.Nodes[1]
	wiped.Kill()
	wiped.Wipe()
	afterRegrouping(t, c, wiped.Start, "orders", "definitions")
	wantReplica(t, c, wiped, "orders", 0, stored)
	wantLogged(t, c, logLost, 0)
}

func TestEachReplicaHasAnotherMessageDamaged(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	damage(c.Nodes[0], 100, 200)
	damage(c.Nodes[1], 200, 300)
	damage(c.Nodes[2], 300, 100)
	wantNumbered(t, client, "orders", 0, stored)
	wantLogged(t, c, logLost, 0)
}

func TestDamagedMessageWaitsForTheReplicaThatIsDown(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	damage(c.Nodes[0], 200)
	damage(c.Nodes[1], 200)
	damage(c.Nodes[2], 499)
	c.Nodes[2].Stop()
	deliveries := client.Subscribe("orders", 0)
	wantNext(t, deliveries, 0, 200)
	awaitLog(t, c.Nodes[0], logWaiting)
	sendNumbered(client.Sibling(), "orders", stored, stored+1, storedSize) // the leader goes on confirming
	c.Nodes[2].Start()
	wantNext(t, deliveries, 200, stored+1)
	wantLogged(t, c, logLost, 0)
	if n := strings.Count(c.Nodes[0].Log(), logWaiting); n != 1 {
		t.Errorf("the leader said %d times why it waits", n)
	}
}

func TestMessageThatNoReplicaHasIntactIsGivenUpOnce(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		c := harness.StartCluster(t, replicas)
		client := connect(t, c.Nodes[0])
		quorumQueue(t, client, "orders")
		sendNumbered(client, "orders", 0, stored, storedSize)
		for _, node := range c.Nodes {
			damage(node, 200)
		}
		deliveries := client.Subscribe("orders", 0)
		wantNext(t, deliveries, 0, 200)
		wantNext(t, deliveries, 201, stored)
		awaitLog(t, c.Nodes[0], logLost)
		wantLogged(t, c, logLost, 1)
		wantLogged(t, c, "waits to be rebuilt", 0)
	}
}

func TestGetsMovesAndDeadLettersMendToo(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	leader := c.Nodes[0]
	client := connect(t, leader)
	client.DurableQueue("after")
	_, err := client.QueueDeclare("orders", true, false, false, false,
		amqp.Table{"x-queue-type": "quorum", "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "after"})
	check(t, err)
	sendNumbered(client, "orders", 0, 4, storedSize)

	damage(leader, 0)
	first := client.Take("orders")
	if got, intact := harness.Number(first.Body); got != 0 || !intact {
		t.Fatalf("got message %d (intact: %t)", got, intact)
	}
	damage(leader, 0) // the copy, this time
	check(t, first.Reject(false))
	client.AwaitCounts("after", 1, 0)
	damage(leader, 2)
	operate(t, leader).ctl(0, "move orders after", "3 moved")
	wantNumbered(t, client, "after", 0, 4)
	wantLogged(t, c, "waits to be rebuilt", 0)
}

// startPair returns a stopped cluster whose queue has replicas on n1, which is first to be elected, and one other node.
func startPair(t *testing.T) *harness.Cluster {
	t.Helper()
	c := harness.StartCluster(t, 2)
	client := connect(t, c.Nodes[0])
	quorumQueue(t, client, "orders")
	sendNumbered(client, "orders", 0, stored, storedSize)
	for _, node := range c.Nodes {
		node.Kill()
	}
	return c
}

// editReplica changes a stopped node's only quorum queue, as no running broker would.
func editReplica(t *testing.T, node *harness.Broker, edit func(*ledger.Tx, *ledger.Replica)) {
	t.Helper()
	l, err := ledger.Open(datadir.Dir(node.DataDir).Messages(), ledger.Options{})
	check(t, err)
	queues := l.Queues()
	replica := l.Replica(queues[len(queues)-1])
	tx := l.Begin()
	edit(tx, replica)
	_, err = tx.Commit()
	check(t, errors.Join(err, l.Close()))
}

func TestOneOfTwoReplicasIsRebuiltFromTheOther(t *testing.T) {
	t.Parallel()
	c := startPair(t)
	editReplica(t, c.Nodes[0], func(tx *ledger.Tx, r *ledger.Replica) {
		p := tx.Progress(r)
		tx.Apply(r, p.Applied+stored, p.Membership, nil)
		var first ledger.Item
		r.Queue().Lock()
		priority, _, _ := r.Queue().Head()
		r.Queue().Take(priority, &first)
		r.Queue().Unlock()
		tx.Settle(r.Queue(), []ledger.Key{first.Key()})
		r.SetDamaged(true)
	})
	c.Start()
	wantNumbered(t, connect(t, c.Nodes[0]), "orders", 0, stored)
	awaitLog(t, c.Nodes[0], "dropping a replica that its queue goes on without")
	harness.Eventually(t, func() error {
		if _, status := operate(t, c.Nodes[1]).Do(http.MethodGet, nil, "queues", "quorum", "/", "orders", "status"); strings.Count(status, `"voter"`) != 2 {
			return fmt.Errorf("the queue is not back to two voters: %s", status)
		}
		return nil
	})
}

func TestDamagedEntryThatNeverLeftItsLeaderIsDiscarded(t *testing.T) {
	t.Parallel()
	c := startPair(t)
	editReplica(t, c.Nodes[0], func(tx *ledger.Tx, r *ledger.Replica) {
		unapplied, err := tx.Unapplied(r)
		check(t, err)
		p := tx.Progress(r)
		entry := new(queuemachine.Command).Builder(0)
		for n := range uint64(2) {
			entry.Add(&envelope.Envelope{Properties: []byte{0, 0}, Body: harness.Body(stored+n, storedSize)}, qindex.Entry{})
		}
		entries := []raftlog.Entry{{Index: p.Applied + uint64(len(unapplied)) + 1, Term: p.Term, Data: entry.Data()}}
		check(t, tx.Reserve(ledger.LogSize(entries, nil)))
		tx.Append(r, entries)
	})
	damage(c.Nodes[0], stored)
	c.Start()
	wantNumbered(t, connect(t, c.Nodes[0]), "orders", 0, stored)
	awaitLog(t, c.Nodes[0], "discarded unconfirmed entries")
	wantLogged(t, c, logLost, 0)
}

// Applying is not logged, so a kill usually leaves the last entry unapplied.
func TestLastEntryReachesALaggardWholeDespiteDamage(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	laggard := c.Nodes[2]
	client.DurableQueue("classic")
	laggard.Kill()
	sendNumbered(client, "orders", stored, stored+1, storedSize)
	client.SendText("", "classic", "a later write, without which the damage could pass for a torn one")
	for _, node := range c.Others(laggard) {
		node.Kill()
	}
	damage(c.Nodes[0], stored)
	c.Start()
	wantReplica(t, c, laggard, "orders", 0, stored+1)
	wantLogged(t, c, logLost, 0)
}
