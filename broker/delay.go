package broker

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
)

// A delayed message waits in a queue of its exchange's own, the holder. It
// expires there when it is due, and is then routed in the way of a dead letter.

const delayHeader = "x-delay"

// holderSettings are out of the policies' reach.
var holderSettings = queueSettings{Settings: queue.Settings{
	MessageTTL: queue.Unlimited, MaxLength: queue.Unlimited, MaxBytes: queue.Unlimited, DeliveryLimit: queue.Unlimited, DeadLetters: true, Delays: true,
}}

// holderOf returns the command that makes an exchange's holder, if it needs one.
func (b *Broker) holderOf(x meta.Exchange) []meta.Command {
	if x.Type != route.DelayedKind {
		return nil
	}
	return []meta.Command{b.newHolder(x, meta.DelayPrefix+".")}
}

func (b *Broker) newHolder(x meta.Exchange, prefix string) meta.Command {
	def := meta.Queue{VHost: x.VHost, Name: prefix + x.Name, Type: meta.FallbackQueueType, Durable: x.Durable, Arguments: wire.Table{meta.DelayArgument: x.Name}}
	if len(def.Name) > wire.MaxShortString {
		def.Name = fmt.Sprintf("%s-%.16x", strings.ToValidUTF8(def.Name[:200], ""), sha256.Sum256([]byte(x.Name)))
	}
	if replicated, found := b.replicatedType(); found && b.config.Cluster != nil {
		def.Type = replicated
		def.Durable = true
	}
	return meta.Put(b.place(def))
}

// ReplicateDelays gives a replicated holder to the delayed exchanges that were
// declared while this node ran alone. What waits in the old one stays there.
func (b *Broker) ReplicateDelays() (err error) {
	var lacking []meta.Exchange
	b.mu.RLock()
	for _, v := range b.vhosts {
		for _, x := range v.exchanges {
			if x.delays && (len(x.holders) == 0 || !x.holders[len(x.holders)-1].traits.Replicated) {
				lacking = append(lacking, x.def)
			}
		}
	}
	b.mu.RUnlock()
	for i := 0; i < len(lacking) && err == nil; i++ {
		_, err = b.submit(b.newHolder(lacking[i], meta.DelayPrefix+"-quorum."))
	}
	return err
}

func (q *Queue) refuseIfHolder() error {
	if q.delaying == nil {
		return nil
	}
	return errorf(Refused, "%v holds the delayed messages of exchange '%s', and can only be browsed, purged and moved from", q.resource(), q.delaying.def.Name)
}

// delayOf takes any number or numeric string, and returns zero for anything else.
// One that is out of range gives more than policy.MaxTTL.
func delayOf(props *wire.Properties) int64 {
	f, found := wire.FindField(props.Headers, delayHeader)
	n, isInteger := f.Int()
	delay := float64(n)
	switch {
	case !found || isInteger:
	case f.Type == 'S' || f.Type == 'x':
		delay, _ = strconv.ParseFloat(string(f.Value), 64)
	default:
		value, _ := f.Decode()
		delay, _ = strconv.ParseFloat(fmt.Sprint(value), 64)
	}
	if !(delay > 0) {
		return 0
	}
	return int64(min(math.Ceil(delay), 1<<50))
}

// holdBack reports whether the message waits in a delayed exchange.
func (r *router) holdBack(x *exchange) bool {
	r.keyOnly = false
	delay := delayOf(r.message.Properties)
	if delay > 0 && len(x.holders) > 0 {
		r.delay = delay
		r.queues = append(r.queues, target{Queue: x.holders[len(x.holders)-1]})
	}
	return delay > 0
}

// applyDelay follows route. A delayed message waits on disk, whatever its delivery mode.
func (r *router) applyDelay(m *queue.Message) {
	m.Delay = r.delay
	if r.delay > 0 {
		m.Persistent = true
	}
}

// routeDue is routeLetter for a holder's message. Its delay is negated, which
// tells consumers what it was and keeps it from waiting again.
func (f *forwarding) routeDue(letter *queue.Letter, fate *fate) queue.Message {
	q := f.source
	r := &f.router
	props := &f.properties
	m := resend(letter.Content)
	var takers []byte
	m.HiddenKeys, takers = splitRemainder(m.HiddenKeys)
	props.Headers = wire.AppendField(appendFieldsExcept(nil, props.Headers, delayHeader), delayHeader, -delayOf(props))
	m.Properties = props.Append(nil)
	r.setKeys(m.RoutingKey, copiesOf(&m.Content, props), m.HiddenKeys)
	r.route(q.broker, q.vhost, q.delaying, props)
	r.queues = withoutTakers(r.queues, takers)
	if len(r.queues) == 0 {
		fate.drop(drops.DelayedUnroutable, 1)
	}
	return m
}
