package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// collectDrops gives every reason, so that a rate over the first drop is not empty.
func (c scrape) collectDrops(out series) {
	for reason, count := range c.broker.Drops() {
		out.add(prometheus.CounterValue, "siltmq_messages_dropped_total", "Copies of messages that reached neither a consumer nor another queue",
			count, prometheus.Labels{"reason": drops.Reason(reason).String()})
	}
}

func collectQueueDrops(out series, q *meta.Queue, dropped *drops.Counts) {
	for reason, count := range dropped.ByName() {
		out.add(prometheus.CounterValue, "siltmq_queue_messages_dropped_total", "Messages that the queue dropped",
			count, prometheus.Labels{"vhost": label(q.VHost), "queue": label(q.Name), "reason": reason})
	}
}
