package mgmt

import (
	"math"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// idleAfter is how long a queue must have done nothing to be idle.
const idleAfter = 5 * time.Second

// queueState is what a queue tells beyond its counts. What is not known is left out.
type queueState struct {
	Bytes        *int64 `json:"message_bytes,omitempty"`
	UnackedBytes *int64 `json:"message_bytes_unacknowledged,omitempty"`
	// OldestAge is in seconds.
	OldestAge *float64 `json:"oldest_message_age,omitempty"`
	// HeadTimestamp is null without one, as in RabbitMQ.
	HeadTimestamp *uint64 `json:"head_message_timestamp"`
	// Utilisation is RabbitMQ's older name for Capacity.
	Capacity    *float64 `json:"consumer_capacity,omitempty"`
	Utilisation *float64 `json:"consumer_utilisation,omitempty"`
	IdleSince   string   `json:"idle_since,omitempty"`
	// DeliveryLimit is a number or "unlimited", in a queue that counts returns.
	DeliveryLimit any `json:"delivery_limit,omitempty"`
}

func showQueueState(q *broker.Queue, status *queue.Status, now time.Time) (state queueState) {
	if limit, counts := q.DeliveryLimit(); counts && limit == queue.Unlimited {
		state.DeliveryLimit = "unlimited"
	} else if counts {
		state.DeliveryLimit = limit
	}
	if status.ActiveAt == 0 {
		return state
	}
	state.Bytes = new(status.ReadyBytes + status.UnackedBytes)
	state.UnackedBytes = new(status.UnackedBytes)
	if age, known := status.Oldest.Age(now); known {
		state.OldestAge = new(float64(age.Milliseconds()) / 1000)
	}
	if status.Oldest.Timestamp != 0 {
		state.HeadTimestamp = new(status.Oldest.Timestamp)
	}
	state.Capacity = new(math.Round(queue.ConsumerCapacity(status, now)*1000) / 1000)
	state.Utilisation = state.Capacity
	if activeAt := time.UnixMilli(status.ActiveAt); now.Sub(activeAt) >= idleAfter {
		state.IdleSince = activeAt.UTC().Format("2006-01-02T15:04:05.000-07:00")
	}
	return state
}
