package cluster_test

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestAPIShowsOtherNodesClients(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1, n2, n3 := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	admin := operate(t, n1)
	for user, tag := range map[string]string{"ann": "management", "mo": "monitoring"} {
		admin.Put(harness.Object{"password": "secret", "tags": tag}, "users", user)
		admin.Permit("/", user, ".*", ".*", ".*")
	}
	guest := connect(t, n2)
	guest.DurableQueue("q")
	guest.SendText("", "q", "one", "two")
	anns := harness.Connect(t, harness.As(t, n3.URL, "ann", "secret", "/"))
	closed := anns.NotifyClose(make(chan *amqp.Error, 1))
	harness.Receive(t, anns.Subscribe("q", 1))

	ann, mo := operateAs(t, n1, "ann", "secret"), operateAs(t, n1, "mo", "secret")
	admin.sees("n2 guest, n3 ann", "node user", "connections")
	admin.sees("n2 guest, n3 ann", "node user", "channels")
	admin.sees("q n3", "queue.name channel_details.node", "consumers")
	admin.sees("n2 running 1 1 1", "node state messages_ready messages_unacknowledged consumers", "queues", "/", "q")
	admin.sees("2 2 2 2", "object_totals.connections object_totals.channels message_stats.publish queue_totals.messages", "overview")
	admin.sees("2", "message_stats.publish_in", "exchanges", "/", "amq.default")
	admin.sees("2 running", "message_stats.publish cluster_state.n3", "vhosts")
	for _, node := range c.Nodes {
		// The metrics are beside /api, not under it.
		response, err := http.Get(operate(t, node).url + "/metrics")
		check(t, err)
		metrics, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		if counted := strings.Contains(string(metrics), "\nrabbitmq_queue_messages 2\n"); counted != (node == n2) {
			t.Errorf("%s counts the messages on n2: %t", node.Name, counted)
		}
	}
	ann.sees("n3 ann", "node user", "connections")
	ann.sees("1 []", "object_totals.connections listeners", "overview")

	names := admin.rows("name", "connections")
	ann.gets(http.StatusNotFound, http.MethodDelete, "connections", names[0])
	mo.gets(http.StatusUnauthorized, http.MethodDelete, "connections", names[0])
	ann.gets(http.StatusNoContent, http.MethodDelete, "connections", names[1])
	if reason := harness.Receive(t, closed); reason.Code != amqp.ConnectionForced {
		t.Errorf("the connection ended with %v", reason)
	}
	admin.sees("n2 guest", "node user", "connections")

	for _, path := range []string{"global-parameters", "definitions"} {
		if answer := admin.gets(http.StatusOK, http.MethodGet, path); strings.Contains(answer, "internal_cluster_members") {
			t.Errorf("%s shows the members: %s", path, answer)
		}
	}
	admin.gets(http.StatusNotFound, http.MethodGet, "global-parameters", "internal_cluster_members")

	// A frozen node still takes connections, and then says nothing.
	n2.Pause()
	defer n2.Resume()
	if got := admin.rows("name running", "nodes"); !slices.Equal(got, []string{"n1 true", "n2 false", "n3 true"}) {
		t.Errorf("with n2 frozen, the nodes are %q", got)
	}
	admin.sees("n2 down", "node state", "queues", "/", "q")
	connect(t, n1).DurableQueue("here")
	for option, want := range map[string]string{"--offline": "q", "--online": "here", "--local": "here"} {
		if _, output := harness.Run(t, "ctl", "--url", admin.url, "-s", "list_queues", "name", option); strings.TrimSpace(output) != want {
			t.Errorf("list_queues %s printed %q, want %q", option, output, want)
		}
	}
}

