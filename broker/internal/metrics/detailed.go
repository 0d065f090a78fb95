package metrics

import (
	"net/http"
	"slices"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// DetailedHandler returns a handler of RabbitMQ's /metrics/detailed. It gives the
// families that the query names, for the vhosts that it names or else for all.
// As in RabbitMQ, a family or a vhost that does not exist has no series.
func (c *Collector) DetailedHandler() http.Handler {
	running := make(chan struct{}, maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case running <- struct{}{}:
			defer func() { <-running }()
		default:
			http.Error(w, "Too many scrapes are under way", http.StatusServiceUnavailable)
			return
		}
		query := r.URL.Query()
		d := &detailed{Collector: c, families: query["family"], vhosts: query["vhost"]}
		c.serve(scrape(d.collect)).ServeHTTP(w, r)
	})
}

// detailed is one such scrape.
type detailed struct {
	*Collector
	families, vhosts []string
}

// The families that do not concern queues.
const (
	churnFamily      = "connection_churn_metrics"
	nodeUseFamily    = "node_coarse_metrics"
	nodeLimitsFamily = "node_metrics"
	exchangeFamily   = "exchange_metrics"
	namesFamily      = "exchange_names"
	bindingsFamily   = "exchange_bindings"
)

const detailedPrefix = "rabbitmq_detailed_"

func (d *detailed) wants(families ...string) bool {
	return slices.ContainsFunc(families, func(f string) bool { return slices.Contains(d.families, f) })
}

func (d *detailed) covers(vhost string) bool {
	return d.vhosts == nil || slices.Contains(d.vhosts, vhost)
}

func (d *detailed) collect(out series) {
	steps := []func(){step(out, "identity", &d.identity, func(id *identity) { d.collectIdentity(out, id, "detailed") })}
	if d.wants(coarseFamily, consumersFamily, queueFamily, deliveryFamily, raftFamily) {
		steps = append(steps, step(out, "queues", &d.queues, func(queues *[]queueReading) { d.collectQueues(out, *queues) }))
	}
	if d.wants(churnFamily) {
		steps = append(steps, step(out, "clients", &d.clients, func(r *clients) { d.collectChurn(out, detailedPrefix, r) }))
	}
	if d.wants(nodeUseFamily, nodeLimitsFamily) {
		steps = append(steps, step(out, "resources", &d.resources, func(r *Resources) { d.collectNode(out, r) }))
	}
	if d.wants(exchangeFamily, namesFamily, bindingsFamily) {
		steps = append(steps, step(out, "exchanges", &d.exchanges, func(exchanges *[]exchangeReading) { d.collectExchanges(out, *exchanges) }))
	}
	for _, finish := range steps {
		finish()
	}
}

func (d *detailed) collectQueues(out series, queues []queueReading) {
	if d.vhosts != nil {
		queues = slices.DeleteFunc(slices.Clone(queues), func(r queueReading) bool { return !d.covers(r.def.VHost) })
	}
	for i := range queueMetrics {
		if m := &queueMetrics[i]; d.wants(m.families...) {
			m.collectEach(out, detailedName(m.name), queues)
		}
	}
	collectMemberships(out, detailedName(infoName), queues)
	if d.wants(raftFamily) {
		collectLags(out, detailedName(lagName), queues)
	}
	if d.wants(deliveryFamily) {
		for i := range rabbitDeliveryMetrics {
			m := &rabbitDeliveryMetrics[i]
			m.collectEach(out, detailedName(m.name), queues)
		}
	}
}

func (d *detailed) collectNode(out series, r *Resources) {
	if d.wants(nodeUseFamily) {
		collectUse(out, detailedPrefix, r)
	}
	if d.wants(nodeLimitsFamily) {
		d.collectLimits(out, detailedPrefix, r)
	}
}

// exchangeReading is what this node knows of one exchange.
type exchangeReading struct {
	vhost, name, kind   string
	published, bindings int64
}

func (c *Collector) readExchanges() (exchanges []exchangeReading) {
	for _, vhost := range VHosts(c.broker) {
		bindings := map[string]int64{}
		c.broker.View(func(state *meta.State) {
			for b := range state.Bindings(vhost) {
				bindings[b.Source]++
			}
		})
		for _, x := range c.broker.Exchanges(vhost) {
			exchanges = append(exchanges, exchangeReading{vhost: vhost, name: x.Name, kind: x.Type, published: x.PublishedIn, bindings: bindings[x.Name]})
		}
	}
	return exchanges
}

func (d *detailed) collectExchanges(out series, exchanges []exchangeReading) {
	for _, x := range exchanges {
		if !d.covers(x.vhost) {
			continue
		}
		exchange := labels{"vhost": label(x.vhost), "exchange": label(x.name)}
		if d.wants(exchangeFamily) {
			out.add(counter, detailedPrefix+"exchange_messages_published_total", "Messages published to the exchange through this node", x.published, exchange)
		}
		if x.name == "" { // the default exchange is not declared, and has no bindings of its own
			continue
		}
		exchange["type"] = label(x.kind)
		if d.wants(namesFamily) {
			out.add(gauge, "rabbitmq_cluster_exchange_name", "An exchange of the cluster", 1, exchange)
		}
		if d.wants(bindingsFamily) {
			out.add(gauge, "rabbitmq_cluster_exchange_bindings", "Bindings from the exchange", x.bindings, exchange)
		}
	}
}
