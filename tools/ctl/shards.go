package ctl

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	shardedPath   = "sharded-queues/{vhost}/{name}"
	noSuchSharded = "No sharded queue '{name}' was found in vhost '{vhost}'"

	handoverPoll   = 200 * time.Millisecond
	handoverReport = 5 * time.Second
)

var shardCommands = []command{
	{
		usage: "shard create <name> --shards=N [--replicas=N] [--weight=N] [--hash-header=HEADER] [--hash-property=PROPERTY]",
		about: "Make a hash exchange, and quorum queues behind it", run: createShards,
	},
	{usage: "shard resize <name> --shards=N [--weight=N] [--wait]", about: "Change the number of shards, keeping each key's order", run: resizeShards},
	{usage: "shard status <name>", about: "Show the shards, and what a resize waits for", run: printShardStatus},
	{
		usage: "shard list [<column>...]", about: "List sharded queues", banner: "Listing sharded queues for vhost {vhost} ...",
		list: &listing{
			path: "sharded-queues/{vhost}", derive: markUnknown, columns: "name shards=shard_count replicas state messages consumers",
			more: "messages_ready messages_unacknowledged messages_held hash_header hash_property",
		},
	},
	{
		usage: "shard delete <name>", about: "Delete a sharded queue, with its messages",
		run: func(c *call) error {
			if err := c.delete(shardedPath); err != nil {
				return c.ifMissing(err, exitData, noSuchSharded)
			}
			return c.conclude("Deleted sharded queue '%s'", c.values["name"])
		},
	},
}

// shardRequest holds only the options that were given, so that the broker sees and refuses a zero.
func (c *call) shardRequest() (body object, err error) {
	body = object{}
	for _, name := range []string{"shards", "replicas", "weight"} {
		if c.has(name) {
			body[name], err = c.integer(name)
			if err != nil {
				return nil, err
			}
		}
	}
	for _, name := range []string{"hash-header", "hash-property"} {
		if c.has(name) && c.values[name] == "" {
			return nil, fail(exitUsage, "--%s is empty", name)
		} else if c.has(name) {
			body[strings.ReplaceAll(name, "-", "_")] = c.values[name]
		}
	}
	return body, nil
}

func createShards(c *call) error {
	body, err := c.shardRequest()
	if err == nil {
		err = c.put(shardedPath, body)
	}
	if err != nil {
		return err
	}
	name := c.values["name"]
	shards := body["shards"].(int)
	queues := fmt.Sprintf("'%s.0'", name)
	if shards > 1 {
		queues += fmt.Sprintf(" to '%s.%d'", name, shards-1)
	}
	return c.conclude("Publish to exchange '%s', and consume from %s", name, queues)
}

func resizeShards(c *call) error {
	body, err := c.shardRequest()
	if err == nil {
		err = c.request(http.MethodPost, shardedPath+"/resize", body, nil)
	}
	if err != nil {
		return c.ifMissing(err, exitData, noSuchSharded)
	}
	if !c.has("wait") {
		return c.conclude("Resizing '%s' to %v; 'shard status' shows the handover", c.values["name"], shardsText(body["shards"]))
	}
	if err := c.awaitHandover(); err != nil {
		return err
	}
	return c.conclude("Resized '%s' to %v", c.values["name"], shardsText(body["shards"]))
}

func shardsText(count any) string {
	if fmt.Sprint(count) == "1" {
		return "1 shard"
	}
	return fmt.Sprint(count, " shards")
}

// awaitHandover has no limit but --timeout, since a backlog may take hours to drain.
func (c *call) awaitHandover() error {
	started := time.Now()
	report := started.Add(time.Second)
	for {
		var sharded struct {
			Resize *struct {
				WaitsFor []string `json:"waits_for"`
			}
		}
		if err := c.get(shardedPath, &sharded); err != nil || sharded.Resize == nil {
			return c.ifMissing(err, exitData, noSuchSharded)
		}
		waits := strings.Join(sharded.Resize.WaitsFor, "; ")
		if c.has("timeout") && time.Since(started) > c.timeout {
			return fail(exitTimeout, "the handover goes on after %s seconds, and waits for: %s", secondsText(c.timeout), waits)
		}
		if time.Now().After(report) {
			c.inform("Waiting for: " + waits)
			report = time.Now().Add(handoverReport)
		}
		time.Sleep(handoverPoll)
	}
}

func printShardStatus(c *call) error {
	var sharded object
	if err := c.get(shardedPath, &sharded); err != nil {
		return c.ifMissing(err, exitData, noSuchSharded)
	}
	if c.wantsJSON() {
		c.line(jsonText(sharded))
		return nil
	}
	hashed := "the routing key"
	for _, kind := range []string{"header", "property"} {
		if name := sharded["hash_"+kind]; name != nil {
			hashed = fmt.Sprintf("%s '%v'", kind, name)
		}
	}
	c.inform(fmt.Sprintf("Sharded queue '%v' in vhost '%v' is %v: %s, by %s",
		sharded["name"], sharded["vhost"], sharded["state"], shardsText(sharded["shard_count"]), hashed))
	shards, _ := sharded["shards"].([]any)
	rows := make([][]any, len(shards))
	for i, shard := range shards {
		if counts, ok := shard.(object); ok {
			markUnknown(counts)
		}
		rows[i] = shardRow(shard)
	}
	if !c.has("formatter") { // this many columns are unreadable between tabs
		c.values["formatter"] = "pretty_table"
	}
	c.printTable(strings.Fields("shard state share ready unacked held consumers in/s out/s leader replicas"), rows)
	if resize := sharded["resize"]; resize != nil {
		since, _ := time.Parse(time.RFC3339, fmt.Sprint(field(resize, "since")))
		c.inform(fmt.Sprintf("The resize from %v to %v began at %s, and waits for:", field(resize, "from"), field(resize, "to"), since.Format(time.RFC3339)))
		waits, _ := field(resize, "waits_for").([]any)
		for _, wait := range waits {
			c.inform(fmt.Sprint("  ", wait))
		}
	}
	return nil
}

func shardRow(shard any) []any {
	state := fmt.Sprint(field(shard, "state"))
	if served := field(shard, "queue_state"); served != "running" {
		state += fmt.Sprint(", ", served)
	}
	members, _ := field(shard, "members").([]any)
	online, _ := field(shard, "online").([]any)
	replicas := joinEach(members, ", ", func(node any) string {
		if slices.Contains(online, node) {
			return fmt.Sprint(node)
		}
		return fmt.Sprint(node, " (offline)")
	})
	rate := func(counter string) string {
		return fmt.Sprintf("%.1f", number(shard, "message_stats."+counter+"_details.rate"))
	}
	return []any{
		field(shard, "name"), state, fmt.Sprintf("%.1f%%", 100*number(shard, "share")),
		field(shard, "messages_ready"), field(shard, "messages_unacknowledged"), field(shard, "messages_held"), field(shard, "consumers"),
		rate("publish"), rate("deliver_get"), field(shard, "leader"), replicas,
	}
}
