package mgmt

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func (s *Server) queueRoutes() []route {
	return []route{
		on("GET /api/queues", management, s.listQueues),
		on("GET /api/queues/detailed", management, func(c *call) (any, error) {
			// This is another name for the list of all, unless a vhost is so named.
			if slices.Contains(c.vhosts(), "detailed") {
				c.names["vhost"] = "detailed"
			}
			return s.listQueues(c)
		}),
		on("GET /api/queues/{vhost}", management, s.listQueues),
		on("GET /api/queues/{vhost}/{queue}", management, s.getQueue),
		on("PUT /api/queues/{vhost}/{queue}", management, inSession(putQueue)),
		on("DELETE /api/queues/{vhost}/{queue}", management, inSession(func(c *call, session *broker.Session) (any, error) {
			if s.broker.Queue(c.names["vhost"], c.names["queue"]) == nil {
				return nil, errNotFound
			}
			_, err := session.DeleteQueue(c.names["queue"], c.flag("if-unused"), c.flag("if-empty"))
			return noContent, err
		})),
		on("DELETE /api/queues/{vhost}/{queue}/contents", management, inSession(func(c *call, session *broker.Session) (any, error) {
			_, err := session.PurgeQueue(c.names["queue"])
			return noContent, err
		})),
	}
}

// queueDefinition is a queue as requests and definitions files have it.
type queueDefinition struct {
	Name       string  `json:"name"`
	VHost      string  `json:"vhost,omitempty"`
	Durable    boolean `json:"durable"`
	AutoDelete boolean `json:"auto_delete"`
	Arguments  table   `json:"arguments"`
}

func showQueueDefinition(q *meta.Queue) queueDefinition {
	return queueDefinition{
		Name:       q.Name,
		VHost:      q.VHost,
		Durable:    boolean(q.Durable),
		AutoDelete: boolean(q.AutoDelete),
		Arguments:  table(q.Arguments),
	}
}

func (q *queueDefinition) define() meta.Queue {
	return meta.Queue{VHost: q.VHost, Name: q.Name, Durable: bool(q.Durable), AutoDelete: bool(q.AutoDelete), Arguments: wire.Table(q.Arguments)}
}

type queueJSON struct {
	queueDefinition
	Type             string `json:"type"`
	Exclusive        bool   `json:"exclusive"`
	Policy           string `json:"policy,omitempty"`
	OperatorPolicy   string `json:"operator_policy,omitempty"`
	PolicyDefinition object `json:"effective_policy_definition"`
	placement
	depth
	lengthHistory
	ReadyBytes int64 `json:"message_bytes_ready"`
	Consumers  int   `json:"consumers"`
	// Dropped counts by reason, and leaves out the reasons that have none.
	Dropped map[string]int64 `json:"messages_dropped"`
	// MessageStats is absent until there are any, as in RabbitMQ.
	MessageStats    flowStats      `json:"message_stats,omitzero"`
	ConsumerDetails []consumerJSON `json:"consumer_details,omitzero"`
}

var noDefinition = object{}

func depthIn(s *queue.Status) depth {
	return depth{
		Messages: s.Ready + s.Unacked,
		Ready:    s.Ready,
		Unacked:  s.Unacked,
	}
}

func (s *Server) showQueue(q *broker.Queue, members []broker.Node, w window, lengths []sample) queueJSON {
	def := q.Definition()
	status := q.Status()
	policy := q.Policy()
	item := queueJSON{
		queueDefinition: showQueueDefinition(def), Type: def.Type, placement: s.placementOf(q, members), Exclusive: def.Owner != 0,
		Policy: policy.Policy, OperatorPolicy: policy.OperatorPolicy, PolicyDefinition: policy.Definition,
		depth: depthIn(&status), ReadyBytes: status.ReadyBytes, Consumers: status.Consumers, Dropped: status.Dropped.ByName(),
		MessageStats: w.flow(queueCounters(&status), w.ofQueue(q)),
	}
	item.lengthHistory = historyOf(def.ID, item.depth, lengths)
	if item.PolicyDefinition == nil {
		item.PolicyDefinition = noDefinition
	}
	return item
}

func (s *Server) listQueues(c *call) (any, error) {
	lengths, err := c.lengthSamples()
	if err != nil {
		return nil, err
	}
	var items []queueJSON
	w := s.rates.window()
	members := s.members()
	for _, vhost := range c.vhosts() {
		queues := s.broker.Queues(vhost)
		slices.SortFunc(queues, func(a, b *broker.Queue) int { return cmp.Compare(a.Definition().Name, b.Definition().Name) })
		items = slices.Grow(items, len(queues))
		for _, q := range queues {
			items = append(items, s.showQueue(q, members, w, lengths))
		}
	}
	return listed(c, items)
}

func (s *Server) getQueue(c *call) (any, error) {
	q := s.broker.Queue(c.names["vhost"], c.names["queue"])
	if q == nil {
		return nil, errNotFound
	}
	lengths, err := c.lengthSamples()
	if err != nil {
		return nil, err
	}
	item := s.showQueue(q, s.members(), s.rates.window(), lengths)
	item.ConsumerDetails = c.consumers()
	return item, nil
}

func putQueue(c *call, session *broker.Session) (any, error) {
	body := queueDefinition{Durable: true}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	body.Name = c.names["queue"]
	if body.Name == "" {
		return nil, badRequest("a queue needs a name")
	}
	declared, err := session.DeclareQueue(body.define(), false)
	return createdIf(declared.Created), err
}
