package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/internal/core/queue"
)

const (
	delayedName, delayedHelp = "siltmq_exchange_messages_delayed", "Messages that wait in delayed exchanges"
	lagName, lagHelp         = "siltmq_queue_replica_lag_entries", "Committed entries that a replica is not known to have"
	infoName                 = "rabbitmq_queue_info"
)

func collectQueues(out series, queues []queueReading, perObject bool) {
	var reported, down, replicas, leaders int64
	for i := range queues {
		r := &queues[i]
		reported += oneIf(r.serves || r.standIn)
		down += oneIf(r.down)
		replicas += oneIf(r.own != nil)
		leaders += oneIf(r.serves && r.own != nil)
	}
	out.gauge("rabbitmq_queues", "Queues that the node serves, or stands in for", reported)
	out.gauge("siltmq_queues_down", "Queues that no node within reach serves", down)
	out.gauge("siltmq_quorum_replicas", "Replicas of quorum queues on the node", replicas)
	out.gauge("siltmq_quorum_leaders", "Quorum queues that the node leads", leaders)
	if !perObject {
		collectQueueTotals(out, queues)
		return
	}
	for i := range queueMetrics {
		queueMetrics[i].collectEach(out, queueMetrics[i].name, queues)
	}
	collectMemberships(out, infoName, queues)
	collectLags(out, lagName, queues)
	for i := range queues {
		r := &queues[i]
		if r.serves {
			collectQueueDrops(out, r)
		}
		if exchange, count, delays := r.delayed(); delays {
			out.add(gauge, delayedName, delayedHelp, count, labels{"vhost": r.vhost, "exchange": label(exchange)})
		}
	}
}

func collectQueueTotals(out series, queues []queueReading) {
	var uncounted, uncountedDelays bool
	for i := range queues {
		if r := &queues[i]; r.isUncounted() {
			_, delays := r.def.Delays()
			uncounted = true
			uncountedDelays = uncountedDelays || delays
		}
	}
	for i := range queueMetrics {
		m := &queueMetrics[i]
		if m.total == none {
			continue
		}
		// A total that lacks some queues is a lower bound, and as zero would say that they are empty.
		if value := m.total.of(queues, m.of); value != 0 || !uncounted || m.total == all {
			out.addFloat(m.kind, m.name, m.help, value, nil)
		}
	}
	out.addFloat(gauge, "rabbitmq_raft_max_commit_latency_seconds", commitLatencyHelp, highest.of(queues, commitLatency), nil)
	var delayed, lag int64
	for i := range queues {
		r := &queues[i]
		_, count, _ := r.delayed()
		delayed += count
		if r.replicas != nil {
			for _, replica := range r.replicas.Replicas {
				lag = max(lag, lagOf(r.replicas, replica))
			}
		}
	}
	if delayed != 0 || !uncountedDelays {
		out.gauge(delayedName, delayedHelp, delayed)
	}
	out.gauge(lagName, lagHelp, lag)
}

func (t total) of(queues []queueReading, of figure) (result float64) {
	if t == all {
		result = 1
	}
	for i := range queues {
		switch value, known := of(&queues[i]); {
		case !known:
		case t == sum:
			result += value
		case t == highest:
			result = max(result, value)
		default:
			result = min(result, value)
		}
	}
	return result
}

func (m *queueMetric) collectEach(out series, name string, queues []queueReading) {
	desc := prometheus.NewDesc(name, m.help, []string{"vhost", "queue"}, nil)
	for i := range queues {
		r := &queues[i]
		if value, known := m.of(r); known {
			out <- prometheus.MustNewConstMetric(desc, m.kind, value, r.vhost, r.name)
		}
	}
}

// collectMemberships has a series for each queue that the node serves or has a replica of.
func collectMemberships(out series, name string, queues []queueReading) {
	desc := prometheus.NewDesc(name, "The queue's type, and the node's part in it", []string{"vhost", "queue", "queue_type", "membership"}, nil)
	for i := range queues {
		r := &queues[i]
		membership := "follower"
		if r.serves {
			membership = "leader"
		}
		if r.serves || r.own != nil {
			out <- prometheus.MustNewConstMetric(desc, gauge, 1, r.vhost, r.name, "rabbit_"+label(r.def.Type)+"_queue", membership)
		}
	}
}

func collectLags(out series, name string, queues []queueReading) {
	desc := prometheus.NewDesc(name, lagHelp, []string{"vhost", "queue", "replica"}, nil)
	for i := range queues {
		r := &queues[i]
		if r.replicas == nil {
			continue
		}
		for _, replica := range r.replicas.Replicas {
			out <- prometheus.MustNewConstMetric(desc, gauge, float64(lagOf(r.replicas, replica)), r.vhost, r.name, label(replica.Node))
		}
	}
}

func lagOf(p *queue.Placement, replica queue.Replica) int64 {
	return int64(p.Commit - min(replica.Stored, p.Commit))
}

// delayed returns the messages of a delayed exchange, if the queue holds those and this node reports it.
func (r *queueReading) delayed() (exchange string, count int64, delays bool) {
	exchange, delays = r.def.Delays()
	if !delays || r.status == nil {
		return "", 0, false
	}
	return exchange, r.status.Ready + r.status.Unacked, true
}
