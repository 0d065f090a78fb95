package metrics

import (
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/core/health"
)

// maxScrapes bounds the scrapes of one path at a time, since they may need no login.
const maxScrapes = 4

// Config connects a Collector with the node around the broker.
type Config struct {
	Version, NodeName string
	Logger            *slog.Logger
	// Health, Resources and Store are called at each scrape.
	Health    health.Source
	Resources func() Resources
	Store     func() Store
	// A budget that is left zero has no series.
	Descriptors *budget.Descriptors
	Memory      budget.Memory
	Spill       *budget.Spill
}

// Collector reads all its figures at each scrape, apart from the few kept here.
type Collector struct {
	broker  *broker.Broker
	config  Config
	started time.Time

	queuesCreated, queuesDeleted atomic.Int64

	identity  part[identity]
	resources part[Resources]
	clients   part[clients]
	queues    part[[]queueReading]
	exchanges part[[]exchangeReading]
	links     part[[]linkReading]
	store     part[Store]
}

// NewCollector returns a Collector that observes b for as long as b lives.
func NewCollector(b *broker.Broker, config Config) *Collector {
	c := &Collector{broker: b, config: config, started: time.Now()}
	c.identity.read = c.readIdentity
	c.resources.read = config.Resources
	c.clients.read = c.readClients
	c.queues.read = c.readQueues
	c.exchanges.read = c.readExchanges
	c.links.read = c.readLinks
	c.store.read = config.Store
	b.Observe(c.countQueues)
	return c
}

// Handler returns a handler of scrapes. With perObject there are series for each
// queue, and without it their sums. It is costly to make, so keep it.
func (c *Collector) Handler(perObject bool) http.Handler {
	return c.serve(
		scrape(func(out series) { c.collect(out, perObject) }),
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
}

func (c *Collector) serve(sources ...prometheus.Collector) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(c.config.Health)
	registry.MustRegister(sources...)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		ErrorHandling:       promhttp.ContinueOnError,
		ErrorLog:            slog.NewLogLogger(c.config.Logger.Handler(), slog.LevelWarn),
	})
}

// scrape is a prometheus.Collector.
type scrape func(series)

// Describe leaves the collector unchecked, so that a name is written only where it is measured.
func (scrape) Describe(chan<- *prometheus.Desc) {}

func (collect scrape) Collect(into chan<- prometheus.Metric) { collect(into) }

func (c *Collector) collect(out series, perObject bool) {
	endpoint := "aggregated"
	if perObject {
		endpoint = "per-object"
	}
	steps := []func(){
		step(out, "identity", &c.identity, func(id *identity) { c.collectIdentity(out, id, endpoint) }),
		step(out, "resources", &c.resources, func(r *Resources) { c.collectResources(out, r) }),
		step(out, "clients", &c.clients, func(r *clients) { c.collectClients(out, r) }),
		step(out, "queues", &c.queues, func(queues *[]queueReading) { collectQueues(out, *queues, perObject) }),
		step(out, "links", &c.links, func(links *[]linkReading) { collectLinks(out, *links) }),
		step(out, "store", &c.store, func(s *Store) { collectStore(out, s) }),
	}
	for _, finish := range steps {
		finish()
	}
	c.collectAlarms(out)
	c.collectDrops(out)
	c.collectBudgets(out)
}
