package broker

import "github.com/siltmq/siltmq/internal/base/drops"

// Drops returns what this node has dropped since it started. It is no part of the stable API.
func (b *Broker) Drops() drops.Counts { return b.config.Drops.Total() }

// drop accounts for messages that the core gave up after they had left the queue, which this node serves.
func (q *Queue) drop(reason drops.Reason, count int64) {
	if count == 0 {
		return
	}
	recorder := q.broker.config.Drops
	recorder.Record(q.def.ID, reason, count, func() []any { return []any{"vhost", q.def.VHost, "queue", q.def.Name} })
	if q.hasEnded() {
		recorder.Forget(q.def.ID)
	}
}

// discardCounter is a remote queue, whose drops are counted where it is served.
type discardCounter interface {
	CountDiscarded(count int64) error
}

// countDiscarded follows a move's deletion of messages, which may have been on another node.
func (q *Queue) countDiscarded(count int64) {
	remote, isRemote := q.queue.(discardCounter)
	if !isRemote || remote.CountDiscarded(count) != nil {
		q.drop(drops.Discarded, count)
	}
}

// CountDiscarded takes the word of a move on any node.
func (h *host) CountDiscarded(count int64) { (*Queue)(h).drop(drops.Discarded, count) }

// VHost names the queue's vhost in its type's log lines.
func (h *host) VHost() string { return h.def.VHost }

func (b *Broker) dropReply(vhost string) {
	b.config.Drops.Record(drops.NoQueue, drops.ReplyBacklog, 1, func() []any { return []any{"vhost", vhost} })
}
