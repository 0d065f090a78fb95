package doctor

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/core/health"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func healthy() Cluster {
	names := []string{"n1", "n2", "n3"}
	c := Cluster{Self: "n1", Now: now}
	for _, name := range names {
		n := Node{Name: name, Version: "1", Running: true, DiskFree: 1 << 30, DiskFreeLimit: 1 << 20, MemoryUsed: 1, MemoryLimit: 100, SocketLimit: 100}
		n.Certificates = map[string]time.Time{"https": now.AddDate(0, 2, 0)}
		for _, peer := range names {
			if peer != name {
				n.Peers = append(n.Peers, health.Peer{Name: peer, Connected: true})
			}
		}
		c.Nodes = append(c.Nodes, n)
	}
	c.Queues = []Queue{{VHost: "/", Name: "q", Node: "n1", Serves: true, Replicated: true, Members: names, Voting: names, Majority: 2, Ready: 5, Consumers: 1}}
	return c
}

func TestEachFaultIsNamedAndNothingElse(t *testing.T) {
	alone := func(c *Cluster) { c.Queues[0].Members, c.Queues[0].Voting = []string{"n1"}, []string{"n1"} }
	for _, test := range []struct {
		fault         func(*Cluster)
		want, mention string
	}{
		{func(*Cluster) {}, "", ""},
		{func(c *Cluster) { c.Nodes[2] = Node{Name: "n3"} }, "critical node_down", "n1 and n2 still"},
		{func(c *Cluster) { c.Nodes[2], c.Nodes[0].Peers[1].Slow = Node{Name: "n3"}, true }, "critical node_stuck", "disk"},
		{func(c *Cluster) { c.Nodes[0].NotReady = []health.Reason{health.Stuck, health.Minority} }, "critical node_stuck", "n1"},
		{func(c *Cluster) { c.Nodes[1].NotReady = []health.Reason{health.Fenced} }, "critical node_fenced", "n2"},
		{func(c *Cluster) { c.Nodes[1].Peers[1].Relayed = true }, "warning link_down", "n2 cannot reach n3"},
		{func(c *Cluster) { c.Nodes[1].DiskAlarm, c.Nodes[1].DiskFree = true, 0 }, "critical disk_alarm", "n2 is full"},
		{func(c *Cluster) { c.Nodes[1].DiskFree = 1<<21 - 1 }, "warning disk_low", "nearly full"},
		{func(c *Cluster) { c.Nodes[1].DiskFree, c.Queues[0].KeptBytes = 1<<21-1, 95 }, "warning disk_low", "keep 95 B there for a rewind"},
		{func(c *Cluster) { c.Nodes[1].MemoryAlarm = true }, "critical memory_alarm", "n2"},
		{func(c *Cluster) { c.Nodes[1].MemoryUsed = 95 }, "warning memory_low", "95 B"},
		{func(c *Cluster) { c.Nodes[1].Sockets = 90 }, "warning sockets_low", "90 of its 100"},
		{func(c *Cluster) { c.Nodes[1].Damage.LostMessages = 1 }, "critical damage", "1 message lost"},
		{func(c *Cluster) { c.Nodes[1].Damage.RebuiltIndexes = 2 }, "warning damage", "2 queue indexes rebuilt"},
		{func(c *Cluster) { c.Nodes[1].Certificates["https"] = now.AddDate(0, 0, 3) }, "warning certificate_expiring", "expires on 2030-01-04"},
		{func(c *Cluster) { c.Nodes[1].Certificates["https"] = now.Add(-time.Hour) }, "critical certificate_expiring", "expired"},
		{func(c *Cluster) { c.Nodes[1].Version = "" }, "warning mixed_versions", "n2 0.1"},
		{func(c *Cluster) { c.Queues[0] = Queue{Name: "q", Node: "n2"} }, "critical queue_down", "its node, n2"},
		{func(c *Cluster) { c.Queues[0].Serves, c.Queues[0].Voting = false, []string{"n1"} }, "critical queue_down", "n2 and n3"},
		{alone, "warning queue_at_risk", "only 1 replica"},
		{func(c *Cluster) { alone(c); c.Queues[0].SizeChosen = true }, "", ""},
		{func(c *Cluster) { c.Queues[0].Consumers, c.Queues[0].OldestAge = 0, time.Minute }, "warning queue_no_consumer", "5 messages waiting, the oldest for 1m0s"},
		{func(c *Cluster) { c.Queues[0].Consumers, c.UnconsumedAfter = 0, time.Minute }, "", ""},
		{func(c *Cluster) { c.Queues[0].Consumers, c.Queues[0].Drains = 0, true }, "", ""},
		{func(c *Cluster) { c.Links = []Link{{Kind: "Shovel", Name: "s", Error: "refused"}} }, "warning link_failing", "Shovel 's' is failing: refused"},
	} {
		c := healthy()
		test.fault(&c)
		var got []string
		for _, f := range Examine(c) {
			got = append(got, fmt.Sprint(f.Severity, " ", f.Code))
			if !strings.Contains(f.Summary, test.mention) || f.Advice == "" {
				t.Errorf("%s says %q and %q, want %q and advice", f.Code, f.Summary, f.Advice, test.mention)
			}
		}
		if strings.Join(got, ", ") != test.want {
			t.Errorf("found %q, want %q", got, test.want)
		}
	}
}

func TestManyAlikeAreCountedAndCriticalOnesComeFirst(t *testing.T) {
	c := healthy()
	for range 1000 {
		c.Queues = append(c.Queues, Queue{Serves: true, Ready: 1})
	}
	c.Queues = append(c.Queues, Queue{Name: "down"})
	findings := Examine(c)
	if len(findings) != maxAlike+2 || findings[0].Name != "down" || !strings.Contains(findings[maxAlike+1].Summary, "980 more") {
		t.Errorf("got %d findings: %v", len(findings), findings)
	}
}
