package mgmt

import (
	"cmp"
	"crypto/tls"
	"net"
	"slices"
	"strconv"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
)

func (s *Server) connectionRoutes() []route {
	return []route{
		on("GET /api/connections", management, s.listConnections),
		on("GET /api/vhosts/{vhost}/connections", management, s.listConnections),
		on("GET /api/connections/username/{user}", management, s.listConnections),
		on("DELETE /api/connections/username/{user}", management, closeConnections),
		on("GET /api/connections/{connection}", management, func(c *call) (any, error) { return only(gatherAll(c, connectionsTopic)) }),
		on("DELETE /api/connections/{connection}", management, closeConnections),
		on("GET /api/connections/{connection}/channels", management, s.listChannels),
		on("GET /api/vhosts/{vhost}/channels", management, s.listChannels),
		on("GET /api/channels", management, s.listChannels),
		on("GET /api/channels/{channel}", management, func(c *call) (any, error) { return only(gatherAll(c, channelsTopic)) }),
		on("GET /api/consumers", management, s.listConsumers),
		on("GET /api/consumers/{vhost}", management, s.listConsumers),
	}
}

func only[T any](items []T) (any, error) {
	if len(items) == 0 {
		return nil, errNotFound
	}
	return items[0], nil
}

// sessions returns the connections that the path names and the caller may see:
// their own, unless they are monitoring.
func (c *call) sessions() []*broker.Session {
	differs := func(name, value string) bool {
		want, named := c.names[name]
		return named && want != value
	}
	all := c.is(monitoring)
	sessions := slices.DeleteFunc(c.server.broker.Sessions(), func(s *broker.Session) bool {
		hidden := !all && s.User() != c.user.Name
		if hidden || differs("vhost", s.VHost()) || differs("user", s.User()) {
			return true
		}
		if want, named := c.names["connection"]; named {
			info := s.Client().Info()
			return info.Name() != want
		}
		return false
	})
	slices.SortFunc(sessions, func(a, b *broker.Session) int { return cmp.Compare(a.ID(), b.ID()) })
	return sessions
}

// closeResult is what one node did about a request to close connections.
type closeResult struct{ Found, Refused bool }

func (c *call) closeOwnConnections() closeResult {
	sessions := c.sessions()
	if slices.ContainsFunc(sessions, func(s *broker.Session) bool { return s.User() != c.user.Name && !c.is(administrator) }) {
		return closeResult{Found: true, Refused: true}
	}
	for _, s := range sessions {
		s.Evict(c.actor(), cmp.Or(c.Header.Get("X-Reason"), "Closed via management plugin"))
	}
	return closeResult{Found: len(sessions) > 0}
}

func closeConnections(c *call) (any, error) {
	results, silent := gather(c, closeTopic)
	_, one := c.names["connection"]
	switch {
	case slices.Contains(results, closeResult{Found: true, Refused: true}):
		return nil, unauthorized("Not administrator user")
	case one && slices.Contains(results, closeResult{Found: true}):
		// A connection is on one node, so the silence of others does not matter.
	case silent != nil:
		return nil, unanswered(silent)
	case one:
		return nil, errNotFound
	}
	return noContent, nil
}

