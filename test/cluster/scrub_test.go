package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestScrubMendsLeaderAndFollowerBeforeAnyConsumer(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, "--scrub-interval", "50ms", "--scrub-rate", "100MB")
	leader, follower, third := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	client := connect(t, leader)
	quorumQueue(t, client, "orders")
	sendNumbered(client, "orders", 0, stored, storedSize)
	damage(leader, 100, 101)
	damage(follower, 300)
	for node, mended := range map[*harness.Broker]int{leader: 2, follower: 1} {
		harness.Eventually(t, func() error {
			if got := operate(t, node).rows("damage.mended_messages damage.damaged_messages", "nodes", node.Name); got[0] != fmt.Sprint(mended, " 0") {
				return fmt.Errorf("%s has mended, and has yet to mend: %s", node.Name, got)
			}
			return nil
		})
		awaitLog(t, node, `which are now mended; check the disk" queue=orders`)
	}

	// The mended copies become the only ones.
	for _, node := range c.Nodes {
		node.Stop()
		node.Flags = append(node.Flags, "--scrub-interval", "0")
	}
	damage(leader, 300)
	damage(follower, 100, 101)
	damage(third, 100, 101, 300)
	c.Start()
	wantNumbered(t, connect(t, leader), "orders", 0, stored)
	wantLogged(t, c, logLost, 0)
}

func TestScrubGivesUpNoMessage(t *testing.T) {
	t.Parallel()
	c, client := startFilled(t)
	for _, node := range c.Nodes {
		damage(node, 200)
	}
	for _, node := range c.Nodes {
		harness.Eventually(t, func() error { // a follower may have yet to apply it
			if code, output := harness.Run(t, "ctl", "--url", operate(t, node).url, "scrub"); code != 65 || !strings.Contains(output, "Queue 'orders' in vhost '/': 1 damaged") {
				return fmt.Errorf("exit code %d: %s", code, output)
			}
			return nil
		})
	}
	sendNumbered(client, "orders", stored, stored+1, storedSize) // which is committed after any removal
	client.AwaitCounts("orders", stored+1, 0)
	wantLogged(t, c, logLost, 0)

	deliveries := client.Subscribe("orders", 0)
	wantNext(t, deliveries, 0, 200)
	wantNext(t, deliveries, 201, stored+1)
	wantLogged(t, c, logLost, 1)
	operate(t, c.Nodes[0]).ctl(0, "scrub", "still queued: 0")
}

func TestScrubOfALoneNodeNamesTheQueuesAndSparesDeadRecords(t *testing.T) {
	t.Parallel()
	node := harness.Start(t)
	client := connect(t, node)
	admin := operate(t, node)
	client.DurableQueue("invoices")
	quorumQueue(t, client, "orders")
	sendNumbered(client, "invoices", 0, 10, storedSize)
	sendNumbered(client, "orders", 10, 20, storedSize)
	check(t, client.Take("invoices").Ack(false))
	client.AwaitCounts("invoices", 9, 0)
	damage(node, 0)
	admin.ctl(0, "scrub --rate 50MB", "in 1 files", "Newly damaged messages: 0")
	awaitLog(t, node, "cost no queued message")
	if _, findings := admin.Do(http.MethodGet, nil, "doctor"); strings.Contains(findings, "damage") {
		t.Fatalf("rot in a dead record is a finding: %s", findings)
	}

	damage(node, 4, 5, 15)
	admin.ctl(65, "scrub", "Queue 'invoices' in vhost '/': 2 damaged", "Queue 'orders' in vhost '/': 1 damaged")
	awaitLog(t, node, `no intact copy here" queue=invoices messages=2`)
	awaitAnswer(t, admin.url+"/api/doctor", http.StatusOK, `"code":"damaged_messages"`)
	awaitAnswer(t, admin.url+"/metrics", http.StatusOK, "siltmq_store_damaged_messages 3")
	node.Stop()
	node.Start()
	operate(t, node).ctl(0, "store_status", "Queue 'invoices' in vhost '/': 2 damaged")
	client = connect(t, node)
	client.AwaitCounts("invoices", 9, 0)
	client.AwaitCounts("orders", 10, 0)
	operate(t, node).ctl(64, "scrub --rate fast", "--rate must be a size")
}
