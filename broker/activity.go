package broker

import (
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/watch"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Changed lists the queues and exchanges whose counts may have changed, so that
// a sampler need not read all of them. It is no part of the stable API.
type Changed struct {
	broker *Broker
	// primed is set once Take has listed everything.
	primed    bool
	queues    watch.List[*Queue]
	exchanges watch.List[*exchange]
}

// WatchCounts returns a Changed for one goroutine. It is no part of the stable API.
func (b *Broker) WatchCounts() *Changed {
	c := &Changed{broker: b}
	b.watcher.CompareAndSwap(nil, c)
	return c
}

// Take visits what has changed or was deleted since the last call, and some
// more. At the first call that is everything, and so it stays for any but a Broker's first Changed.
func (c *Changed) Take(queue func(q *Queue, deleted bool), exchange func(vhost, name string)) {
	queues := c.queues.Take(c.allQueues)
	exchanges := c.exchanges.Take(c.allExchanges)
	if !c.primed {
		queues = append(queues, c.allQueues()...)
		exchanges = append(exchanges, c.allExchanges()...)
		c.primed = c.broker.watcher.Load() == c
	}
	for _, q := range queues {
		queue(q, q.isDeleted())
	}
	for _, x := range exchanges {
		exchange(x.def.VHost, x.def.Name)
	}
}

// Counts is a queue's Status, but may lack its oldest message, which costs a read of the log.
func (*Changed) Counts(q *Queue) queue.Status {
	if counted, ok := q.queue.(interface{ Counts() queue.Status }); ok {
		return counted.Counts()
	}
	return q.Status()
}

func (c *Changed) allQueues() (all []*Queue) {
	c.broker.mu.RLock()
	defer c.broker.mu.RUnlock()
	for _, v := range c.broker.vhosts {
		all = slices.AppendSeq(slices.Grow(all, len(v.queues)), maps.Values(v.queues))
	}
	return all
}

func (c *Changed) allExchanges() (all []*exchange) {
	c.broker.mu.RLock()
	defer c.broker.mu.RUnlock()
	for _, v := range c.broker.vhosts {
		all = slices.AppendSeq(all, maps.Values(v.exchanges))
	}
	return all
}

func (q *Queue) noteChange() {
	if c := q.broker.watcher.Load(); c != nil {
		c.queues.Note(q, &q.changed)
	}
}

func (b *Broker) noteChange(x *exchange) {
	if c := b.watcher.Load(); c != nil {
		c.exchanges.Note(x, &x.changed)
	}
}
