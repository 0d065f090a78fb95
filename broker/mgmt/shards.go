package mgmt

import (
	"cmp"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) shardRoutes() []route {
	const one = "/api/sharded-queues/{vhost}/{name}"
	return []route{
		on("GET /api/sharded-queues", management, s.listShardedQueues),
		on("GET /api/sharded-queues/{vhost}", management, s.listShardedQueues),
		on("GET "+one, management, func(c *call) (any, error) {
			sharded, err := s.broker.Shards().Status(c.names["vhost"], c.names["name"])
			if err != nil {
				return nil, err
			}
			return s.showShardedQueue(&sharded, s.members(), c.window(1)), nil
		}),
		on("PUT "+one, management, inSession(s.putShardedQueue)),
		on("POST "+one+"/resize", management, inSession(s.resizeShardedQueue)),
		on("DELETE "+one, management, inSession(func(c *call, session *broker.Session) (any, error) {
			return noContent, s.broker.Shards().Delete(session, c.names["name"])
		})),
	}
}

type shardedQueueJSON struct {
	Name         string   `json:"name"`
	VHost        string   `json:"vhost"`
	Replicas     int      `json:"replicas"`
	HashHeader   optional `json:"hash_header"`
	HashProperty optional `json:"hash_property"`
	// State is "running", "resizing", or "degraded" while a shard is not served.
	State string `json:"state"`
	// ShardCount leaves out the shards that are leaving.
	ShardCount int `json:"shard_count"`
	shardLoad
	lengthHistory
	Shards []shardJSON `json:"shards"`
	Resize *resizeJSON `json:"resize"`
}

type shardJSON struct {
	Name   string  `json:"name"`
	Weight int     `json:"weight"`
	Share  float64 `json:"share"`
	// State is its part in a handover, and QueueState the state of its queue.
	State      string   `json:"state"`
	QueueState string   `json:"queue_state"`
	Leader     optional `json:"leader"`
	Members    tags     `json:"members"`
	Online     tags     `json:"online"`
	shardLoad
}

type resizeJSON struct {
	From     int       `json:"from"`
	To       int       `json:"to"`
	Since    time.Time `json:"since"`
	WaitsFor tags      `json:"waits_for"`
}

// shardLoad is the messages and traffic of one shard, or of all.
type shardLoad struct {
	depth
	// Held is the part of Ready that waits for a handover.
	Held         figure    `json:"messages_held,omitempty"`
	Consumers    figure    `json:"consumers,omitempty"`
	MessageStats flowStats `json:"message_stats,omitzero"`
}

func showLoad(t *tally, traffic metrics.Reading) shardLoad {
	return shardLoad{depth: t.depth(), Held: t.show(t.held), Consumers: t.show(t.consumers), MessageStats: showFlow(traffic)}
}

func (s *Server) showShardedQueue(sharded *broker.ShardedQueue, members []broker.Node, w metrics.Window) shardedQueueJSON {
	item := shardedQueueJSON{
		Name: sharded.Name, VHost: sharded.VHost, Replicas: sharded.Replicas, State: "running", Shards: []shardJSON{},
		HashHeader: optional(sharded.HashHeader), HashProperty: optional(sharded.HashProperty),
	}
	if r := sharded.Resize; r != nil {
		item.State = "resizing"
		item.Resize = &resizeJSON{From: r.From, To: r.To, Since: r.Since.UTC(), WaitsFor: r.WaitsFor}
	}
	var defs []*meta.Queue
	var total tally
	var traffic metrics.Reading
	for _, shard := range sharded.Shards {
		row := shardJSON{Name: shard.Queue, Weight: shard.Weight, Share: shard.Share, State: shard.State, QueueState: "deleted"}
		row.shardLoad = showLoad(new(tally), metrics.Reading{})
		if q := s.broker.Queue(sharded.VHost, shard.Queue); q != nil {
			status := q.Status()
			p := s.placementOf(q, members)
			row.QueueState = p.State
			row.Leader = optional(p.Leader)
			row.Members = p.Members
			row.Online = p.Online
			row.shardLoad = showLoad(new(tallyOf(&status)), w.Queue(q.Definition().ID, &status))
			total.add(&status)
			traffic.Add(w.QueueWithHistory(q.Definition(), &status))
			defs = append(defs, q.Definition())
			if p.State != "running" {
				item.State = "degraded"
			}
		}
		if shard.State != "leaving" {
			item.ShardCount++
		}
		item.Shards = append(item.Shards, row)
	}
	item.shardLoad = showLoad(&total, traffic)
	item.lengthHistory = showLengths(w.QueueLengths(total.current(), defs...))
	return item
}

