package metrics

import (
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// oldestPatience is how long an answer waits for the disk to tell the ages of messages.
const oldestPatience = 500 * time.Millisecond

// Statuses returns the Status of each queue. It first gives this node a moment to
// read the oldest message of those in which that has changed.
func Statuses(queues []*broker.Queue) []queue.Status {
	statuses := make([]queue.Status, len(queues))
	var finder queue.Finder // a node has one
	for i, q := range queues {
		statuses[i] = q.Status()
		if statuses[i].Finder != nil {
			finder = statuses[i].Finder
		}
	}
	if finder == nil {
		return statuses
	}
	finder.Await(oldestPatience)
	for i, q := range queues {
		if statuses[i].Finder != nil {
			statuses[i] = q.Status()
		}
	}
	return statuses
}
