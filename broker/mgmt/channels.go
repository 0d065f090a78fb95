package mgmt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/broker"
)

type peerJSON struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`
}

func peerOf(s *broker.Session) peerJSON {
	info := s.Client().Info()
	peer := peerJSON{Name: info.Name()}
	peer.PeerHost, peer.PeerPort = hostAndPort(info.Peer)
	return peer
}

func (p *peerJSON) channelName(ch *broker.Channel) string {
	return fmt.Sprintf("%s (%d)", p.Name, ch.Number())
}

func channelsOf(s *broker.Session) []*broker.Channel {
	channels := s.Channels()
	slices.SortFunc(channels, func(a, b *broker.Channel) int { return cmp.Compare(a.Number(), b.Number()) })
	return channels
}

type channelJSON struct {
	Name                string         `json:"name"`
	Number              int            `json:"number"`
	Node                string         `json:"node"`
	VHost               string         `json:"vhost"`
	User                string         `json:"user"`
	State               string         `json:"state"`
	Connection          peerJSON       `json:"connection_details"`
	Confirm             bool           `json:"confirm"`
	Transactional       bool           `json:"transactional"`
	ConsumerCount       int            `json:"consumer_count"`
	PrefetchCount       int64          `json:"prefetch_count"`
	GlobalPrefetchCount int            `json:"global_prefetch_count"`
	Unacked             int64          `json:"messages_unacknowledged"`
	Unconfirmed         int64          `json:"messages_unconfirmed"`
	MessageStats        trafficStats   `json:"message_stats"`
	Consumers           []consumerJSON `json:"consumer_details,omitzero"`
}

func (s *Server) channels(c *call) (items []channelJSON) {
	sessions := c.sessions()
	want, one := c.names["channel"]
	count := 1
	if !one && c.wantsHistory() {
		for _, session := range sessions {
			count += len(session.Channels())
		}
	}
	w := c.sharedWindow(count)
	for _, session := range sessions {
		peer := peerOf(session)
		for _, ch := range channelsOf(session) {
			if one && peer.channelName(ch) != want {
				continue
			}
			a := &ch.Activity
			item := channelJSON{
				Name: peer.channelName(ch), Number: ch.Number(), Node: s.config.NodeName, VHost: session.VHost(), User: session.User(),
				State: "running", Connection: peer, Confirm: a.Confirming.Load(), Transactional: a.Transactional.Load(),
				ConsumerCount: len(ch.Consumers()), PrefetchCount: a.Prefetch.Load(), GlobalPrefetchCount: ch.SharedPrefetch(),
				Unacked: a.Unacked.Load(), Unconfirmed: a.Unconfirmed.Load(), MessageStats: showTraffic(w.Channel(session, ch)),
			}
			if one {
				item.Consumers = s.appendConsumers([]consumerJSON{}, session, ch, nil)
			}
			items = append(items, item)
		}
	}
	return items
}

func (s *Server) listChannels(c *call) (any, error) { return listed(c, gatherAll(c, channelsTopic)) }
