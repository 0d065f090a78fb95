package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// queueMetric is a series that each queue may have.
type queueMetric struct {
	name, help string
	kind       prometheus.ValueType
	// total is how /metrics joins the queues' values.
	total total
	// families are those of /metrics/detailed that have it.
	families []string
	// of returns false if this node has no such figure for the queue.
	of func(*queueReading) (float64, bool)
}

type total uint8

const (
	// none is for counters too, whose sum would fall whenever a queue is deleted.
	none total = iota
	sum
	highest
	// all is 1 if every value is.
	all
)

// The families of /metrics/detailed that concern queues, under RabbitMQ's names.
const (
	coarseFamily    = "queue_coarse_metrics"
	consumersFamily = "queue_consumer_count"
	queueFamily     = "queue_metrics"
	deliveryFamily  = "queue_delivery_metrics"
	raftFamily      = "ra_metrics"
)

var queueMetrics = []queueMetric{
	{
		name: "rabbitmq_queue_messages", help: "Messages ready or unacknowledged", kind: gauge, total: sum, families: []string{coarseFamily},
		of: ofStatus(func(s *queue.Status) int64 { return s.Ready + s.Unacked }),
	},
	{
		name: "rabbitmq_queue_messages_ready", help: "Messages ready for delivery", kind: gauge, total: sum, families: []string{coarseFamily},
		of: ofStatus(func(s *queue.Status) int64 { return s.Ready }),
	},
	{
		name: "rabbitmq_queue_messages_unacked", help: "Messages delivered and not settled", kind: gauge, total: sum, families: []string{coarseFamily},
		of: ofStatus(func(s *queue.Status) int64 { return s.Unacked }),
	},
	{
		name: "siltmq_queue_up", help: "1 while a node serves the queue, and 0 while its figures are the last known", kind: gauge, total: all, families: []string{coarseFamily},
		of: func(r *queueReading) (float64, bool) { return float64(oneIf(r.serves)), r.serves || r.down },
	},
	{
		name: "rabbitmq_queue_consumers", help: "Consumers of queues", kind: gauge, total: sum, families: []string{consumersFamily, queueFamily},
		of: ofStatus(func(s *queue.Status) int64 { return int64(s.Consumers) }),
	},
	{
		name: "rabbitmq_queue_messages_ready_bytes", help: "Bytes in the bodies of ready messages", kind: gauge, total: sum, families: []string{queueFamily},
		of: ofStatus(func(s *queue.Status) int64 { return s.ReadyBytes }),
	},
	{
		name: "rabbitmq_queue_messages_unacked_bytes", help: "Bytes in the bodies of unacknowledged messages", kind: gauge, total: sum, families: []string{queueFamily},
		of: ofBytes(func(s *queue.Status) int64 { return s.UnackedBytes }),
	},
	{
		name: "rabbitmq_queue_messages_bytes", help: "Bytes in the bodies of all messages", kind: gauge, total: sum, families: []string{queueFamily},
		of: ofBytes(func(s *queue.Status) int64 { return s.ReadyBytes + s.UnackedBytes }),
	},
	{
		name: "siltmq_queue_messages_kept", help: "Messages that have left, and are kept for a rewind or an undo", kind: gauge, total: sum, families: []string{queueFamily},
		of: ofKept(func(k *queue.Kept) int64 { return k.Messages }),
	},
	{
		name: "siltmq_queue_messages_kept_bytes", help: "Bytes in the bodies of kept messages", kind: gauge, total: sum, families: []string{queueFamily},
		of: ofKept(func(k *queue.Kept) int64 { return k.Bytes }),
	},
	{
		name: "siltmq_queue_kept_seconds", help: "How long ago the first of the kept messages left", kind: gauge, families: []string{queueFamily},
		of: keptAge,
	},
	{
		name: "siltmq_store_kept_bytes", help: "Bytes in the bodies of the kept messages that this node stores, as any replica", kind: gauge, total: sum, families: []string{queueFamily},
		of: keptHere,
	},
	{
		name: "rabbitmq_queue_consumer_capacity", help: capacityHelp, kind: gauge, families: []string{queueFamily},
		of: consumerCapacity,
	},
	{
		name: "rabbitmq_queue_consumer_utilisation", help: capacityHelp, kind: gauge, families: []string{queueFamily},
		of: consumerCapacity,
	},
	{
		name: "rabbitmq_queue_head_message_timestamp", help: "The timestamp property of the oldest message", kind: gauge, families: []string{queueFamily},
		of: func(r *queueReading) (float64, bool) {
			if r.status == nil {
				return 0, false
			}
			return float64(r.status.Oldest.Timestamp), r.status.Oldest.Timestamp != 0
		},
	},
	{
		name: "siltmq_queue_oldest_message_age_seconds", help: "How long the oldest message has been in its queue", kind: gauge, total: highest, families: []string{queueFamily},
		of: oldestAge,
	},
	{
		name: "siltmq_queue_unconsumed_seconds", help: "The age of the oldest message, while messages wait and the queue has no consumer", kind: gauge, total: highest, families: []string{queueFamily},
		of: func(r *queueReading) (float64, bool) {
			if r.status == nil || r.status.Ready == 0 || r.status.Consumers > 0 || r.passesOn {
				return 0, false
			}
			return oldestAge(r)
		},
	},
	{
		name: "siltmq_queue_published_total", help: "Messages that entered the queue", kind: counter, families: []string{deliveryFamily},
		of: ofServed(func(s *queue.Status) int64 { return s.Published }),
	},
	{
		name: "siltmq_queue_delivered_total", help: "Deliveries from the queue", kind: counter, families: []string{deliveryFamily},
		of: ofServed(func(s *queue.Status) int64 { return s.Delivered }),
	},
	{
		name: "siltmq_queue_acked_total", help: "Messages acknowledged in the queue", kind: counter, families: []string{deliveryFamily},
		of: ofServed(func(s *queue.Status) int64 { return s.Acked }),
	},
	{
		name: "siltmq_queue_replicas", help: "Replicas of a quorum queue", kind: gauge, families: []string{raftFamily},
		of: ofReplicas(func(queue.Replica) bool { return true }),
	},
	{
		name: "siltmq_queue_replicas_missing", help: "Replicas that are down, or have no vote until they have caught up", kind: gauge, total: highest, families: []string{raftFamily},
		of: ofReplicas(func(r queue.Replica) bool { return !r.Online || !r.Voter }),
	},
	{
		name: "rabbitmq_raft_term", help: "The replica's term, which rises with each election", kind: counter, families: []string{raftFamily},
		of: ofOwn(func(r *queue.OwnReplica) uint64 { return r.Term }),
	},
	{
		name: "rabbitmq_raft_last_written_index", help: "The last entry in the replica's log", kind: counter, families: []string{raftFamily},
		of: ofOwn(func(r *queue.OwnReplica) uint64 { return r.Last }),
	},
	{
		name: "rabbitmq_raft_commit_index", help: "The last entry that the replica knows to be committed", kind: counter, families: []string{raftFamily},
		of: ofOwn(func(r *queue.OwnReplica) uint64 { return r.Commit }),
	},
	{
		name: "rabbitmq_raft_last_applied", help: "The last entry that the replica has applied", kind: counter, families: []string{raftFamily},
		of: ofOwn(func(r *queue.OwnReplica) uint64 { return r.Applied }),
	},
	{
		name: "rabbitmq_raft_snapshot_index", help: "The last entry that has left the replica's log", kind: counter, families: []string{raftFamily},
		of: ofOwn(func(r *queue.OwnReplica) uint64 { return r.Compacted }),
	},
	{
		name: "rabbitmq_raft_commit_latency_seconds", help: commitLatencyHelp, kind: gauge, families: []string{raftFamily},
		of: commitLatency,
	},
}

