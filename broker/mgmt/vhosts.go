package mgmt

import (
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) vhostRoutes() []route {
	return []route{
		on("GET /api/vhosts", management, func(c *call) (any, error) { return listed(c, s.vhosts(c)) }),
		on("GET /api/vhosts/{vhost}", monitoring, func(c *call) (any, error) { return only(s.vhosts(c)) }),
		on("PUT /api/vhosts/{name}", administrator, putVHost),
		on("DELETE /api/vhosts/{name}", administrator, func(c *call) (any, error) { return c.remove(meta.VHost{Name: c.names["name"]}) }),
	}
}

type vhostJSON struct {
	Name string `json:"name"`
	definitions.VHostMetadata
	Metadata     definitions.VHostMetadata `json:"metadata"`
	Tracing      bool                      `json:"tracing"`
	ClusterState map[string]string         `json:"cluster_state"`
	depth
	lengthHistory
	MessageStats trafficStats `json:"message_stats"`
}

func (s *Server) vhosts(c *call) (items []vhostJSON) {
	traffic := c.vhostTraffic()
	states := map[string]string{}
	for _, m := range s.members() {
		states[m.Name] = "nodedown"
		if m.Running {
			states[m.Name] = "running"
		}
	}
	names := c.watchedVHosts()
	w := c.sharedWindow(len(names))
	for _, name := range names {
		if v, found := lookup(c, func(s *meta.State) (meta.VHost, bool) { return s.VHost(name) }); found {
			total := s.tallyVHosts(name)
			items = append(items, vhostJSON{
				Name: name, VHostMetadata: definitions.MetadataOf(v), Metadata: definitions.MetadataOf(v), ClusterState: states, Tracing: s.broker.Tracing(name),
				depth: total.depth(), lengthHistory: showLengths(w.VHostLengths(total.current(), name)), MessageStats: traffic[name],
			})
		}
	}
	return items
}

func putVHost(c *call) (any, error) {
	name := c.names["name"]
	old, existed := lookup(c, func(s *meta.State) (meta.VHost, bool) { return s.VHost(name) })
	body := struct {
		definitions.VHostMetadata
		Tracing *boolean `json:"tracing"`
	}{VHostMetadata: definitions.VHostMetadata{
		Description:      old.Description,
		Tags:             old.Tags,
		DefaultQueueType: old.DefaultQueueType,
	}}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	answer, err := c.put(body.Object(name), existed)
	if err == nil && body.Tracing != nil {
		c.setTracing(bool(*body.Tracing))
	}
	if err != nil || existed || c.trusted {
		return answer, err
	}
	// As in RabbitMQ, whoever makes a vhost may use it.
	return answer, c.editor().Put(meta.Permission{User: c.user.Name, VHost: name, Configure: ".*", Write: ".*", Read: ".*"})
}
