package mgmt

import (
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A node that has started while a queue was down has never heard its counts. They must not
// read as zero, or someone would delete the queue as empty. So an answer leaves them out, as
// RabbitMQ's does. A sum has the other queues, says how many it lacks, and is left out if it is zero.

// figure is an int64, or nil if it is not known. Unlike a nil pointer, that is left out of a list's columns too.
type figure any

// lowerBound returns a sum that lacks so many queues.
func lowerBound(sum int64, uncounted int) figure {
	if sum == 0 && uncounted > 0 {
		return nil
	}
	return sum
}

// tally adds up the counts of one or more queues.
type tally struct {
	ready, unacked, readyBytes, held, consumers int64
	// uncounted are those of the queues whose counts are unknown.
	queues, uncounted int
}

func tallyOf(status *queue.Status) (t tally) {
	t.add(status)
	return t
}

func (t *tally) add(status *queue.Status) {
	t.ready += status.Ready
	t.unacked += status.Unacked
	t.readyBytes += status.ReadyBytes
	t.held += status.Held
	t.consumers += int64(status.Consumers)
	t.queues++
	if status.Unknown {
		t.uncounted++
	}
}

func (s *Server) tallyVHosts(vhosts ...string) (t tally) {
	for _, vhost := range vhosts {
		for _, q := range s.broker.Queues(vhost) {
			status := q.Status()
			t.add(&status)
		}
	}
	return t
}

// show takes one of the tally's sums.
func (t *tally) show(sum int64) figure { return lowerBound(sum, t.uncounted) }

// depth is the messages in one or more queues.
type depth struct {
	Messages  figure `json:"messages,omitempty"`
	Ready     figure `json:"messages_ready,omitempty"`
	Unacked   figure `json:"messages_unacknowledged,omitempty"`
	Uncounted int    `json:"uncounted_queues,omitempty"`
}

func (t *tally) depth() depth {
	return depth{Messages: t.show(t.ready + t.unacked), Ready: t.show(t.ready), Unacked: t.show(t.unacked), Uncounted: t.uncounted}
}

func (t *tally) current() metrics.Depth {
	return metrics.Depth{Ready: t.ready, Unacked: t.unacked, Partial: t.uncounted > 0}
}