func TestOperatorMovesReplicasAndLeaders(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3)
	n1 := c.Nodes[0]
	admin := operate(t, n1)
	admin.sees("n1 true, n2 true, n3 true", "name running", "nodes")
	client := connect(t, n1)
	for _, name := range []string{"a", "b", "c"} {
		quorumQueue(t, client, name)
	}
	client.DurableQueue("plain")
	sendNumbered(client, "a", 0, 20, 100)
	voters := func() {
		t.Helper()
		for _, name := range []string{"a", "b", "c"} {
			admin.sees("voter, voter, voter", "Membership", "queues", "quorum", "/", name, "status")
		}
	}
	voters()
	admin.sees("quorum running [n1 n2 n3] [n1 n2 n3]", "type state members online", "queues", "/", "a")
	admin.ctl(0, "check_if_node_is_quorum_critical")
	admin.ctl(0, "rebalance all", "n1\t1\nn2\t1\nn3\t1\n")

	admin.ctl(0, "drain", "n1")
	admin.ctl(0, "cluster_status", "Node: n1, status: marked for maintenance", "Node: n3, interface")
	admin.ctl(0, "rebalance")
	if leaders := admin.rows("leader", "queues"); slices.Contains(leaders, "n1") {
		t.Errorf("a drained node is among the leaders %q", leaders)
	}
	admin.ctl(0, "revive")
	admin.ctl(0, "-n n2 drain", "n2")
	admin.sees("false, true, false", "being_drained", "nodes")
	admin.ctl(0, "revive n2")

	admin.ctl(0, "delete_member a n3")
	admin.sees("[n1 n2]", "members", "queues", "/", "a")
	admin.ctl(69, "check_if_node_is_quorum_critical", "1 of the quorum queues")
	admin.ctl(0, "add_member a n3")
	voters()
	admin.ctl(0, "shrink n3", "/\ta\tok\n/\tb\tok\n/\tc\tok\n")
	// At once, as a script would go on.
	if members := admin.rows("members", "queues"); !slices.Equal(members, []string{"[n1 n2]", "[n1 n2]", "[n1 n2]", "<nil>"}) {
		t.Errorf("after shrink the members are %q", members)
	}
	admin.ctl(0, "grow n3 even", "/\ta\tok\n/\tb\tok\n/\tc\tok\n")
	voters()
	admin.ctl(0, "quorum_status a", "\tleader\tvoter\t", "\tfollower\tvoter\t")
	admin.ctl(70, "add_member plain n2", "not a quorum queue")
	admin.ctl(70, "add_member a n9", "no node 'n9'")
	admin.ctl(70, "forget_cluster_node n3", "is running")
	admin.ctl(70, "join_cluster n1=localhost:1", "in a cluster with others")
	wantNumbered(t, client, "a", 0, 20)

	c.Nodes[2].Kill()
	admin.sees("running [n1 n2 n3] [n1 n2]", "state members online", "queues", "/", "b")
	admin.ctl(0, "forget_cluster_node n3")
	admin.sees("n1, n2", "name", "nodes")
	admin.sees("running [n1 n2]", "state members", "queues", "/", "b")
	c.Nodes[1].Kill()
	admin.sees("minority [n1]", "state online", "queues", "/", "b")
}

func TestLoneNodeImportsQuorumQueues(t *testing.T) {
	t.Parallel()
	admin := operate(t, harness.Start(t, "--node-name", "solo"))
	var definitions harness.Object
	check(t, json.Unmarshal([]byte(`{
		"global_parameters": [{"name": "internal_cluster_members", "value": {}}],
		"queues": [{"name": "q", "vhost": "/", "durable": true, "arguments": {"x-queue-type": "quorum"}}]}`), &definitions))
	if status, answer := admin.Do(http.MethodPost, definitions, "definitions"); status/100 != 2 || strings.Contains(answer, "internal_cluster_members") {
		t.Fatalf("the import gave %d %s", status, answer)
	}
	admin.sees("quorum running solo solo [solo] [solo]", "type state node leader members online", "queues")
	admin.ctl(0, "check_if_node_is_quorum_critical")
	admin.ctl(70, "drain", "not in a cluster")
	admin.ctl(70, "delete_member q solo", "last replica")
}

func TestAlarmsNameTheirNode(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 2)
	c.Nodes[1].Flags = append(c.Nodes[1].Flags, "--disk-free-limit", "1000000GB")
	c.Start()
	admin := operate(t, c.Nodes[0])
	admin.sees(`{"alarms":[{"node":"n2","resource":"disk"}],"reason":"The node is low on disk on n2","status":"failed"}`+"\n", "", "health", "checks", "alarms")
	admin.ctl(0, "check_local_alarms")
	admin.ctl(0, "alarms", "Low on disk on node n2")
}
