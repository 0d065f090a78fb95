package mgmt

import (
	"encoding/json"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
	matchers "github.com/siltmq/siltmq/internal/core/route"
)

func (s *Server) overviewRoutes() []route {
	// What RabbitMQ is phasing out and is kept here, under RabbitMQ's names.
	transientQueues := object{"name": "transient_nonexcl_queues", "desc": "Queues that are neither durable nor exclusive"}
	deprecated := []object{{"name": "global_qos", "desc": "A prefetch limit that a channel's consumers share"}, transientQueues}
	for _, feature := range deprecated {
		feature["deprecation_phase"] = "permitted_by_default"
		feature["state"] = "permitted"
		feature["provided_by"] = "siltmq"
	}
	return []route{
		on("GET /api/overview", management, s.overview),
		on("GET /api/cluster-name", management, func(*call) (any, error) { return object{"name": s.broker.ClusterName()}, nil }),
		on("PUT /api/cluster-name", administrator, func(c *call) (any, error) {
			var body struct{ Name json.RawMessage }
			if err := c.decode(&body); err != nil {
				return nil, err
			}
			return c.put(meta.Parameter{Name: broker.ClusterNameParameter, Value: body.Name}, true)
		}),
		on("GET /api/feature-flags", management, func(*call) (any, error) { return []object{}, nil }),
		on("GET /api/deprecated-features", management, func(*call) (any, error) { return deprecated, nil }),
		// As in RabbitMQ, only definitions are looked at, and not what clients do.
		on("GET /api/deprecated-features/used", management, func(c *call) (any, error) {
			if slices.ContainsFunc(c.watchedVHosts(), s.hasTransientQueue) {
				return []object{transientQueues}, nil
			}
			return []object{}, nil
		}),
		// Clients ask these two before they log in. The version is that of the API.
		on("GET /api/version", anyone, func(*call) (any, error) { return definitions.RabbitVersion, nil }),
		on("GET /api/auth", anyone, func(*call) (any, error) { return object{"oauth_enabled": false}, nil }),
		on("GET /api/nodes/{node}/memory", monitoring, nodeMemory),
	}
}

func (s *Server) hasTransientQueue(vhost string) bool {
	return slices.ContainsFunc(s.broker.Queues(vhost), func(q *broker.Queue) bool {
		def := q.Definition()
		return !def.Durable && def.Owner == 0
	})
}

func (s *Server) overview(c *call) (any, error) {
	vhosts := c.watchedVHosts()
	active := c.clusterActivity()
	total := s.tallyVHosts(vhosts...)
	exchanges := 0
	s.broker.View(func(state *meta.State) {
		for _, vhost := range vhosts {
			exchanges += state.Count(meta.KindExchange, vhost)
		}
	})
	overview := object{
		"product_name": definitions.ProductName, "product_version": s.config.Version, "management_version": s.config.Version, "rabbitmq_version": definitions.RabbitVersion,
		"cluster_name": s.broker.ClusterName(), "node": s.config.NodeName, "rates_mode": "basic",
		"exchange_types": exchangeTypes(), "cluster_features": s.clusterFeatures(), "listeners": active.Listeners,
		"message_stats": active.Traffic, "queue_totals": c.queueTotals(&total, vhosts),
		"object_totals": object{"connections": active.Connections, "channels": active.Channels, "exchanges": exchanges, "queues": total.queues, "consumers": total.consumers},
	}
	if len(c.silent) > 0 {
		overview["silent"] = c.silent
	}
	return overview, nil
}

// clusterFeatures names what all members have, and so is in force. A node that runs alone needs none.
func (s *Server) clusterFeatures() []string {
	if cluster, ok := s.broker.Cluster().(interface{ Features() []string }); ok {
		return cluster.Features()
	}
	return []string{}
}

func exchangeTypes() (types []object) {
	for _, kind := range matchers.Kinds() {
		types = append(types, object{"name": kind, "enabled": true})
	}
	return types
}
