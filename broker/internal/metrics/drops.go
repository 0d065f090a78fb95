package metrics

import "github.com/siltmq/siltmq/internal/base/drops"

// collectDrops gives every reason, so that a rate over the first drop is not empty.
func (c *Collector) collectDrops(out series) {
	for reason, count := range c.broker.Drops() {
		out.add(counter, "siltmq_messages_dropped_total", "Copies of messages that reached neither a consumer nor another queue",
			count, labels{"reason": drops.Reason(reason).String()})
	}
}

func collectQueueDrops(out series, r *queueReading) {
	for reason, count := range r.status.Dropped.ByName() {
		out.add(counter, "siltmq_queue_messages_dropped_total", "Messages that the queue dropped",
			count, labels{"vhost": r.vhost, "queue": r.name, "reason": reason})
	}
}