// rabbitDeliveryMetrics are only in /metrics/detailed, where RabbitMQ has them.
var rabbitDeliveryMetrics = []queueMetric{
	{
		name: "rabbitmq_queue_messages_acked_total", help: "Messages acknowledged in the queue", kind: counter,
		of: ofServed(func(s *queue.Status) int64 { return s.Acked }),
	},
	{
		name: "rabbitmq_queue_messages_redelivered_total", help: "Deliveries of messages that may have been delivered before", kind: counter,
		of: ofServed(func(s *queue.Status) int64 { return s.Redelivered }),
	},
}

const (
	capacityHelp      = "Share of the last seconds in which the queue could deliver a new message at once"
	commitLatencyHelp = "How long a leader's last messages took to be committed and applied"
)

type figure = func(*queueReading) (float64, bool)

func ofStatus(of func(*queue.Status) int64) figure {
	return func(r *queueReading) (float64, bool) {
		if r.status == nil {
			return 0, false
		}
		return float64(of(r.status)), true
	}
}

// ofBytes leaves out a queue whose last report, from release 0.1, lacks the size of what was unacknowledged.
func ofBytes(of func(*queue.Status) int64) figure {
	return func(r *queueReading) (float64, bool) {
		if r.status == nil || r.status.ActiveAt == 0 && r.status.Unacked > 0 {
			return 0, false
		}
		return float64(of(r.status)), true
	}
}

