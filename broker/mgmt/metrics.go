package mgmt

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// maxScrapes bounds the scrapes of one path at a time, since they may need no login.
const maxScrapes = 4

// metrics reads all its figures at each scrape, apart from the few kept here.
type metrics struct {
	server                       *Server
	queuesCreated, queuesDeleted atomic.Int64

	mu sync.Mutex
	// total keeps the traffic of deleted vhosts, because a counter that falls
	// reads as a restart.
	total counters
	seen  map[string]counters
}

// metricRoutes must be called once.
func (s *Server) metricRoutes() (routes []route) {
	m := &metrics{server: s}
	s.broker.Observe(m.countQueues)
	for path, perObject := range map[string]bool{"/metrics": false, "/metrics/per-object": true} {
		// A registry costs more to set up than all the rest of a Server.
		scrape := sync.OnceValue(collector{metrics: m, perObject: perObject}.handler)
		serve := func(*call) (any, error) { return scrape(), nil }
		routes = append(routes, on("GET "+path, monitoring, serve))
		s.openRoutes = append(s.openRoutes, on("GET "+path, anyone, serve))
	}
	return routes
}

// Metrics returns a handler that serves the metrics, and nothing else, to anyone.
func (s *Server) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serve(w, r, s.openRoutes, false) })
}

func (m *metrics) countQueues(changes []meta.Change) {
	for _, change := range changes {
		if _, isQueue := change.Object.(meta.Queue); isQueue && change.Deleted {
			m.queuesDeleted.Add(1)
		} else if isQueue {
			m.queuesCreated.Add(1)
		}
	}
}

func (m *metrics) traffic() counters {
	m.mu.Lock()
	defer m.mu.Unlock()
	seen := map[string]counters{}
	for vhost, traffic := range m.server.broker.Traffic() {
		now := trafficCounters(traffic)
		before := m.seen[vhost]
		for i := range now {
			m.total[i] += max(now[i]-before[i], 0)
		}
		seen[vhost] = now
	}
	m.seen = seen
	return m.total
}

type collector struct {
	*metrics
	perObject bool
}

func (c collector) handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes, ErrorHandling: promhttp.ContinueOnError, ErrorLog: slog.NewLogLogger(c.server.log.Handler(), slog.LevelWarn),
	})
}

// Describe leaves the collector unchecked, so that a name is written only where it is measured.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(into chan<- prometheus.Metric) {
	out := series(into)
	c.identity(out)
	c.resources(out)
	c.clients(out)
	c.queues(out)
	c.drops(out)
	c.server.collectLinks(out)
	c.server.collectBudgets(out)
	collectStore(out, c.server.config.Store())
}

// series takes the metrics of one scrape.
type series chan<- prometheus.Metric

func (s series) add(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, float64(value))
}

func (s series) gauge(name, help string, value int64) {
	s.add(prometheus.GaugeValue, name, help, value, nil)
}

func (s series) counter(name, help string, value int64) {
	s.add(prometheus.CounterValue, name, help, value, nil)
}

// label quotes a name that is not UTF-8, which a label must be.
func label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

func (c collector) identity(out series) {
	s := c.server
	id := ""
	endpoint := "aggregated"
	if c.perObject {
		endpoint = "per-object"
	}
	s.broker.View(func(state *meta.State) {
		p, _ := state.Parameter("", "", ClusterIDParameter)
		_ = json.Unmarshal(p.Value, &id) // it stays empty if there is none
	})
	out.add(prometheus.GaugeValue, "rabbitmq_identity_info", "The node and its cluster", 1, prometheus.Labels{
		"rabbitmq_node": label(s.config.NodeName), "rabbitmq_cluster": s.broker.ClusterName(), "rabbitmq_cluster_permanent_id": id, "rabbitmq_endpoint": endpoint,
	})
	out.add(prometheus.GaugeValue, "rabbitmq_build_info", "The product, and the RabbitMQ release whose API it follows", 1, prometheus.Labels{
		"product_name": definitions.ProductName, "product_version": s.config.Version, "rabbitmq_version": definitions.RabbitVersion,
	})
}

func (c collector) resources(out series) {
	status := c.server.config.Node()
	out.gauge("rabbitmq_process_resident_memory_bytes", "Memory that counts towards the alarm", status.MemoryUsed)
	out.gauge("rabbitmq_resident_memory_limit_bytes", "Memory at which publishers are blocked", status.MemoryLimit)
	out.gauge("rabbitmq_disk_space_available_bytes", "Free space in the data directory", status.DiskFree)
	out.gauge("rabbitmq_disk_space_available_limit_bytes", "Free space at which publishers are blocked", status.DiskFreeLimit)
	for resource, name := range map[broker.Resource]string{broker.Memory: "memory_used", broker.Disk: "free_disk_space"} {
		var raised int64
		if c.server.alarmed(resource) {
			raised = 1
		}
		out.gauge("rabbitmq_alarms_"+name+"_watermark", "1 while the "+string(resource)+" alarm is raised", raised)
	}
	if open, limit, known := fileDescriptors(); known {
		out.gauge("rabbitmq_process_open_fds", "File descriptors in use", open)
		out.gauge("rabbitmq_process_max_fds", "Limit of file descriptors", limit)
	}
}

