package mgmt

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/health"
)

func (s *Server) nodeRoutes() []route {
	change := func(do func(cluster broker.Cluster, node string) error) handler {
		return func(c *call) (any, error) {
			cluster := s.broker.Cluster()
			if cluster == nil {
				return nil, errNoCluster
			}
			return noContent, unavailableUnlessRefused(do(cluster, c.names["node"]))
		}
	}
	drain := func(drained bool) handler {
		return change(func(cluster broker.Cluster, node string) error { return cluster.Drain(node, drained) })
	}
	return []route{
		on("GET /api/nodes", monitoring, func(c *call) (any, error) { return listed(c, c.nodes()) }),
		on("GET /api/nodes/{node}", monitoring, func(c *call) (any, error) { return only(c.nodes()) }),
		on("DELETE /api/nodes/{node}", administrator, audited("node.deleted", forgetNode)),
		on("POST /api/cluster/recover", administrator, recoverCluster),
		on("POST /api/cluster/join", administrator, func(c *call) (any, error) {
			var body struct{ Seed string }
			if err := c.decode(&body); err != nil || body.Seed == "" {
				return nil, cmp.Or(err, badRequest("joining needs a seed: a member, as NAME=HOST:PORT"))
			}
			if err := c.server.config.Join(c.Context(), body.Seed); err != nil {
				return nil, badRequest("%v", err)
			}
			c.record(audit.Event{Type: "node.joining", Name: s.config.NodeName, Details: object{"seed": body.Seed}})
			return noContent, nil
		}),
		on("PUT /api/nodes/{node}/drain", administrator, audited("node.drained", drain(true))),
		on("DELETE /api/nodes/{node}/drain", administrator, audited("node.revived", drain(false))),
	}
}

// nodes describes all members, or the one in the path. One that does not answer is not running.
func (c *call) nodes() (nodes []object) {
	answers, _ := gather(c, nodeTopic)
	for _, m := range c.server.members() {
		if want, named := c.names["node"]; named && want != m.Name {
			continue
		}
		node := object{"name": m.Name, "type": "disc", "running": false}
		if i := slices.IndexFunc(answers, func(o object) bool { return o["name"] == m.Name }); i >= 0 {
			node = answers[i]
		}
		node["being_drained"] = m.Drained
		if m.Address != "" {
			node["cluster_address"] = m.Address
		}
		if _, reported := node["product_version"]; !reported && m.Release != "" {
			node["product_version"] = m.Release
		}
		nodes = append(nodes, node)
	}
	return withWholeNumbers(nodes)
}

// activity is one node's share of the overview.
type activity struct {
	Connections, Channels int
	Traffic               trafficStats
	Listeners             []object
}

func (c *call) activity() activity {
	s := c.server
	sessions := c.sessions()
	traffic := c.window(1).VHosts(s.broker.Traffic(), c.watchedVHosts()...)
	a := activity{Connections: len(sessions), Traffic: showTraffic(traffic)}
	for _, session := range sessions {
		a.Channels += len(session.Channels())
	}
	if c.is(monitoring) {
		for _, l := range s.config.Node().Listeners {
			a.Listeners = append(a.Listeners, object{
				"node": s.config.NodeName, "protocol": l.Protocol, "ip_address": l.Address, "port": l.Port, "tls": l.Certificate != nil,
			})
		}
	}
	return a
}

func (c *call) clusterActivity() activity {
	total := activity{Listeners: []object{}}
	for _, a := range gatherPartly(c, activityTopic) {
		total.Connections += a.Connections
		total.Channels += a.Channels
		total.Traffic.add(&a.Traffic)
		total.Listeners = append(total.Listeners, a.Listeners...)
	}
	return total
}

func (s *Server) node() object {
	status := s.config.Node()
	node := object{
		"name": s.config.NodeName, "type": "disc", "running": true, "product_version": s.config.Version, "partitions": []string{},
		"os_pid": fmt.Sprint(os.Getpid()), "uptime": time.Since(s.started).Milliseconds(), "processors": runtime.NumCPU(),
		"mem_used": status.MemoryUsed, "mem_limit": status.MemoryLimit, "mem_alarm": metrics.Alarmed(s.broker, broker.Memory),
		"disk_free": status.DiskFree, "disk_free_limit": status.DiskFreeLimit, "disk_free_alarm": metrics.Alarmed(s.broker, broker.Disk),
		"db_dir": status.DataDir, "rates_mode": "basic", "exchange_types": exchangeTypes(), "goroutines": runtime.NumGoroutine(),
	}
	s.addHealth(node, status.Listeners)
	if open, limit, known := metrics.FileDescriptors(); known {
		node["fd_used"] = open
		node["fd_total"] = limit
	}
	if s.config.Descriptors != nil {
		node["sockets_used"] = metrics.SocketsUsed(s.config.Descriptors)
		node["sockets_total"] = s.config.Descriptors.Limit()
	}
	return node
}

func (s *Server) addHealth(node object, listeners []Listener) {
	status := s.config.Health()
	node["ready"] = status.Ready()
	node["not_ready"] = append([]health.Reason{}, status.NotReady...)
	node["cluster_links"] = append([]health.Peer{}, status.Peers...)
	node["damage"] = status.Damage
	node["certificates_expire"] = certificateEnds(listeners)
}
