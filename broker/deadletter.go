package broker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker/queue"
	"github.com/siltmq/siltmq/internal/wire"
)

// DeadLetter implements queue.Host.
func (h *host) DeadLetter(letters []queue.Letter, settle queue.Settlement) error {
	q := (*Queue)(h)
	if !q.broker.holdsLease() {
		return errNoLease
	}
	var out outgoing
	routed := true
	if q.delaying != nil {
		q.routeDue(letters, &out)
	} else {
		routed = q.routeLetters(letters, &out)
	}
	if out.reachesMarked {
		out.reset()
		return errSealed
	}
	if settle.Queue == nil || slices.ContainsFunc(out.types, func(t queue.Type) bool { return t != settle.Queue.Type() }) {
		strict := q.settings.Load().atLeastOnce
		if strict && !routed {
			out.reset()
			return errors.New("a dead letter reaches no queue, and the strategy is at-least-once")
		}
		if err := out.sendAndWait(strict); err != nil || settle.Queue == nil {
			return err
		}
	}
	out.Mode, out.Settlements = queue.Transfer, []queue.Settlement{settle}
	out.involve(settle.Queue.Type())
	return out.sendAndWait(false)
}

// errSealed keeps dead letters where they are: the deletion may yet fail, and no publisher is there to be told.
var errSealed = errors.New("a queue that they go to may be about to be deleted")

// addLetter needs Broker.mu.
func (o *outgoing) addLetter(m queue.Message, queues []target) {
	m.Queues = o.addTargets(queues)
	o.Messages = append(o.Messages, m)
	mayOverflow := false
	for _, to := range queues {
		settings := to.settings.Load()
		o.reachesMarked = o.reachesMarked || settings.RefusesMessages
		mayOverflow = mayOverflow || settings.Overflow != queue.DropHead && (settings.MaxLength != queue.Unlimited || settings.MaxBytes != queue.Unlimited)
	}
	o.mayOverflow = append(o.mayOverflow, mayOverflow)
}

// deadLetterTimeout is how long dead letters wait for other nodes before they are tried again.
const deadLetterTimeout = 5 * time.Second

func (o *outgoing) sendAndWait(mustBeTaken bool) error {
	if o.reachesUnserved() { // or each try would give the other queues another copy
		o.reset()
		return fmt.Errorf("a queue that they go to %w", queue.ErrUnavailable)
	}
	ctx, cancel := context.WithTimeout(context.Background(), deadLetterTimeout)
	defer cancel()
	stored := make(chan error, 1)
	o.Cancel = ctx.Done()
	o.Strict = true
	for i := range o.passages {
		o.passages[i].moved = false // waiting for the switch could time out, and store them twice
	}
	mayOverflow := o.mayOverflow
	o.send(func(refused []int, err error) {
		if err == nil && slices.ContainsFunc(refused, func(i int) bool { return !mayOverflow[i] }) {
			err = errSealed // which is the only other reason for a refusal
		}
		if err == nil && mustBeTaken && len(refused) > 0 {
			err = errors.New("a full queue refuses a dead letter, and the strategy is at-least-once")
		}
		stored <- err
	})
	select {
	case err := <-stored:
		return err
	case <-ctx.Done():
		if len(stored) > 0 {
			return <-stored
		}
		return errors.New("the dead letters were not confirmed in time")
	}
}

// routeLetters reports whether each letter reached a queue, or closed a cycle.
func (q *Queue) routeLetters(letters []queue.Letter, out *outgoing) (routed bool) {
	b, settings, now := q.broker, q.settings.Load(), time.Now()
	var r router
	b.mu.RLock()
	defer b.mu.RUnlock()
	x := q.vhost.exchanges[settings.deadLetterExchange]
	if x == nil || !settings.DeadLetters {
		return false
	}
	routed = true
	name := []byte(x.def.Name)
	for i := range letters {
		m := queue.Message{Content: letters[i].Content, TTL: queue.Unlimited}
		var props wire.Properties
		if props.Parse(m.Properties) != nil {
			continue // they were checked when the message was published
		}
		deaths := recordDeath(&props, &letters[i], q.def.Name, now)
		if key := settings.deadLetterKey; key != nil {
			m.RoutingKey, m.HiddenKeys = key, markRekeyed
		} else if !hasDied(&m.Content) {
			m.HiddenKeys = slices.Concat(markDied, m.HiddenKeys)
		}
		m.Exchange, m.Properties = name, props.Append(nil)
		m.Persistent, m.Priority = props.DeliveryMode == wire.Persistent, props.Priority

		r.setKeys(m.RoutingKey, copiesOf(&m.Content, &props), m.HiddenKeys)
		r.route(b, q.vhost, x, &props)
		r.applyDelay(&m)
		routed = routed && len(r.queues) > 0
		out.addLetter(m, slices.DeleteFunc(r.queues, func(to target) bool { return closesCycle(deaths, to.def.Name) }))
	}
	return routed
}
