//go:build simulation

package world

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/wire"
)

// watching is the workload that has the nodes keep an audit, and run the firehose.
const watching = "watch"

func (m mix) watches() bool {
	return slices.ContainsFunc(m.workloads, func(w workload) bool { return w.name == watching })
}

// traces is false beside the faults that look for a message's bytes, or measure memory, since copies would mislead them.
func (m mix) traces() bool {
	return m.watches() && !slices.ContainsFunc(m.faults, func(f fault) bool { return strings.HasPrefix(f.name, "rot") || f.name == "flood" })
}

// startWatch takes the events and the firehose's copies of all other workloads. These must keep their
// promises meanwhile. A fault may cost events and copies, but none may be invented or altered.
func startWatch(a *actor) {
	name := a.subject
	a.request("/", quorumQueue(name, nil),
		&wire.QueueBind{Queue: name, Exchange: "amq.rabbitmq.trace", RoutingKey: "#"},
		&wire.QueueBind{Queue: name, Exchange: "amq.rabbitmq.event", RoutingKey: "queue.*"})
	a.spawn(&a.consumers, func(a *actor) {
		for a.pause(retryPause) {
			if s := a.connect(a.anyNode(), "/"); s != nil {
				a.watchOn(s, name)
				s.close()
			}
		}
	})
	a.endings = append(a.endings, ending{subject: name, what: "an event to come through", holds: func() error {
		seen := false
		a.locked(func() { seen = a.counts["events seen"] > 0 })
		if seen {
			return nil
		}
		a.request("/", quorumQueue(name+".last", nil), &wire.QueueDelete{Queue: name + ".last"})
		return errors.New("none has")
	}})
}

func (a *actor) watchOn(s *session, queue string) {
	ctx, cancel := context.WithCancel(a.group.life)
	defer cancel()
	channel, err := s.conn.Channel(context.Background(), client.Handler{Deliver: a.checkWatched, Cancel: func(string) { cancel() }})
	if err != nil {
		return
	}
	if _, err := channel.Call(context.Background(), &wire.BasicConsume{Queue: queue, ConsumerTag: consumerTag, NoAck: true}); err != nil {
		return
	}
	select {
	case <-ctx.Done():
	case <-channel.Done():
	}
}

func (a *actor) checkWatched(d *client.Delivery) {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := string(d.Key)
	if isOfAnEvent := key == "deliver."+a.subject && len(d.Body) == 0; isOfAnEvent {
		return
	}
	if !strings.HasPrefix(key, "queue.") {
		a.counts["copies seen"]++
		if a.messageOf(d.Body) == nil {
			a.fail("the firehose gave %s of a message that nobody published", key)
		}
		return
	}
	a.counts["events seen"]++
	var properties wire.Properties
	_ = properties.Parse(d.Properties) // with none there is no name, which fails below
	name, _ := wire.FindField(properties.Headers, "name")
	happened := func(q *incarnation) bool { return key != "queue.deleted" || q.deleted != 0 || q.wasHidden }
	if !slices.ContainsFunc(a.journal.named(string(name.Value)), happened) {
		a.fail("the event %s of %s did not happen", key, name.Value)
	}
}
