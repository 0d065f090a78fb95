package mgmt

import (
	"cmp"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func (s *Server) queueRoutes() []route {
	return append(s.undoRoutes(), []route{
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
			q := s.broker.Queue(c.names["vhost"], c.names["queue"])
			if q == nil {
				return nil, errNotFound
			}
			if undoable, err := c.wantsUndo(); err != nil {
				return nil, err
			} else if undoable {
				return deleteUndoably(c, session)
			}
			lost := tallyOf(new(q.Status()))
			ready, err := session.DeleteQueue(c.names["queue"], c.flag("if-unused"), c.flag("if-empty"))
			lost.ready = ready
			return c.reportLoss(&lost), err
		})),
		on("DELETE /api/queues/{vhost}/{queue}/contents", management, inSession(purgeQueue)),
	}...)
}

type queueJSON struct {
	definitions.Queue
	Type             string `json:"type"`
	Exclusive        bool   `json:"exclusive"`
	Policy           string `json:"policy,omitempty"`
	OperatorPolicy   string `json:"operator_policy,omitempty"`
	PolicyDefinition object `json:"effective_policy_definition"`
	placement
	depth
	lengthHistory
	queueState
	keptJSON
	ReadyBytes figure `json:"message_bytes_ready,omitempty"`
	Consumers  figure `json:"consumers,omitempty"`
	// Dropped counts by reason, and leaves out the reasons that have none.
	Dropped map[string]int64 `json:"messages_dropped"`
	// MessageStats is absent until there are any, as in RabbitMQ.
	MessageStats    flowStats      `json:"message_stats,omitzero"`
	ConsumerDetails []consumerJSON `json:"consumer_details,omitzero"`
	// Silent names the nodes whose consumers are missing from ConsumerDetails.
	Silent []string `json:"silent,omitempty"`
	// ShardOf names the sharded queue that it is part of. Lists leave it out.
	ShardOf string `json:"shard_of,omitempty"`
	// Lists leave these out too.
	finality
	purgeFinality
}

var noDefinition = object{}

func (s *Server) showQueue(q *broker.Queue, status *queue.Status, members []broker.Node, w metrics.Window) queueJSON {
	def := q.Definition()
	policy := q.Policy()
	counts := tallyOf(status)
	item := queueJSON{
		Queue: definitions.QueueOf(def), Type: def.Type, placement: s.placementOf(q, members), Exclusive: def.Owner != 0,
		Policy: policy.Policy, OperatorPolicy: policy.OperatorPolicy, PolicyDefinition: policy.Definition,
		depth: counts.depth(), ReadyBytes: counts.show(counts.readyBytes), Consumers: counts.show(counts.consumers), Dropped: status.Dropped.ByName(),
		MessageStats: showFlow(w.QueueWithHistory(def, status)), queueState: showQueueState(q, status, time.Now()),
	}
	item.keptJSON = showKept(q, &status.Kept)
	item.lengthHistory = showLengths(w.QueueLengths(counts.current(), def))
	if item.PolicyDefinition == nil {
		item.PolicyDefinition = noDefinition
	}
	return item
}

func (s *Server) listQueues(c *call) (any, error) {
	if err := c.checkLengths(); err != nil {
		return nil, err
	}
	var queues []*broker.Queue
	for _, vhost := range c.vhosts() {
		inVHost := s.broker.Queues(vhost)
		slices.SortFunc(inVHost, func(a, b *broker.Queue) int { return cmp.Compare(a.Definition().Name, b.Definition().Name) })
		queues = append(queues, inVHost...)
	}
	statuses := metrics.Statuses(queues)
	w := c.sortingWindow(len(queues))
	members := s.members()
	items := make([]queueJSON, len(queues))
	for i, q := range queues {
		items[i] = s.showQueue(q, &statuses[i], members, w)
	}
	if !c.wantsHistory() {
		return listed(c, items)
	}
	return listedWith(c, items, func(chosen []int) {
		w := c.window(len(chosen))
		for _, i := range chosen {
			items[i] = s.showQueue(queues[i], &statuses[i], members, w)
		}
	})
}

func (s *Server) getQueue(c *call) (any, error) {
	q := s.broker.Queue(c.names["vhost"], c.names["queue"])
	if q == nil {
		return nil, errNotFound
	}
	if err := c.checkLengths(); err != nil {
		return nil, err
	}
	status := metrics.Statuses([]*broker.Queue{q})[0]
	item := s.showQueue(q, &status, s.members(), c.window(1))
	item.ConsumerDetails = c.consumers()
	item.Silent = c.silent
	item.ShardOf = c.shardOf(q.Definition())
	item.finality = finalityOf(q)
	item.purgeFinality = purgeFinalityOf(q)
	return item, nil
}

func putQueue(c *call, session *broker.Session) (any, error) {
	body := definitions.Queue{Durable: true}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	body.Name = c.names["queue"]
	if body.Name == "" {
		return nil, badRequest("a queue needs a name")
	}
	declared, err := session.DeclareQueue(body.Object(), false)
	return createdIf(declared.Created), err
}
