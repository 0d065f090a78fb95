package mgmt

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/doctor"
)

// diagnose gathers what the caller may see of the cluster, and has it examined.
func diagnose(c *call) (any, error) {
	s := c.server
	cluster := doctor.Cluster{Self: s.config.NodeName, Now: time.Now()}
	if text := c.URL.Query().Get("unconsumed_after"); text != "" {
		seconds, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, badRequest("unconsumed_after must be a number of seconds")
		}
		cluster.UnconsumedAfter = time.Duration(seconds) * time.Second
	}
	// Other nodes' answers came as JSON, and this node's takes the same way.
	nodes, err := json.Marshal(c.nodes())
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(nodes, &cluster.Nodes); err != nil {
		return nil, err
	}
	// The queues of a stuck node may hang with it.
	if status := s.config.Health(); status.Live() {
		cluster.Queues = c.queuesToExamine()
		if c.is(monitoring) || c.is(policymaker) {
			cluster.Links = slices.Concat(c.troubledLinks(broker.Shovels, "Shovel"), c.troubledLinks(broker.FederationLinks, "Federation link"))
		}
	}
	return object{"node": cluster.Self, "findings": doctor.Examine(cluster)}, nil
}

func (c *call) queuesToExamine() (queues []doctor.Queue) {
	s := c.server
	members := s.members()
	window := s.sampler.Window()
	for _, vhost := range c.watchedVHosts() {
		inVHost := s.broker.Queues(vhost)
		for i, status := range metrics.Statuses(inVHost) {
			q := inVHost[i]
			def := q.Definition()
			age, _ := status.Oldest.Age(time.Now())
			p := s.placementOf(q, members)
			reading := window.Queue(def.ID, &status)
			_, sizeChosen := def.Arguments["x-quorum-initial-group-size"]
			queues = append(queues, doctor.Queue{
				VHost: vhost, Name: def.Name, Node: p.Node, Serves: p.State == "running",
				Members: p.Members, Voting: p.onlineVoters, Majority: p.majority,
				Replicated: def.Type == broker.QuorumType, SizeChosen: sizeChosen, OldestAge: age, KeptBytes: status.Kept.Bytes,
				Ready: status.Ready, Consumers: status.Consumers, Drains: metrics.PassesOn(q) || reading.Rate(metrics.Delivered) > 0,
			})
		}
	}
	slices.SortFunc(queues, func(a, b doctor.Queue) int {
		return cmp.Or(cmp.Compare(b.Ready, a.Ready), cmp.Compare(a.VHost, b.VHost), cmp.Compare(a.Name, b.Name))
	})
	return queues
}

func (c *call) troubledLinks(kind, title string) (links []doctor.Link) {
	for _, l := range c.links(kind) {
		text := func(key string) string {
			value, _ := l[key].(string)
			return value
		}
		state := broker.LinkState(cmp.Or(text("state"), text("status")))
		triesAgain := state == broker.LinkStarting && text("last_error") != ""
		if state == broker.LinkFailed || state == broker.LinkBlocked || triesAgain {
			links = append(links, doctor.Link{
				Kind: title, VHost: text("vhost"), Name: cmp.Or(text("name"), text("upstream"), text("id")), Node: text("node"),
				Error: text("last_error"), Blocked: state == broker.LinkBlocked,
			})
		}
	}
	return links
}
