package metrics

import (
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
	broker *broker.Broker
	config Config

	queuesCreated, queuesDeleted atomic.Int64

	mu      sync.Mutex
	traffic trafficTotal
}

// NewCollector returns a Collector that observes b for as long as b lives.
func NewCollector(b *broker.Broker, config Config) *Collector {
	c := &Collector{broker: b, config: config}
	b.Observe(c.countQueues)
	return c
}

// Handler returns a handler of scrapes. With perObject there are series for each
// queue, and without it their sums. It is costly to make, so keep it.
func (c *Collector) Handler(perObject bool) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		scrape{Collector: c, perObject: perObject},
		c.config.Health,
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxScrapes,
		ErrorHandling:       promhttp.ContinueOnError,
		ErrorLog:            slog.NewLogLogger(c.config.Logger.Handler(), slog.LevelWarn),
	})
}

// scrape is the prometheus.Collector of one Handler.
type scrape struct {
	*Collector
	perObject bool
}

// Describe leaves the collector unchecked, so that a name is written only where it is measured.
func (scrape) Describe(chan<- *prometheus.Desc) {}

func (c scrape) Collect(into chan<- prometheus.Metric) {
	out := series(into)
	c.collectIdentity(out)
	c.collectResources(out)
	c.collectClients(out)
	c.collectQueues(out)
	c.collectDrops(out)
	c.collectLinks(out)
	c.collectBudgets(out)
	c.collectStore(out)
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

// oneIf is the value of a gauge that stands for yes or no.
func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
