package cluster_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// shardsShown is the part of a sharded queue's status that these tests read.
type shardsShown struct {
	State    string
	Messages int
	Held     int `json:"messages_held"`
	Shards   []shardShown
}

type shardShown struct {
	Name, Leader string
	Share        float64
	Members      []string
}

// awaitShards waits until the status of a sharded queue passes.
func (o operator) awaitShards(name string, passes func(shardsShown) bool) (shown shardsShown) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		status, answer := o.Do(http.MethodGet, nil, "sharded-queues", "/", name)
		if shown = (shardsShown{}); status != http.StatusOK || json.Unmarshal([]byte(answer), &shown) != nil || !passes(shown) {
			return fmt.Errorf("the status is %d %s", status, answer)
		}
		return nil
	})
	return shown
}

func isSettled(s shardsShown) bool { return s.State == "running" }

// walkThrough returns a function that runs the page's next command, which must print all of mentions.
func walkThrough(o operator, page string) func(mentions ...string) {
	text, err := os.ReadFile(page)
	check(o.t, err)
	var lines []string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(string(text), -1) {
		lines = append(lines, strings.Split(block[1], "\n")...)
	}
	o.t.Cleanup(func() {
		if len(lines) > 0 && !o.t.Failed() {
			o.t.Errorf("these commands of %s were not run: %q", page, lines)
		}
	})
	return func(mentions ...string) {
		o.t.Helper()
		if len(lines) == 0 || !strings.HasPrefix(lines[0], "siltmq ctl ") {
			o.t.Fatalf("%s goes on with %q, want a ctl command", page, lines)
		}
		o.ctl(0, strings.TrimPrefix(lines[0], "siltmq ctl "), mentions...)
		lines = lines[1:]
	}
}

func TestShardingWalkThrough(t *testing.T) {
	t.Parallel()
	const name, keys = "inventory.queue", 60
	nodes := harness.StartCluster(t, 4).Nodes
	o, c := operate(t, nodes[0]), connect(t, nodes[0])
	o.sees("true, true, true, true", "running", "nodes")
	next := walkThrough(o, "../../docs/guide/sharding.md")
	publish := func() {
		for key := range keys {
			c.SendText(name, "order-"+strconv.Itoa(key), "event")
		}
	}

	next("'inventory.queue.0' to 'inventory.queue.3'")
	leads, holds, ring := map[string]int{}, map[string]int{}, 0.0
	reported := func(s shardsShown) bool { // leaders report their replicas a moment after they start
		return isSettled(s) && !slices.ContainsFunc(s.Shards, func(shard shardShown) bool { return len(shard.Members) == 0 })
	}
	for _, shard := range o.awaitShards(name, reported).Shards {
		leads[shard.Leader]++
		ring += shard.Share
		for _, node := range shard.Members {
			holds[node]++
		}
	}
	if !maps.Equal(leads, map[string]int{"n1": 1, "n2": 1, "n3": 1, "n4": 1}) || !maps.Equal(holds, map[string]int{"n1": 3, "n2": 3, "n3": 3, "n4": 3}) {
		t.Errorf("the nodes lead %v shards and hold %v replicas, want one and three each", leads, holds)
	}
	if math.Abs(ring-1) > 1e-6 {
		t.Errorf("the shares add up to %v", ring)
	}
	next("4 shards", "inventory.queue.3", "active", "%", "n4")

	publish()
	next("Resizing")
	publish()
	o.awaitShards(name, func(s shardsShown) bool { return s.Messages == 2*keys && s.Held > 0 && s.Held < keys/2 })
	next("joining", "from 4 to 5", "no consumer")
	o.ctl(70, "shard resize inventory.queue --shards 6", "resiz")

	for shard := range 5 {
		deliveries := c.Sibling().Subscribe(name+"."+strconv.Itoa(shard), 100)
		go func() { // it ends with the test's connection
			for d := range deliveries {
				_ = d.Ack(false) // a failure leaves messages, which is noticed below
			}
		}()
	}
	o.awaitShards(name, func(s shardsShown) bool { return isSettled(s) && len(s.Shards) == 5 && s.Messages == 0 })
	publish()
	next("Resized 'inventory.queue' to 3 shards")
	o.sees("inventory.queue.0, inventory.queue.1, inventory.queue.2", "name", "queues")
	next("inventory.queue\t3\t3\t")

	next("Deleted")
	o.sees("", "name", "queues")
	if c.HasExchange(name) {
		t.Error("the exchange outlived the delete")
	}
}

