//go:build linux && (tools || soak)

package stress

import (
	"errors"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// consumer is one connection, and the only consumer of some queues of a stage.
type consumer struct {
	*stageShape
	run    *run
	flow   *flow
	queues []*queue
	// progress is called for each copy that is settled for the first time.
	progress func()
}

func (c *consumer) work() {
	if c.Habit == absent {
		c.run.awaitDrain()
	}
	c.run.connected("consumer of "+c.queues[0].name, c.consume)
}

func (c *consumer) consume(conn *client.Conn) error {
	hoards := c.Habit == hoarding && c.run.draining.Err() == nil
	var answers *client.Batch
	ready := make(chan struct{})
	ch, err := conn.Channel(c.run.ctx, client.Handler{
		Deliver: func(d *client.Delivery) {
			<-ready
			c.dawdle()
			switch c.receive(d, hoards) {
			case acked:
				answers.Ack(d.Tag, false)
			case rejected:
				answers.Nack(d.Tag, false, false)
			}
		},
		EndOfRead: func() {
			select {
			case <-ready:
				_ = answers.Flush() // a failure ends the channel
			default:
			}
		},
		Cancel: func(tag string) { c.run.failf("the broker cancelled the consumer of %s", tag) },
	})
	if err != nil {
		return err
	}
	answers = ch.NewBatch()
	close(ready)
	if _, err := ch.Call(c.run.ctx, &wire.BasicQos{PrefetchCount: uint16(c.Prefetch)}); err != nil {
		return err
	}
	for _, q := range c.queues {
		if _, err := ch.Call(c.run.ctx, &wire.BasicConsume{Queue: q.name, ConsumerTag: q.name}); err != nil {
			return err
		}
	}
	var leave <-chan struct{}
	if hoards {
		leave = c.run.draining.Done()
	}
	select {
	case <-leave:
		return errReconnect
	case <-ch.Done():
		return ch.Err()
	}
}

// dawdle holds up the connection's reader.
func (c *consumer) dawdle() {
	switch {
	case c.Habit == stalled:
		c.run.awaitDrain()
	case c.Habit == slow && c.run.draining.Err() == nil:
		time.Sleep(time.Millisecond)
	case c.Habit == steady && c.run.ending.Err() == nil:
		time.Sleep(bystanderPace)
	}
}

// receive checks and records a delivery, and returns how to answer it.
func (c *consumer) receive(d *client.Delivery, hoards bool) receipt {
	f := c.flow
	q := f.byName[string(d.ConsumerTag)]
	id, err := f.identify(d)
	if err != nil {
		c.run.failf("%s delivered %w", d.ConsumerTag, err)
		return held
	}
	answer := acked
	if hoards {
		answer = held
	} else if q.RejectEvery > 0 && (id.message/f.Publishers+q.stage)%q.RejectEvery == 0 {
		answer = rejected
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.checkDelivery(q, id, d.Redelivered, c.run.killed.Load()); err != nil {
		c.run.failf("%s delivered %s %w", q.name, f.describe(id), err)
	}
	if answer != held && c.run.killed.Load() {
		q.countSettled(id)
	}
	if q.got[id] < acked {
		q.got[id] = answer
		c.progress()
	}
	return answer
}

// identify returns the copy that a delivery is, if it is intact.
func (f *flow) identify(d *client.Delivery) (id copyID, err error) {
	number, intact := harness.Number(d.Body)
	id.message = int(uint32(number))
	if !intact || number != f.number(id.message) || id.message >= len(f.messages) || len(d.Body) != f.messages[id.message].size {
		return id, fmt.Errorf("a body that was not published to it: number %#x, %d bytes, intact %t", number, len(d.Body), intact)
	}
	var props wire.Properties
	if props.Parse(d.Properties) != nil || int(props.Priority) != f.messages[id.message].priority {
		return id, fmt.Errorf("message %d with altered properties %q", id.message, d.Properties)
	}
	first, _ := wire.FindField(props.Headers, "x-first-death-queue")
	last, _ := wire.FindField(props.Headers, "x-last-death-queue")
	id.first, id.last = f.byName[string(first.Value)], f.byName[string(last.Value)]
	if (id.first == nil) != (id.last == nil) {
		return id, fmt.Errorf("message %d with the deaths %q and %q", id.message, first.Value, last.Value)
	}
	return id, nil
}

// checkDelivery checks what cannot wait for the audit. It needs the flow's lock.
func (f *flow) checkDelivery(q *queue, id copyID, flagged, killed bool) error {
	m, before := &f.messages[id.message], q.got[id]
	// A kill may repeat the step that brought a dead letter or a delayed message here.
	direct := q.stage == 0 && f.Delay == 0
	switch {
	case before >= acked && !killed:
		return errors.New("again after it was settled")
	case before != unseen && !flagged && (direct || !killed):
		return errors.New("again without the redelivered flag")
	case time.Since(m.sentAt) < time.Duration(m.delay)*time.Millisecond:
		return errors.New("before it was due")
	case before != unseen || !direct:
		return nil
	}
	l := lane{m.publisher, min(m.priority, q.priorities())}
	if newest := q.newest[l]; id.message < newest {
		return fmt.Errorf("after message %d, which its publisher sent later", newest)
	}
	q.newest[l] = id.message
	return nil
}