// ofKept leaves out a queue that keeps nothing, as most do.
func ofKept(of func(*queue.Kept) int64) figure {
	return func(r *queueReading) (float64, bool) {
		if r.status == nil || r.status.Kept.Messages == 0 {
			return 0, false
		}
		return float64(of(&r.status.Kept)), true
	}
}

func keptAge(r *queueReading) (float64, bool) {
	if r.status == nil || r.status.Kept.Messages == 0 {
		return 0, false
	}
	return max(r.at.Sub(time.UnixMilli(r.status.Kept.Since)).Seconds(), 0), true
}

func keptHere(r *queueReading) (float64, bool) {
	switch {
	case r.own != nil:
		return float64(r.own.KeptBytes), r.own.KeptMessages > 0
	case r.serves:
		return float64(r.status.Kept.Bytes), r.status.Kept.Messages > 0
	}
	return 0, false
}

// ofServed is for counters. One that a stand-in took over would seem to have risen, or to have been reset.
func ofServed(of func(*queue.Status) int64) figure {
	return func(r *queueReading) (float64, bool) {
		if !r.serves {
			return 0, false
		}
		return float64(of(r.status)), true
	}
}

func ofReplicas(counts func(queue.Replica) bool) figure {
	return func(r *queueReading) (count float64, known bool) {
		if r.replicas == nil {
			return 0, false
		}
		for _, replica := range r.replicas.Replicas {
			count += float64(oneIf(counts(replica)))
		}
		return count, true
	}
}

func ofOwn(of func(*queue.OwnReplica) uint64) figure {
	return func(r *queueReading) (float64, bool) {
		if r.own == nil {
			return 0, false
		}
		return float64(of(r.own)), true
	}
}

func consumerCapacity(r *queueReading) (float64, bool) {
	if !r.serves { // a queue that is down delivers nothing
		return 0, r.standIn
	}
	return queue.ConsumerCapacity(r.status, r.at), r.status.ActiveAt != 0
}

func oldestAge(r *queueReading) (float64, bool) {
	if r.status == nil {
		return 0, false
	}
	age, known := r.status.Oldest.Age(r.at)
	return age.Seconds(), known || r.status.Ready+r.status.Unacked == 0
}

func commitLatency(r *queueReading) (float64, bool) {
	if !r.serves || r.own == nil || r.status.Published == 0 {
		return 0, false
	}
	return float64(r.own.CommitLatency) / 1000, true
}
