package amqp

import (
	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// settleBatch gathers the acknowledgements of one read.
type settleBatch struct {
	publisher *broker.Publisher
	acks      []ack
	groups    settleGroups
	touched   []*channel
}

// settleGroups sorts settled deliveries by source and outcome.
type settleGroups struct {
	groups []settleGroup
	last   *settleGroup
	byKey  map[settleKey]int
}

type settleKey struct {
	source  *broker.Source
	outcome queue.Outcome
}

type settleGroup struct {
	settleKey
	ids []uint64
}

func (g *settleGroups) add(d *delivery, outcome queue.Outcome) {
	if key := (settleKey{source: d.source, outcome: outcome}); g.last == nil || g.last.settleKey != key {
		g.last = g.find(key)
	}
	g.last.ids = append(g.last.ids, d.id)
}

func (g *settleGroups) find(key settleKey) *settleGroup {
	i, found := g.byKey[key]
	if !found {
		i = len(g.groups)
		if i < cap(g.groups) {
			g.groups = g.groups[:i+1] // with the ids' space from an earlier batch
		} else {
			g.groups = append(g.groups, settleGroup{})
		}
		if g.byKey == nil {
			g.byKey = map[settleKey]int{}
		}
		g.groups[i].settleKey, g.groups[i].ids, g.byKey[key] = key, g.groups[i].ids[:0], i
	}
	return &g.groups[i]
}

// moveTo gives p the groups, whose ids stay valid until the next add.
func (g *settleGroups) moveTo(p *broker.Publisher) {
	for i := range g.groups {
		group := &g.groups[i]
		p.Settle(group.source, group.outcome, group.ids)
		group.source = nil
	}
	g.groups = g.groups[:0]
	g.last = nil
	clear(g.byKey)
}

// void drops the acks that ch sent, from an index on.
func (b *settleBatch) void(ch *channel, from int) {
	for i := from; i < len(b.acks); i++ {
		if b.acks[i].channel == ch {
			b.acks[i].channel = nil
		}
	}
}

// truncate drops all acks from an index on.
func (b *settleBatch) truncate(from int) {
	clear(b.acks[from:])
	b.acks = b.acks[:from]
}

// flushSettlements settles the gathered tags, and returns the channels that
// named an unknown one.
func (c *conn) flushSettlements() (failures []failure) {
	b := &c.settlements
	for from, to := 0, 0; from < len(b.acks); from = to {
		ch := b.acks[from].channel
		for to < len(b.acks) && b.acks[to].channel == ch {
			to++
		}
		if ch == nil {
			continue
		}
		b.touched = append(b.touched, ch)
		if unknown := ch.resolve(b.acks[from:to], &b.groups); unknown != nil {
			failures = append(failures, failure{channel: ch, exception: unknownTag(unknown)})
			b.void(ch, to)
		}
	}
	b.truncate(0)
	if len(b.groups.groups) > 0 {
		b.groups.moveTo(b.publisher)
		b.publisher.Send(ignoreOutcome)
	}
	for _, ch := range b.touched {
		ch.core.Settled()
		ch.unthrottle()
	}
	clear(b.touched)
	b.touched = b.touched[:0]
	return failures
}

// resolve moves the deliveries that acks name to groups, or to the transaction.
func (ch *channel) resolve(acks []ack, groups *settleGroups) (unknown *ack) {
	acked := int64(0)
	settled := 0
	unknown, live := ch.unacked.resolve(acks, func(d *delivery, outcome queue.Outcome) {
		if outcome == queue.Ack {
			acked++
		}
		if ch.tx != nil {
			ch.tx.settle(d, outcome)
		} else {
			groups.add(d, outcome)
			settled++
		}
	})
	ch.chargeDeliveries(-settled)
	ch.core.Activity.Unacked.Store(int64(live))
	ch.core.Activity.Acked.Add(acked)
	return unknown
}

// ignoreOutcome is for settlements: one that is lost only causes a redelivery.
func ignoreOutcome([]int, error) {}

// requeue returns deliveries to their queues, from any goroutine.
func (c *conn) requeue(deliveries []delivery) {
	if len(deliveries) == 0 {
		return
	}
	var groups settleGroups
	for i := range deliveries {
		d := &deliveries[i]
		outcome := queue.Requeue
		if c.features.uncountedRequeue && d.source.CountsReturns() {
			outcome = queue.Unseen
		}
		groups.add(d, outcome)
	}
	p := c.session.NewPublisher(nil, nil)
	groups.moveTo(p)
	p.Send(ignoreOutcome)
}
