//go:build soak

package cluster_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func kill(nodes ...*harness.Broker) {
	for _, node := range nodes {
		node.Kill()
	}
}

func startTogether(nodes ...*harness.Broker) {
	for _, node := range nodes {
		node.Launch()
	}
	for _, node := range nodes {
		node.Await()
	}
}

// spreadQueues declares quorum queues through each node in turn, and fills each with 20 messages.
func spreadQueues(t *testing.T, c *harness.Cluster, count int) (names []string) {
	t.Helper()
	for i := range count {
		client, name := connect(t, c.Nodes[i%len(c.Nodes)]), fmt.Sprintf("q%02d", i)
		quorumQueue(t, client, name)
		sendNumbered(client, name, 0, 20, 16)
		names = append(names, name)
	}
	return names
}

// place gives a queue just these replicas.
func (o operator) place(c *harness.Cluster, queue string, nodes ...string) {
	o.t.Helper()
	for _, node := range nodes {
		o.ctl(0, "add_member "+queue+" "+node)
	}
	for _, node := range c.Nodes {
		if !strings.Contains(strings.Join(nodes, " "), node.Name) {
			o.ctl(0, "delete_member "+queue+" "+node.Name)
		}
	}
	o.awaitVoters(queue, len(nodes))
}

// awaitLevel waits until all replicas of a queue have its whole log.
func (o operator) awaitLevel(queue string) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		status, answer := o.Do(http.MethodGet, nil, "queues", "quorum", "/", queue, "status")
		last := map[string]bool{}
		for _, rest := range strings.Split(answer, `"Last Log Index":`)[1:] {
			last[rest[:strings.IndexAny(rest, ",}")]] = true
		}
		if status != http.StatusOK || len(last) != 1 {
			return fmt.Errorf("the replicas of %s differ: %s", queue, answer)
		}
		return nil
	})
}

func TestForgettingTwoOfFiveLeavesNoQueueWithoutALeader(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 5)
	admin, queues := operate(t, c.Nodes[0]), spreadQueues(t, c, 10)
	admin.place(c, "q00", "n1", "n4", "n5")
	admin.awaitLevel("q00")
	c.Nodes[3].Stop()
	c.Nodes[4].Stop()
	admin.sees("true, true, true, false, false", "running", "nodes")

	// n5 could still come back after the first. Its queues then have n4 among their voters, and no leader.
	admin.ctl(0, "forget_cluster_node n4")
	admin.ctl(70, "forget_cluster_node n5", "'q00' in vhost '/'")
	admin.ctl(0, "forget_cluster_node n5 --force", quorumLine("q00", "goes on from its replica on n1"))
	for _, queue := range queues {
		admin.awaitVoters(queue, 3)
	}
	c.Nodes[0].Kill()
	for _, queue := range queues {
		wantNumbered(t, connect(t, c.Nodes[1]), queue, 0, 20)
	}
}

func TestAQueueWaitsForAMemberThatMayHaveALaterReplica(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 5)
	admin, client := operate(t, c.Nodes[0]), connect(t, c.Nodes[3])
	sizedQueue(t, client, "q", 2)
	admin.place(c, "q", "n4", "n5")
	sendNumbered(client, "q", 0, 20, 16)
	c.Nodes[3].Kill()
	c.Nodes[4].Kill()
	admin.sees("true, true, true, false, false", "running", "nodes")

	admin.ctl(70, "forget_cluster_node n4", "may never have a majority again: 'q'")
	admin.ctl(0, "forget_cluster_node n4 --force", quorumLine("q", "stays down"))
	admin.ctl(70, "recover_cluster --confirm", "node 'n5' cannot be asked")
	c.Nodes[4].Start()
	admin.ctl(0, "recover_cluster --confirm", quorumLine("q", "goes on from its replica on n5"))
	wantNumbered(t, connect(t, c.Nodes[0]), "q", 0, 20)
}

