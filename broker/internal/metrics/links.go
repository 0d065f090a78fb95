package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/broker"
)

// collectLinks labels each link even in the aggregated scrape: they are few,
// and a sum would hide the one that is stuck.
func (c *Collector) collectLinks(out series) {
	for _, kind := range []string{broker.Shovels, broker.FederationLinks} {
		for _, l := range LinkStatuses(c.broker, kind) {
			labels := prometheus.Labels{"kind": kind, "vhost": label(l.VHost), "link": label(l.Name)}
			running := oneIf(l.State == broker.LinkRunning)
			out.add(prometheus.GaugeValue, "siltmq_link_running", "1 while the link is connected and not blocked", running, labels)
			out.add(prometheus.CounterValue, "siltmq_link_forwarded_total", "Messages that crossed the link", l.Forwarded, labels)
			out.add(prometheus.CounterValue, "siltmq_link_refused_total", "Times that the destination refused a message", l.Refused, labels)
			out.add(prometheus.GaugeValue, "siltmq_link_pending", "Messages in flight", l.InFlight, labels)
			out.add(prometheus.GaugeValue, "siltmq_link_backlog", "Messages waiting at the source", l.Backlog, labels)
		}
	}
}

// LinkStatuses returns all links of a kind, by vhost and name.
func LinkStatuses(b *broker.Broker, kind string) []broker.LinkStatus {
	links := b.Links(kind)
	if links == nil {
		return nil
	}
	statuses := links.Statuses()
	slices.SortFunc(statuses, func(x, y broker.LinkStatus) int {
		return cmp.Or(cmp.Compare(x.VHost, y.VHost), cmp.Compare(x.Name, y.Name))
	})
	return statuses
}
