package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

var queueMetrics = []struct {
	name, help string
	kind       prometheus.ValueType
	of         func(*queue.Status) int64
}{
	{
		name: "rabbitmq_queue_messages", kind: prometheus.GaugeValue, help: "Messages ready or unacknowledged",
		of: func(s *queue.Status) int64 { return s.Ready + s.Unacked },
	},
	{
		name: "rabbitmq_queue_messages_ready", kind: prometheus.GaugeValue, help: "Messages ready for delivery",
		of: func(s *queue.Status) int64 { return s.Ready },
	},
	{
		name: "rabbitmq_queue_messages_unacked", kind: prometheus.GaugeValue, help: "Messages delivered and not settled",
		of: func(s *queue.Status) int64 { return s.Unacked },
	},
	{
		name: "rabbitmq_queue_messages_ready_bytes", kind: prometheus.GaugeValue, help: "Bytes in the bodies of ready messages",
		of: func(s *queue.Status) int64 { return s.ReadyBytes },
	},
	{
		name: "rabbitmq_queue_consumers", kind: prometheus.GaugeValue, help: "Consumers of queues",
		of: func(s *queue.Status) int64 { return int64(s.Consumers) },
	},
	{
		name: "siltmq_queue_published_total", kind: prometheus.CounterValue, help: "Messages that entered the queue",
		of: func(s *queue.Status) int64 { return s.Published },
	},
	{
		name: "siltmq_queue_delivered_total", kind: prometheus.CounterValue, help: "Deliveries from the queue",
		of: func(s *queue.Status) int64 { return s.Delivered },
	},
	{
		name: "siltmq_queue_acked_total", kind: prometheus.CounterValue, help: "Messages acknowledged in the queue",
		of: func(s *queue.Status) int64 { return s.Acked },
	},
}

func (c scrape) collectQueues(out series) {
	totals := make([]int64, len(queueMetrics))
	descs := make([]*prometheus.Desc, len(queueMetrics))
	for i, m := range queueMetrics {
		descs[i] = prometheus.NewDesc(m.name, m.help, []string{"vhost", "queue"}, nil)
	}
	const delayedName, delayedHelp = "siltmq_exchange_messages_delayed", "Messages that wait in delayed exchanges"
	var count, delayed int64
	for _, vhost := range VHosts(c.broker) {
		for _, q := range c.broker.Queues(vhost) {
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

func (c *Collector) countQueues(changes []meta.Change) {
	for _, change := range changes {
		if _, isQueue := change.Object.(meta.Queue); !isQueue {
			continue
		}
		if change.Deleted {
			c.queuesDeleted.Add(1)
		} else {
			c.queuesCreated.Add(1)
		}
	}
}

// VHosts returns the names of all of b's vhosts.
func VHosts(b *broker.Broker) (names []string) {
	b.View(func(state *meta.State) {
		for v := range state.VHosts() {
			names = append(names, v.Name)
		}
	})
	return names
}
