package queuetest

import (
	"cmp"
	"strings"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// client is a consumer that reads only when woken, so that a lost wake-up fails the test.
type client struct {
	queue.Consumer
	from             *subject
	woken, cancelled atomic.Bool
	ids              map[string]uint64 // by body
}

func (c *client) Wake()      { c.woken.Store(true) }
func (c *client) Cancelled() { c.cancelled.Store(true) }

func (s *subject) tryConsume(options queue.ConsumerOptions) (c *client, err error) {
	c = &client{from: s, ids: map[string]uint64{}}
	options.Sink = c
	options.Window = cmp.Or(options.Window, new(queue.Window))
	options.Prefetch = cmp.Or(options.Prefetch, 1<<20)
	c.Consumer, err = s.Consume(options)
	return c, err
}

func (s *subject) consume(options queue.ConsumerOptions) *client {
	s.f.Helper()
	c, err := s.tryConsume(options)
	s.f.is(err, nil)
	return c
}

// poll reads what the client was woken for, in small turns.
func (c *client) poll() (labels []string) {
	for more := c.woken.Swap(false); more; more = more || c.woken.Swap(false) {
		var err error
		more, err = c.Read(4<<10, func(d *queue.Delivery) {
			c.ids[string(d.Body)] = d.ID
			labels = append(labels, label(d))
		})
		c.from.f.is(err, nil)
	}
	return labels
}

// gets checks the next deliveries, and that no others came with them.
func (c *client) gets(want string) {
	f := c.from.f
	f.Helper()
	var got []string
	count := len(strings.Fields(want))
	f.await("deliveries", func() bool {
		got = append(got, c.poll()...)
		return len(got) >= count
	})
	f.is(strings.Join(got, " "), want)
}

func (c *client) settlement(outcome queue.Outcome, bodies string) queue.Settlement {
	s := queue.Settlement{Queue: c.from.Queue, Consumer: c.Consumer, Outcome: outcome}
	for body := range strings.FieldsSeq(bodies) {
		s.IDs = append(s.IDs, c.ids[body])
	}
	return s
}

func (c *client) settle(outcome queue.Outcome, bodies string) {
	c.from.f.Helper()
	c.from.f.apply(queue.Batch{Settlements: []queue.Settlement{c.settlement(outcome, bodies)}})
}