func (s *Server) countShardedQueues(c *call) (count int) {
	for _, vhost := range c.vhosts() {
		count += len(s.broker.Shards().Names(vhost))
	}
	return count
}

func (s *Server) listShardedQueues(c *call) (any, error) {
	var items []shardedQueueJSON
	w := c.window(s.countShardedQueues(c))
	members := s.members()
	for _, vhost := range c.vhosts() {
		for _, name := range s.broker.Shards().Names(vhost) {
			if sharded, err := s.broker.Shards().Status(vhost, name); err == nil {
				items = append(items, s.showShardedQueue(&sharded, members, w))
			} else if broker.KindOf(err) != broker.NotFound { // or it was deleted just now
				return nil, err
			}
		}
	}
	return listed(c, items)
}

// shardOf returns the name of the sharded queue that q is part of, if any.
func (c *call) shardOf(q *meta.Queue) string {
	dot := strings.LastIndexByte(q.Name, '.')
	if dot < 0 {
		return ""
	}
	name := q.Name[:dot]
	isShard := view(c, func(s *meta.State) bool {
		if x, _ := s.Exchange(q.VHost, name); !broker.IsSharded(x) {
			return false
		}
		for binding := range s.BindingsTo(q.VHost, q.Name, false) {
			if binding.Source == name {
				return true
			}
		}
		// In a resize, a shard that joins or leaves can be without its binding.
		stored, _ := s.Parameter(q.VHost, broker.HandoverComponent, name)
		h := broker.ParseHandover(stored)
		return h.Stage != broker.Steady && h.Previous[q.Name]+h.Next[q.Name] > 0
	})
	if !isShard {
		return ""
	}
	return name
}

// shardRequest tells a number that is absent from a zero, which the core would take for the default.
type shardRequest struct {
	Shards       *integer `json:"shards"`
	Replicas     *integer `json:"replicas"`
	Weight       *integer `json:"weight"`
	HashHeader   string   `json:"hash_header"`
	HashProperty string   `json:"hash_property"`
}

func (c *call) shardSpec() (broker.ShardSpec, error) {
	var body shardRequest
	err := c.decode(&body)
	if err == nil && body.Shards == nil {
		err = badRequest("'shards' is missing")
	}
	positive := func(name string, n *integer) int {
		if n == nil {
			return 0
		}
		if *n < 1 {
			err = cmp.Or(err, badRequest("%s must be at least 1, not %d", name, *n))
		}
		return int(*n)
	}
	spec := broker.ShardSpec{
		Shards: positive("shards", body.Shards), Replicas: positive("replicas", body.Replicas), Weight: positive("weight", body.Weight),
		HashHeader: body.HashHeader, HashProperty: body.HashProperty,
	}
	return spec, err
}

func (s *Server) putShardedQueue(c *call, session *broker.Session) (any, error) {
	spec, err := c.shardSpec()
	if err != nil {
		return nil, err
	}
	created, err := s.broker.Shards().Create(session, c.names["name"], spec)
	return createdIf(created), err
}

func (s *Server) resizeShardedQueue(c *call, session *broker.Session) (any, error) {
	spec, err := c.shardSpec()
	if err != nil {
		return nil, err
	}
	if spec != (broker.ShardSpec{Shards: spec.Shards, Weight: spec.Weight}) {
		return nil, badRequest("a resize takes only shards and weight: it changes neither the replicas nor what is hashed")
	}
	return noContent, s.broker.Shards().Resize(session, c.names["name"], spec.Shards, spec.Weight)
}