type connectionJSON struct {
	Name             string   `json:"name"`
	UserProvidedName string   `json:"user_provided_name,omitempty"`
	Node             string   `json:"node"`
	VHost            string   `json:"vhost"`
	User             string   `json:"user"`
	State            string   `json:"state"`
	Type             string   `json:"type"`
	Protocol         string   `json:"protocol"`
	AuthMechanism    string   `json:"auth_mechanism"`
	Host             string   `json:"host"`
	Port             int      `json:"port"`
	PeerHost         string   `json:"peer_host"`
	PeerPort         int      `json:"peer_port"`
	SSL              bool     `json:"ssl"`
	SSLProtocol      optional `json:"ssl_protocol"`
	SSLCipher        optional `json:"ssl_cipher"`
	PeerCertSubject  optional `json:"peer_cert_subject"`
	PeerCertIssuer   optional `json:"peer_cert_issuer"`
	Channels         int      `json:"channels"`
	ChannelMax       int      `json:"channel_max"`
	FrameMax         int      `json:"frame_max"`
	Timeout          int      `json:"timeout"`
	ConnectedAt      int64    `json:"connected_at"`
	ClientProperties table    `json:"client_properties"`
	RecvOct          int64    `json:"recv_oct"`
	RecvOctDetails   rate     `json:"recv_oct_details"`
	SendOct          int64    `json:"send_oct"`
	SendOctDetails   rate     `json:"send_oct_details"`
	// Unacked is nil from a node of release 0.1.
	Unacked *int64 `json:"messages_unacknowledged,omitempty"`
	// Dependent is set only for a connection that is asked for by name.
	Dependent *queueGroup `json:"dependent_queues,omitempty"`
}

func hostAndPort(address net.Addr) (string, int) {
	host, portText, _ := net.SplitHostPort(address.String())
	port, _ := strconv.Atoi(portText)
	return host, port
}

func unackedOf(session *broker.Session) (total int64) {
	for _, ch := range session.Channels() {
		total += ch.Activity.Unacked.Load()
	}
	return total
}

// dependentQueues returns those that would end with a session: its exclusive
// ones, and the auto-delete ones that have no other consumer.
func (s *Server) dependentQueues(session *broker.Session) (group queueGroup) {
	consumers := map[string]int{}
	for _, ch := range session.Channels() {
		for _, consumer := range ch.Consumers() {
			consumers[consumer.Subscription.Queue]++
		}
	}
	for _, q := range s.broker.Queues(session.VHost()) {
		def := q.Definition()
		own := consumers[def.Name]
		if def.Owner == session.ID() || def.AutoDelete && own > 0 && own >= q.Status().Consumers {
			group = group.with(q)
		}
	}
	return group
}

func (s *Server) connections(c *call) (items []connectionJSON) {
	sessions := c.sessions()
	w := c.sharedWindow(len(sessions))
	for _, session := range sessions {
		info := session.Client().Info()
		traffic := w.Connection(session, &info)
		item := connectionJSON{
			Name: info.Name(), Node: s.config.NodeName, VHost: session.VHost(), User: session.User(), State: "running", Type: "network",
			Protocol: info.Protocol, AuthMechanism: info.Mechanism, Channels: len(session.Channels()), ChannelMax: info.ChannelMax,
			FrameMax: info.FrameMax, Timeout: int(info.Heartbeat.Seconds()), ConnectedAt: info.ConnectedAt.UnixMilli(),
			ClientProperties: table(info.Properties), RecvOct: info.ReceivedBytes, SendOct: info.SentBytes,
			RecvOctDetails: rateOf(traffic, metrics.In), SendOctDetails: rateOf(traffic, metrics.Out),
		}
		item.Unacked = new(unackedOf(session))
		if _, one := c.names["connection"]; one {
			item.Dependent = new(s.dependentQueues(session))
		}
		item.UserProvidedName, _ = info.Properties["connection_name"].(string)
		item.Host, item.Port = hostAndPort(info.Local)
		item.PeerHost, item.PeerPort = hostAndPort(info.Peer)
		if info.Blocked {
			item.State = "blocked"
		}
		if state := info.TLS; state != nil {
			item.SSL = true
			item.SSLProtocol = optional(tls.VersionName(state.Version))
			item.SSLCipher = optional(tls.CipherSuiteName(state.CipherSuite))
			if certificates := state.PeerCertificates; len(certificates) > 0 {
				item.PeerCertSubject = optional(certificates[0].Subject.String())
				item.PeerCertIssuer = optional(certificates[0].Issuer.String())
			}
		}
		items = append(items, item)
	}
	return items
}

func (s *Server) listConnections(c *call) (any, error) {
	return listed(c, gatherAll(c, connectionsTopic))
}