func TestEachGroupIsRecoveredFromItsMostAdvancedSurvivor(t *testing.T) {
	t.Parallel()
	const deep = 30000
	c := harness.StartCluster(t, 5)
	n1, n2, n3, n4, n5 := c.Nodes[0], c.Nodes[1], c.Nodes[2], c.Nodes[3], c.Nodes[4]
	client, admin := connect(t, n1), operate(t, n1)
	for queue, nodes := range map[string]string{"a": "n1 n2 n3 n4", "b": "n1 n2 n4 n5", "whole": "n1 n2 n5"} {
		quorumQueue(t, client, queue)
		admin.place(c, queue, strings.Fields(nodes)...)
		sendNumbered(client, queue, 0, 10, 16)
		admin.awaitLevel(queue)
	}

	// n2 misses the end of a. n1 misses that of b, and a queue's definition.
	n2.Kill()
	sendNumbered(client, "a", 10, deep, 16)
	kill(n1, n3, n4, n5)
	startTogether(n2, n4, n5)
	client = connect(t, n2)
	sendNumbered(client, "b", 10, 40, 16)
	client.DurableQueue("late")
	kill(n2, n4, n5)
	startTogether(n1, n2)

	admin = operate(t, n1)
	admin.ctl(0, "recover_cluster --confirm", "goes on with n1, n2.", "The definitions are those of n2",
		quorumLine("a", "goes on from its replica on n1, which has about 30000 "), quorumLine("b", "goes on from its replica on n2"))
	admin.sees("a, b, late, whole", "name", "queues")
	client = connect(t, n1)
	sendNumbered(client, "a", deep, deep+10, 16)
	sendNumbered(client, "b", 40, 50, 16)

	// Each queue is read from the survivor that was behind, after a crash.
	for queue, ahead := range map[string]string{"a": "n1", "b": "n2"} {
		admin.awaitVoters(queue, 2)
		admin.ctl(0, "delete_member "+queue+" "+ahead)
	}
	kill(n1, n2)
	startTogether(n1, n2)
	wantNumbered(t, connect(t, n1), "a", 0, deep+10)
	wantNumbered(t, connect(t, n1), "b", 0, 50)
	wantNumbered(t, connect(t, n1), "whole", 0, 10)
}

func TestAnInterruptedRecoveryIsFinishedByRepeatingIt(t *testing.T) {
	for _, after := range []string{"being recovered by force", "only voter of a group", "revived a quorum queue"} {
		t.Run(after, func(t *testing.T) {
			c := harness.StartCluster(t, 5)
			survivors, client := c.Nodes[:2], connect(t, c.Nodes[0])
			var queues []string
			for i := range 40 {
				queues = append(queues, fmt.Sprint("q", i))
				sizedQueue(t, client, queues[i], 5)
				sendNumbered(client, queues[i], 0, 20, 16)
			}
			kill(c.Nodes[2:]...)
			operate(t, survivors[1]).sees("true, true, false, false, false", "running", "nodes")
			operate(t, survivors[0]).sees("true, true, false, false, false", "running", "nodes")
			answered := make(chan struct{})
			go func(url string) {
				defer close(answered)
				if response, err := http.Post(url+"/api/cluster/recover", "application/json", strings.NewReader(`{"confirm":true}`)); err == nil {
					_ = response.Body.Close()
				}
			}(survivors[0].HTTPURL)
			for deadline := time.Now().Add(harness.Patience); !strings.Contains(survivors[0].Log()+survivors[1].Log(), after); time.Sleep(100 * time.Microsecond) {
				if time.Now().After(deadline) {
					t.Fatalf("nobody logged %q", after)
				}
			}
			kill(survivors...)
			<-answered
			startTogether(survivors...)

			code, output := harness.Run(t, "ctl", "--url", operate(t, survivors[1]).url, "recover_cluster", "--confirm")
			if code != 0 && !strings.Contains(output, "nothing to recover") { // the kill may have come late
				t.Fatalf("exit code %d: %s", code, output)
			}
			t.Logf("the repeat revived %d queues", strings.Count(output, "Quorum queue"))
			for _, queue := range queues {
				wantNumbered(t, connect(t, survivors[1]), queue, 0, 20)
			}
			operate(t, survivors[0]).sees("n1, n2", "name", "nodes")
		})
	}
}

func TestAMajorityThatWasOnlyCutOffStopsWhenItIsTold(t *testing.T) {
	t.Parallel()
	c, network := startOnNetwork(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	client, admin := connect(t, n1), operate(t, n1)
	quorumQueue(t, client, "q")
	sendNumbered(client, "q", 0, 10, 16)
	network.isolate(n1)
	admin.sees("true, false, false", "running", "nodes")
	admin.ctl(0, "recover_cluster --confirm", "goes on with n1.")
	connect(t, n2).SendText("", "q", "of the other history")

	// n3 can hear of it only from n2.
	network.heal()
	network.part(n1, n3)
	wantDismissed(t, n2)
	wantDismissed(t, n3)
	wantNumbered(t, connect(t, n1), "q", 0, 10)
}

func TestAcknowledgingALostMessageRemovesNoNewOne(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	sizedQueue(t, connect(t, c.Nodes[2]), "q", 1)
	holder, admin := connect(t, c.Nodes[0]), operate(t, c.Nodes[0])
	holder.SendText("", "q", "lost")
	held := holder.Take("q")
	c.Nodes[2].Kill()
	admin.sees("true, true, false", "running", "nodes")
	admin.ctl(0, "forget_cluster_node n3 --force")

	other := connect(t, c.Nodes[1])
	other.SendText("", "q", "new")
	fresh := other.Take("q")
	check(t, held.Ack(false))
	holder.Send("", "q", amqp.Publishing{Body: []byte("after the ack")})
	check(t, fresh.Nack(false, true))
	other.AwaitCounts("q", 2, 0)
	other.WantDrained("q", "new*", "after the ack")
}
