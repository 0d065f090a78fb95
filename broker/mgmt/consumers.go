package mgmt

import (
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/broker"
)

type consumerJSON struct {
	Tag   string `json:"consumer_tag"`
	Queue struct {
		Name  string `json:"name"`
		VHost string `json:"vhost"`
	} `json:"queue"`
	Channel struct {
		peerJSON
		ConnectionName string `json:"connection_name"`
		Number         int    `json:"number"`
		Node           string `json:"node"`
		User           string `json:"user"`
	} `json:"channel_details"`
	AckRequired    bool   `json:"ack_required"`
	Exclusive      bool   `json:"exclusive"`
	Active         bool   `json:"active"`
	ActivityStatus string `json:"activity_status"`
	PrefetchCount  int    `json:"prefetch_count"`
	Arguments      table  `json:"arguments"`
}

// appendConsumers appends a channel's consumers, or only those of a queue.
func (s *Server) appendConsumers(items []consumerJSON, session *broker.Session, ch *broker.Channel, queue *string) []consumerJSON {
	for _, consumer := range ch.Consumers() {
		sub := &consumer.Subscription
		if queue != nil && sub.Queue != *queue {
			continue
		}
		item := consumerJSON{
			Tag: sub.Tag, AckRequired: !sub.NoAck, Exclusive: sub.Exclusive, Active: consumer.Active(), ActivityStatus: "up",
			PrefetchCount: sub.Prefetch, Arguments: table(sub.Arguments),
		}
		if !item.Active {
			item.ActivityStatus = "waiting"
		}
		item.Queue.Name = sub.Queue
		item.Queue.VHost = session.VHost()
		peer := peerOf(session)
		details := &item.Channel
		details.peerJSON = peer
		details.ConnectionName = peer.Name
		details.Name = peer.channelName(ch)
		details.Number = ch.Number()
		details.Node = s.config.NodeName
		details.User = session.User()
		items = append(items, item)
	}
	return items
}

// ownConsumers returns this node's consumers: those of the path's queue, if it names one.
func (c *call) ownConsumers() (items []consumerJSON) {
	s := c.server
	vhosts := c.vhosts()
	var queue *string
	if name, named := c.names["queue"]; named {
		queue = &name
	}
	for _, session := range s.broker.Sessions() {
		if slices.Contains(vhosts, session.VHost()) {
			for _, ch := range session.Channels() {
				items = s.appendConsumers(items, session, ch, queue)
			}
		}
	}
	return items
}

func (c *call) consumers() []consumerJSON {
	items := gatherAll(c, consumersTopic)
	slices.SortFunc(items, func(a, b consumerJSON) int {
		return cmp.Or(cmp.Compare(a.Queue.VHost, b.Queue.VHost), cmp.Compare(a.Queue.Name, b.Queue.Name),
			cmp.Compare(a.Channel.Name, b.Channel.Name), cmp.Compare(a.Tag, b.Tag))
	})
	return items
}

func (s *Server) listConsumers(c *call) (any, error) { return listed(c, c.consumers()) }
