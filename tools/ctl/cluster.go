package ctl

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"time"
)

const (
	quorumQueuePath = "queues/quorum/{vhost}/{queue}"
	patternOptions  = "[--vhost-pattern=PATTERN] [--queue-pattern=PATTERN]"
)

var clusterCommands = []command{
	{usage: "join_cluster <seed>", about: "Restart an empty node in the cluster of NAME=HOST:PORT", run: join},
	{
		usage: "forget_cluster_node <member> [--force]", about: "Remove a stopped node, with its classic queues",
		banner: "Removing node {member} from the cluster", run: forget, timeout: recoveryTimeout,
	},
	{usage: "recover_cluster [--confirm]", about: "Go on without a majority that is lost for good", run: recoverCluster, timeout: recoveryTimeout},
	{usage: "drain [<member>]", about: "Move a node's leaders and links to the others", run: draining(http.MethodPut, "Node %s is being drained")},
	{usage: "revive [<member>]", about: "Let a drained node have leaders and links again", run: draining(http.MethodDelete, "Node %s is back in service")},
	{
		usage: "check_if_node_is_quorum_critical", about: "Check that stopping this node would cost no majority",
		run: checking("node-is-quorum-critical", "The node reported no queues with minimum quorum"),
	},
	{
		usage: "await_online_quorum_plus_one", about: "Wait until stopping this node would cost no majority, for up to 120 seconds",
		run: awaitSpareQuorum, timeout: 2 * time.Minute,
	},
	{usage: "quorum_status <queue>", about: "List a quorum queue's replicas", banner: "Status of quorum queue {queue} ...", run: printQuorumStatus},
	{
		usage: "add_member <queue> <member>", about: "Give a quorum queue a replica on a node",
		banner: "Adding a replica for queue {queue} on node {member}...", run: changingReplica(http.MethodPost, "add"),
	},
	{
		usage: "delete_member <queue> <member>", about: "Remove a quorum queue's replica from a node",
		banner: "Removing a replica of queue {queue} on node {member}...", run: changingReplica(http.MethodDelete, "delete"),
	},
	{
		usage: "grow <member> <strategy> " + patternOptions + " [--errors-only]", about: "Add a node's replica to all quorum queues, or the even ones",
		banner: "Growing {strategy} quorum queues on {member}...", run: resizing(http.MethodPost, "grow"),
	},
	{
		usage: "shrink <member> [--errors-only]", about: "Remove all quorum queues' replicas from a node",
		banner: "Shrinking quorum queues on {member}...", run: resizing(http.MethodDelete, "shrink"),
	},
	{
		usage: "rebalance [<type>] " + patternOptions, about: "Even out the leaders of quorum queues",
		banner: "Re-balancing leaders of quorum queues...", run: rebalance,
	},
}

func join(c *call) error {
	if err := c.request(http.MethodPost, "cluster/join", object{"seed": c.values["seed"]}, nil); err != nil {
		return err
	}
	return c.conclude("The node is restarting to join the cluster of %s", c.values["seed"])
}

// draining acts on the node that answers, unless another is named. Here
// --node counts too, since ignoring it would drain the wrong one.
func draining(method, done string) action {
	return func(c *call) error {
		c.values["member"] = cmp.Or(c.values["member"], c.values["node"])
		if c.values["member"] == "" {
			var o overview
			if err := c.get("overview", &o); err != nil {
				return err
			}
			c.values["member"] = o.Node
		}
		if err := c.request(method, "nodes/{member}/drain", nil, nil); err != nil {
			return err
		}
		return c.conclude(done, c.values["member"])
	}
}

func (c *call) printFields(items []object, names ...string) {
	rows := make([][]any, len(items))
	for i, item := range items {
		for _, name := range names {
			rows[i] = append(rows[i], item[name])
		}
	}
	c.printTable(names, rows)
}

func printQuorumStatus(c *call) error {
	var replicas []object
	if err := c.get(quorumQueuePath+"/status", &replicas); err != nil {
		return c.ifMissing(err, exitData, noSuchQueue)
	}
	c.printFields(replicas, "Node Name", "Raft State", "Membership", "Last Log Index", "Commit Index", "Term")
	return nil
}

func changingReplica(method, verb string) action {
	return func(c *call) error {
		return c.ifMissing(c.request(method, quorumQueuePath+"/replicas/"+verb, object{"node": c.values["member"]}, nil), exitData, noSuchQueue)
	}
}

func (c *call) selection() object {
	return object{"vhost_pattern": c.values["vhost-pattern"], "queue_pattern": c.values["queue-pattern"], "strategy": c.values["strategy"]}
}

func resizing(method, verb string) action {
	return func(c *call) error {
		var results []object
		if err := c.request(method, "queues/quorum/replicas/on/{member}/"+verb, c.selection(), &results); err != nil {
			return err
		}
		failed := slices.DeleteFunc(slices.Clone(results), func(r object) bool { return r["result"] == "ok" })
		if c.has("errors-only") {
			results = failed
		}
		c.printFields(results, "vhost", "name", "result")
		if len(failed) > 0 {
			return fail(exitSoftware, "%d of the queues could not %s", len(failed), verb)
		}
		return nil
	}
}

func rebalance(c *call) error {
	if kind := cmp.Or(c.values["type"], "all"); kind != "all" && kind != "quorum" {
		return fail(exitUsage, "<type> must be all or quorum, since only quorum queues can move")
	}
	if err := c.request(http.MethodPost, "rebalance/queues", c.selection(), nil); err != nil {
		return err
	}
	var queues []struct{ Leader string }
	if err := c.get("queues?columns=leader", &queues); err != nil {
		return err
	}
	leads := map[string]int{}
	for _, q := range queues {
		leads[q.Leader]++
	}
	delete(leads, "")
	var rows [][]any
	for _, node := range slices.Sorted(maps.Keys(leads)) {
		rows = append(rows, []any{node, leads[node]})
	}
	c.printTable([]string{"Node name", "Number of quorum queues"}, rows)
	return nil
}
