package mgmt

import (
	"cmp"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/base/disk"
)

// A request asks for history with RabbitMQ's pairs of parameters, such as
// lengths_age and lengths_incr. Any GET may have them, and those that have
// something to show take a window for their objects.

const (
	// maxSamples bounds an answer. It holds a minute of the lengths of 10,000 queues.
	maxSamples = 500_000
	// sampleMemory is the bytes that a sample takes until it is sent, as a value and as text.
	sampleMemory = 128
)

func startSampler(b *broker.Broker, config Config) *metrics.Sampler {
	options := metrics.HistoryOptions{Logger: config.Logger}
	if config.HistoryDir != "" {
		options.FS = disk.OS
		options.Dir = config.HistoryDir
		options.TakeRoom = config.TakeRoom
	}
	if config.Node != nil {
		options.Node = config.gauges
	}
	return metrics.StartSampler(b, options)
}

func (config *Config) gauges() metrics.NodeGauges {
	status := config.Node()
	gauges := metrics.NodeGauges{metrics.MemoryUsed: status.MemoryUsed, metrics.DiskFree: status.DiskFree}
	if config.Descriptors != nil {
		gauges[metrics.OpenSockets] = metrics.SocketsUsed(config.Descriptors)
	}
	return gauges
}

// parseHistory returns the zero Query if the request asks for no history.
func parseHistory(query url.Values) (q metrics.Query, err error) {
	span := func(name string) metrics.Span {
		age, ageErr := strconv.ParseInt(query.Get(name+"_age"), 10, 64)
		step, stepErr := strconv.ParseInt(query.Get(name+"_incr"), 10, 64)
		if ageErr != nil || stepErr != nil {
			return metrics.Span{} // as in RabbitMQ, half a pair asks for nothing
		}
		if age < 1 || step < 1 {
			err = cmp.Or(err, badSpan(name))
		}
		return metrics.Span{Age: age, Step: step}
	}
	q = metrics.Query{Lengths: span("lengths"), MessageRates: span("msg_rates"), DataRates: span("data_rates"), NodeGauges: span("node_stats")}
	if q != (metrics.Query{}) {
		q.Now = time.Now().UnixMilli()
	}
	return q, err
}

func badSpan(name string) error {
	return badRequest("%s_age and %s_incr must both be a number of seconds", name, name)
}

// checkLengths is for queues, which refuse half a pair too.
func (c *call) checkLengths() error {
	query := c.URL.Query()
	if (query.Has("lengths_age") || query.Has("lengths_incr")) && c.history.Lengths == (metrics.Span{}) {
		return badSpan("lengths")
	}
	return nil
}

func (c *call) wantsHistory() bool { return c.history != metrics.Query{} }

// window returns the readings for an answer with so many objects, and pays for
// their samples. The more objects there are, the further apart are the samples.
func (c *call) window(objects int) metrics.Window {
	q := c.history.Within(maxSamples / int64(max(objects, 1)))
	if objects > 1 && c.wantsHistory() && c.chargeUpTo(int64(objects)*q.Samples()*sampleMemory) != nil {
		q = q.Within(0)
	}
	return c.server.sampler.WindowWith(q)
}

// sharedWindow is window for a node's share of a list, of which each node sends one.
func (c *call) sharedWindow(objects int) metrics.Window {
	if objects > 1 && c.wantsHistory() {
		objects *= len(c.server.members())
	}
	return c.window(objects)
}

// sortingWindow is window for a list that is yet to be sorted, filtered and paged.
// It has a history only if the order depends on that.
func (c *call) sortingWindow(objects int) metrics.Window {
	if strings.Contains(c.URL.Query().Get("sort"), "_details.") {
		return c.window(objects)
	}
	return c.server.sampler.Window()
}