func TestShardCommandsRefuseWithTheReason(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	o := operate(t, b)
	o.ctl(0, "add_vhost v")
	o.ctl(0, "shard create q -p v --shards 2 --weight 3 --hash-header order --formatter json", `"result":"ok"`)
	o.ctl(0, "shard create q -p v --shards 2 --weight 3 --hash-header order")
	o.ctl(0, "shard status q -p v --formatter json", `"hash_header":"order"`, `"weight":3`, `"resize":null`)
	o.ctl(0, "shard list -p v --formatter json", `"name":"q","shards":2`)
	o.ctl(0, "help shard", "shard create <name> --shards=N", "shard delete")
	for _, refusal := range []struct {
		code         int
		line, reason string
	}{
		{64, "shard", "create, resize, status, list, delete"},
		{64, "shard create x", "--shards is missing"},
		{64, "shard create x --shards many", "whole number"},
		{64, "shard create x --shards 2 --hash-header=", "--hash-header is empty"},
		{64, "shard resize q --shards 3 --replicas 1", "not an option"},
		{65, "shard status q", "No sharded queue 'q' was found in vhost '/'"},
		{65, "shard resize q --shards 3", "No sharded queue"},
		{65, "shard delete q", "No sharded queue"},
		{65, "shard list -p none", "does not exist"},
		{70, "shard create x --shards 0", "shards must be at least 1"},
		{70, "shard create x --shards 2 --replicas 0", "replicas must be at least 1"},
		{70, "shard create x --shards 2 --weight -1", "weight must be at least 1"},
		{70, "shard resize q -p v --shards 3 --weight 0", "weight must be at least 1"},
		{70, "shard create x --shards 257", "256"},
		{70, "shard create x --shards 2 --replicas 10", "9"},
		{70, "shard create x --shards 2 --weight 257", "256"},
		{70, "shard create x --shards 5 --weight 256", "weight"},
		{70, "shard create x --shards 2 --hash-property colour", "message_id"},
		{70, "shard create x --shards 2 --hash-property message_id --hash-header h", "header"},
		{70, "shard create q -p v --shards 3", "'q'"},
	} {
		o.ctl(refusal.code, refusal.line, refusal.reason)
	}
	o.sees("q.0, q.1", "name", "queues")

	o.Put(harness.Object{"password": "secret", "tags": "management"}, "users", "narrow")
	o.Permit("/", "narrow", ".*", ".*", ".*")
	narrow := operateAs(t, b, "narrow", "secret")
	narrow.sees("", "name", "sharded-queues")
	o.Permit("v", "narrow", "", "", "")
	narrow.sees("q", "name", "sharded-queues")
	for _, line := range []string{"create x --shards 1", "resize q --shards 3", "delete q"} {
		narrow.ctl(77, "shard -p v "+line, "refused")
	}
}

func TestShardedQueueSurvivesExportAndImport(t *testing.T) {
	t.Parallel()
	from := harness.Start(t)
	o, copied, file := operate(t, from), operate(t, harness.Start(t)), t.TempDir()+"/definitions.json"
	o.ctl(0, "shard create q --shards 2 --replicas 1 --weight 2 --hash-property message_id")
	connect(t, from).SendText("", "q.0", "it keeps the handover from ending")
	o.ctl(75, "shard resize q --shards 3 --wait --timeout 1", "the handover goes on", "q.0")

	o.sees("", "name", "parameters")
	o.gets(http.StatusNotFound, http.MethodGet, "parameters", broker.HandoverComponent, "/", "q")
	if export := o.gets(http.StatusOK, http.MethodGet, "definitions", "/"); !strings.Contains(export, `"parameters":[]`) {
		t.Errorf("the export has parameters: %s", export)
	}
	o.ctl(0, "export_definitions "+file)
	copied.ctl(0, "import_definitions "+file)
	copied.sees("q running 3 1 message_id <nil>", "name state shard_count replicas hash_property resize", "sharded-queues")
	before, after := o.awaitShards("q", func(shardsShown) bool { return true }), copied.awaitShards("q", isSettled)
	for i, shard := range after.Shards {
		if shard.Share != before.Shards[i].Share {
			t.Errorf("%s has a share of %v, but had %v", shard.Name, shard.Share, before.Shards[i].Share)
		}
	}
	copied.ctl(0, "shard resize q --shards 1 --wait")
	copied.sees("q.0", "name", "queues")
}
