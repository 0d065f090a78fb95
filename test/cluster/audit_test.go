package cluster_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// events returns the audit's, oldest first, as "type name node messages".
func (o operator) events(kinds ...string) (rows []string) {
	o.t.Helper()
	var found struct{ Events []harness.Object }
	check(o.t, json.Unmarshal([]byte(o.gets(http.StatusOK, http.MethodGet, "audit")), &found))
	for _, e := range slices.Backward(found.Events) {
		if slices.Contains(kinds, e["type"].(string)) {
			rows = append(rows, fmt.Sprint(e["type"], " ", e["name"], " ", e["node"], " ", e["messages"]))
		}
	}
	return rows
}

func TestATransientQueueThatGoesWithItsNodeIsRecordedWithItsMessages(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	home, other := c.Nodes[0], c.Nodes[1]
	owner := connect(t, home)
	q := unloggedQueue(t, home, owner)
	owner.SendText("", q, "a", "b")
	harness.Eventually(t, func() error { // the count is the last that the others heard
		for _, node := range c.Nodes[1:] {
			if shown := operate(t, node).gets(http.StatusOK, http.MethodGet, "queues", "/", q); !strings.Contains(shown, `"messages":2,`) {
				return fmt.Errorf("%s shows %s", node.Name, shown)
			}
		}
		return nil
	})
	home.Kill()
	want := regexp.MustCompile(`(?m)^queue.deleted ` + regexp.QuoteMeta(q) + ` n\d 2$`)
	harness.Eventually(t, func() error {
		if got := strings.Join(operate(t, other).events("queue.deleted"), "\n"); !want.MatchString(got) {
			return fmt.Errorf("the audit has %q", got)
		}
		return nil
	})
}

func TestAnyNodeFindsEachEventOnceAndTracesForAll(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	admin := operate(t, n1)
	listener := connect(t, n1)
	quorumQueue(t, listener, "events")
	check(t, listener.QueueBind("events", "vhost.deleted", "amq.rabbitmq.event", false, nil))
	admin.Put(nil, "vhosts", "v")
	client := harness.Connect(t, harness.As(t, n2.URL, "guest", "guest", "v"))
	quorumQueue(t, client, "q")
	client.DurableQueue("copies")
	check(t, client.QueueBind("copies", "#", "amq.rabbitmq.trace", false, nil))

	operate(t, n3).ctl(0, "trace_on -p v")
	sendNumbered(client, "q", 0, 1, bodySize)
	if d := client.Sibling().Subscribe("copies", 1); harness.Receive(t, d).Headers["node"] != "n2" {
		t.Error("the copy does not name the publisher's node")
	}
	admin.ctl(0, "trace_off -p v")
	admin.ctl(0, "purge_queue -p v q")
	sendNumbered(client, "q", 0, 20, bodySize)
	operate(t, n3).Delete("vhosts", "v")

	d := harness.Receive(t, listener.Subscribe("events", 1))
	if got := fmt.Sprint(d.Headers["name"], " ", d.Headers["node"], " ", d.Headers["messages"]); got != "v n3 21" {
		t.Errorf("the event is of %s", got)
	}
	const want = "queue.purged q n1 1, queue.deleted q n3 20, queue.deleted copies n3 1, vhost.deleted v n3 21"
	for _, node := range c.Nodes {
		got := operate(t, node).events("queue.purged", "queue.deleted", "vhost.deleted")
		slices.Sort(got)
		if !slices.Equal(got, slices.Sorted(strings.SplitSeq(want, ", "))) {
			t.Errorf("%s finds %q", node.Name, got)
		}
	}
	n3.Kill()
	admin.sees("true, true, false", "running", "nodes")
	admin.ctl(0, "audit", "the events of n3 are missing")
}