var trafficMetrics = [len(counters{})]struct{ name, help string }{
	published:   {"received", "Messages that publishers sent"},
	confirmed:   {"confirmed", "Messages confirmed to publishers"},
	returned:    {"unroutable_returned", "Mandatory messages that reached no queue"},
	dropped:     {"unroutable_dropped", "Other messages that reached no queue"},
	delivered:   {"delivered", "Messages sent to clients"},
	redelivered: {"redelivered", "Messages sent to clients again"},
	acked:       {"acknowledged", "Messages that clients acknowledged"},
}

func (c collector) clients(out series) {
	sessions := c.server.broker.Sessions()
	var channels, consumers, unconfirmed int64
	for _, session := range sessions {
		for _, ch := range session.Channels() {
			channels++
			consumers += int64(len(ch.Consumers()))
			unconfirmed = unconfirmed + ch.Activity.Unconfirmed.Load()
		}
	}
	out.gauge("rabbitmq_connections", "Open connections", int64(len(sessions)))
	out.gauge("rabbitmq_channels", "Open channels", channels)
	out.gauge("rabbitmq_consumers", "Consumers", consumers)
	out.gauge("siltmq_messages_unconfirmed", "Messages whose publishers await a confirm", unconfirmed)
	for i, n := range c.traffic() {
		out.add(prometheus.CounterValue, "rabbitmq_global_messages_"+trafficMetrics[i].name+"_total", trafficMetrics[i].help, n, prometheus.Labels{"protocol": "amqp091"})
	}
}

var queueMetrics = []struct {
	name, help string
	kind       prometheus.ValueType
	of         func(*queue.Status) int64
}{
	{"rabbitmq_queue_messages", "Messages ready or unacknowledged", prometheus.GaugeValue, func(s *queue.Status) int64 { return s.Ready + s.Unacked }},
	{"rabbitmq_queue_messages_ready", "Messages ready for delivery", prometheus.GaugeValue, func(s *queue.Status) int64 { return s.Ready }},
	{"rabbitmq_queue_messages_unacked", "Messages delivered and not settled", prometheus.GaugeValue, func(s *queue.Status) int64 { return s.Unacked }},
	{"rabbitmq_queue_messages_ready_bytes", "Bytes in the bodies of ready messages", prometheus.GaugeValue, func(s *queue.Status) int64 { return s.ReadyBytes }},
	{"rabbitmq_queue_consumers", "Consumers of queues", prometheus.GaugeValue, func(s *queue.Status) int64 { return int64(s.Consumers) }},
	{"siltmq_queue_published_total", "Messages that entered the queue", prometheus.CounterValue, func(s *queue.Status) int64 { return s.Published }},
	{"siltmq_queue_delivered_total", "Deliveries from the queue", prometheus.CounterValue, func(s *queue.Status) int64 { return s.Delivered }},
	{"siltmq_queue_acked_total", "Messages acknowledged in the queue", prometheus.CounterValue, func(s *queue.Status) int64 { return s.Acked }},
}

func (c collector) queues(out series) {
	totals := make([]int64, len(queueMetrics))
	descs := make([]*prometheus.Desc, len(queueMetrics))
	for i, m := range queueMetrics {
		descs[i] = prometheus.NewDesc(m.name, m.help, []string{"vhost", "queue"}, nil)
	}
	const delayedName, delayedHelp = "siltmq_exchange_messages_delayed", "Messages that wait in delayed exchanges"
	var count, delayed int64
	for _, vhost := range allVHosts(c.server.broker) {
		for _, q := range c.server.broker.Queues(vhost) {
			// Only the serving node reports a queue, so that sums over nodes are right.
			if remote := q.Remote(); remote != nil && !remote.Here() {
				continue
			}
			status := q.Status()
			count++
			if c.perObject {
				collectQueueDrops(out, q.Definition(), status.Dropped)
			}
			if exchange, delays := q.Definition().Delays(); delays {
				pending := status.Ready + status.Unacked
				delayed += pending
				if c.perObject {
					out.add(prometheus.GaugeValue, delayedName, delayedHelp, pending, prometheus.Labels{"vhost": label(vhost), "exchange": label(exchange)})
				}
			}
			for i, m := range queueMetrics {
				totals[i] += m.of(&status)
				if c.perObject {
					out <- prometheus.MustNewConstMetric(descs[i], m.kind, float64(m.of(&status)), label(vhost), label(q.Definition().Name))
				}
			}
		}
	}
	for i, m := range queueMetrics {
		// A sum of counters would fall whenever a queue is deleted.
		if !c.perObject && m.kind == prometheus.GaugeValue {
			out.gauge(m.name, m.help, totals[i])
		}
	}
	if !c.perObject {
		out.gauge(delayedName, delayedHelp, delayed)
	}
	out.gauge("rabbitmq_queues", "Queues", count)
	out.counter("rabbitmq_queues_created_total", "Queues created since the node began to serve", c.queuesCreated.Load())
	out.counter("rabbitmq_queues_deleted_total", "Queues deleted since the node began to serve", c.queuesDeleted.Load())
}
