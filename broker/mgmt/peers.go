package mgmt

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	peerService = "management"
	// peerTimeout is how long an answer waits for a node that seemed to be running.
	peerTimeout  = 3 * time.Second
	maxPeerReply = 1 << 30
)

// Peers connects the members of a cluster, which trust each other.
type Peers interface {
	Handle(service string, serve func(net.Conn))
	Dial(ctx context.Context, node, service string) (net.Conn, error)
}

// question asks another node for its share of a call that has been authorized.
// It names the caller, so that the node shows and does no more than they may.
type question struct {
	Topic, User string
	Trusted     bool
	Names       map[string]string
	Reason      string
	// The rest is ignored by release 0.1. Source is the caller's address.
	Source  string        `json:",omitzero"`
	Audit   audit.Query   `json:",omitzero"`
	History metrics.Query `json:",omitzero"`
}

// topic is something that each node knows or does only for itself.
type topic[T any] struct {
	name  string
	share func(*call) T
}

func (t topic[T]) answer(c *call, name string) (any, bool) {
	if name != t.name {
		return nil, false
	}
	return t.share(c), true
}

var (
	nodeTopic        = topic[object]{name: "node", share: (*call).ownNode}
	activityTopic    = topic[activity]{name: "activity", share: (*call).activity}
	connectionsTopic = topic[[]connectionJSON]{
		name:  "connections",
		share: func(c *call) []connectionJSON { return c.server.connections(c) },
	}
	channelsTopic = topic[[]channelJSON]{
		name:  "channels",
		share: func(c *call) []channelJSON { return c.server.channels(c) },
	}
	consumersTopic  = topic[[]consumerJSON]{name: "consumers", share: (*call).ownConsumers}
	closeTopic      = topic[closeResult]{name: "close", share: (*call).closeOwnConnections}
	linksTopic      = topic[[]object]{name: "links", share: (*call).ownLinks}
	restartTopic    = topic[bool]{name: "restart", share: (*call).restartOwnLink}
	movesTopic      = topic[[]moveJSON]{name: "moves", share: (*call).ownMoves}
	cancelMoveTopic = topic[cancellation]{name: "cancel move", share: (*call).cancelOwnMove}
	auditTopic      = topic[[]audit.Event]{name: "audit", share: (*call).ownEvents}
	traceTopic      = topic[bool]{name: "trace", share: (*call).setOwnTracing}

	vhostTrafficTopic    = topic[map[string]trafficStats]{name: "vhost traffic", share: (*call).ownVHostTraffic}
	exchangeTrafficTopic = topic[[]exchangeShare]{name: "exchange traffic", share: (*call).ownExchangeTraffic}

	topics = []interface {
		answer(*call, string) (any, bool)
	}{
		nodeTopic, activityTopic, connectionsTopic, channelsTopic, consumersTopic, closeTopic, linksTopic, restartTopic,
		vhostTrafficTopic, exchangeTrafficTopic, movesTopic, cancelMoveTopic, auditTopic, traceTopic, memoryTopic,
	}
)

// members lists the cluster's nodes by name. A node that runs alone is the only one.
func (s *Server) members() []broker.Node {
	if cluster := s.broker.Cluster(); cluster != nil {
		return slices.SortedFunc(slices.Values(cluster.Nodes()), func(a, b broker.Node) int { return strings.Compare(a.Name, b.Name) })
	}
	return []broker.Node{{Name: s.config.NodeName, Running: true}}
}

// gather returns the shares of the nodes that run, in the order of members, or
// only that of the node in the path. silent names those that did not answer.
func gather[T any](c *call, t topic[T]) (shares []T, silent []string) {
	members := c.server.members()
	answers := make([]*T, len(members))
	only, named := c.names["node"]
	members = slices.DeleteFunc(members, func(m broker.Node) bool {
		unwanted := named && m.Name != only
		return unwanted || !m.Running
	})
	var asking sync.WaitGroup
	for i, m := range members {
		if m.Name == c.server.config.NodeName {
			answers[i] = new(t.share(c))
			continue
		}
		asking.Go(func() {
			var share T
			if err := c.ask(m.Name, t.name, &share); err != nil {
				c.server.log.Debug("a node did not answer the management API", "node", m.Name, "error", err)
			} else {
				answers[i] = &share
			}
		})
	}
	asking.Wait()
	for i, m := range members {
		if answers[i] != nil {
			shares = append(shares, *answers[i])
		} else {
			silent = append(silent, m.Name)
		}
	}
	return shares, silent
}

// gatherPartly returns the shares of the nodes that answer, and notes all others in c.silent.
func gatherPartly[T any](c *call, t topic[T]) []T {
	shares, silent := gather(c, t)
	for _, m := range c.server.members() {
		if !m.Running {
			silent = append(silent, m.Name)
		}
	}
	slices.Sort(silent)
	c.silent = slices.Compact(silent)
	return shares
}

// gatherAll joins the lists that gatherPartly returns. The result is not nil.
func gatherAll[T any](c *call, t topic[[]T]) []T {
	return append([]T{}, slices.Concat(gatherPartly(c, t)...)...)
}

// serviceUnavailable is the error of a request that may succeed once more nodes answer.
func serviceUnavailable(reason string) error {
	return &failure{status: http.StatusServiceUnavailable, Code: "unavailable", Reason: reason}
}

// unanswered is the error of an action that some nodes may not have carried out.
func unanswered(silent []string) error {
	return serviceUnavailable("No answer from node " + strings.Join(silent, ", "))
}

func (c *call) ask(node, topic string, into any) error {
	ctx, cancel := context.WithTimeout(c.Context(), peerTimeout)
	defer cancel()
	conn, err := c.server.config.Peers.Dial(ctx, node, peerService)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	q := question{Topic: topic, User: c.user.Name, Trusted: c.trusted, Names: c.names, Reason: c.Header.Get("X-Reason"), History: c.history}
	q.Source = c.RemoteAddr
	q.Audit = c.audit
	if err := json.NewEncoder(conn).Encode(q); err != nil {
		return err
	}
	decoder := json.NewDecoder(io.LimitReader(conn, maxPeerReply))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// answerPeer hangs up on what it cannot answer.
func (s *Server) answerPeer(conn net.Conn) {
	var q question
	if conn.SetDeadline(time.Now().Add(peerTimeout)) != nil {
		return
	}
	if json.NewDecoder(io.LimitReader(conn, maxBody)).Decode(&q) != nil {
		return
	}
	c := &call{Request: &http.Request{Header: http.Header{"X-Reason": {q.Reason}}}, server: s, names: q.Names, trusted: q.Trusted}
	c.RemoteAddr = q.Source
	c.audit = q.Audit
	c.history = q.History
	defer c.refund()
	var known bool
	c.user, known = lookup(c, func(s *meta.State) (meta.User, bool) { return s.User(q.User) })
	if !known && !c.trusted {
		return
	}
	for _, t := range topics {
		if share, answered := t.answer(c, q.Topic); answered {
			_ = json.NewEncoder(conn).Encode(share) // the asker notes the silence
		}
	}
}

// withWholeNumbers gives numbers one Go type, whether they were decoded from
// another node's answer or made here, so that they sort together.
func withWholeNumbers(objects []object) []object {
	for _, o := range objects {
		for name, value := range o {
			if n, isNumber := value.(json.Number); isNumber {
				o[name] = wire.FromJSON(n)
			} else if n, isInt := value.(int); isInt {
				o[name] = int64(n)
			}
		}
	}
	return objects
}
