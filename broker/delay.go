package broker

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
)

// A delayed message waits in a queue of its exchange's own, the delay queue.
// It expires there when it is due, and is then routed in the way of a dead letter.

// delayStage is that of a delayed exchange. Its delay queues are the exchange's
// owned queues, of which the last takes the new messages.
type delayStage struct{}

func (delayStage) divert(r *router, x *exchange) bool {
	r.keyOnly = false
	delay := message.Delay(r.message.Properties)
	if delay > 0 && len(x.owned) > 0 {
		r.delay = delay
		r.queues = append(r.queues, target{Queue: x.owned[len(x.owned)-1]})
	}
	return delay > 0
}

func (delayStage) entrance(*router, *Queue) *entrance { return nil }
func (delayStage) fixedBindings(*exchange) error      { return nil }
func (delayStage) hasState() bool                     { return false }
func (delayStage) follow(*Broker, *exchange) []func() { return nil }

// delayQueueSettings are out of the policies' reach.
var delayQueueSettings = func() queueSettings {
	s := queueSettings{Settings: queue.NoLimits()}
	s.DeadLetters = true
	s.Delays = true
	return s
}()

// delayQueueOf returns the command that makes an exchange's delay queue, if it needs one.
func (b *Broker) delayQueueOf(x meta.Exchange) []meta.Command {
	if !route.OwnsQueue(x.Type) {
		return nil
	}
	return []meta.Command{b.newDelayQueue(x, meta.DelayPrefix+".")}
}

func (b *Broker) newDelayQueue(x meta.Exchange, prefix string) meta.Command {
	def := meta.Queue{
		VHost:     x.VHost,
		Name:      prefix + x.Name,
		Type:      meta.FallbackQueueType,
		Durable:   x.Durable,
		Arguments: wire.Table{meta.DelayArgument: x.Name},
	}
	if len(def.Name) > wire.MaxShortString {
		def.Name = fmt.Sprintf("%s-%.16x", strings.ToValidUTF8(def.Name[:200], ""), sha256.Sum256([]byte(x.Name)))
	}
	if replicated, found := b.replicatedType(); found && b.config.Cluster != nil {
		def.Type = replicated
		def.Durable = true
	}
	return meta.Put(b.place(def))
}

// ReplicateDelays gives a replicated delay queue to the delayed exchanges that
// were declared while this node ran alone. What waits in the old one stays there.
func (b *Broker) ReplicateDelays() error {
	var lacking []meta.Exchange
	b.mu.RLock()
	for _, v := range b.vhosts {
		for _, x := range v.exchanges {
			isReplicated := len(x.owned) > 0 && x.owned[len(x.owned)-1].traits.Replicated
			if route.OwnsQueue(x.def.Type) && !isReplicated {
				lacking = append(lacking, x.def)
			}
		}
	}
	b.mu.RUnlock()
	for _, x := range lacking {
		if _, err := b.submit(audit.Broker, b.newDelayQueue(x, meta.DelayPrefix+"-quorum.")); err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) refuseIfDelayQueue() error {
	if q.delaysFor == nil {
		return nil
	}
	return errorf(Refused, "%v holds the delayed messages of exchange '%s', and can only be browsed, purged and moved from", q.resource(), q.delaysFor.def.Name)
}

// applyDelay follows route. A delayed message waits on disk, whatever its delivery mode.
func (r *router) applyDelay(m *queue.Message) {
	m.Delay = r.delay
	if r.delay > 0 {
		m.Persistent = true
	}
}

// routeDue is routeLetter for a message of a delay queue.
func (f *forwarding) routeDue(letter *queue.Letter, d *disposition) queue.Message {
	q := f.source
	r := &f.router
	m := message.Due(letter.Content, &f.properties)
	r.setKeys(m.RoutingKey, message.Copies(&m.Content, &f.properties), m.HiddenKeys)
	r.route(q.broker, q.vhost, q.delaysFor, &f.properties)
	recipients := message.Recipients(&letter.Content)
	r.queues = slices.DeleteFunc(r.queues, func(to target) bool { return recipients[to.def.ID] })
	if len(r.queues) == 0 {
		d.drop(drops.DelayedUnroutable, 1)
	}
	return m
}
