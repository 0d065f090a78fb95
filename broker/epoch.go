package broker

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// epoch is the time on this node for which a stage routes one way. It tells when
// all that it routed is stored, and can hold confirms back.
type epoch struct {
	number   uint32
	exchange *exchange
	// entrances are all that it has had. Broker.mu guards them.
	entrances map[queue.Queue]bool
	// inFlight counts the batches that it routed and that are not stored yet.
	inFlight atomic.Int64

	mu sync.Mutex
	// holding says that confirms wait. confirms has one for each batch that does.
	holding  bool
	confirms []func()
}

func (e *epoch) isIdle() bool { return e.inFlight.Load() == 0 }

// setHolding returns the confirms that may go now.
func (e *epoch) setHolding(holding bool) (confirms []func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.holding = holding
	if !holding {
		confirms = e.confirms
		e.confirms = nil
	}
	return confirms
}

// afterHolding calls confirm now, or when the epoch stops holding.
func (e *epoch) afterHolding(confirm func()) {
	e.mu.Lock()
	wait := e.holding
	if wait {
		e.confirms = append(e.confirms, confirm)
	}
	e.mu.Unlock()
	if !wait {
		confirm()
	}
}

// epochUse is a batch's use of an epoch.
type epochUse struct {
	*epoch
	holdsConfirm bool
}

// useEpoch counts the batch as in flight in an entrance's epoch, once. It needs
// Broker.mu or a pass, so that an epoch that is over gets no new batch.
func (o *outgoing) useEpoch(via *entrance) {
	for i := range o.epochUses {
		if use := &o.epochUses[i]; use.epoch == via.epoch {
			use.holdsConfirm = use.holdsConfirm || via.holdsConfirm
			return
		}
	}
	if !o.tentative {
		via.epoch.inFlight.Add(1)
	}
	o.epochUses = append(o.epochUses, epochUse{epoch: via.epoch, holdsConfirm: via.holdsConfirm})
}

func endEpochUses(uses []epochUse) {
	for _, use := range uses {
		left := use.inFlight.Add(-1)
		if invariant.Enabled && left < 0 {
			invariant.Failf("epoch %d has ended more batches than it routed", use.number)
		}
	}
}

// afterEpochUses returns what a batch calls instead of done. That ends the uses at
// once, and calls done when no epoch holds the confirm.
func afterEpochUses(uses []epochUse, done func([]int, error)) func([]int, error) {
	return func(refused []int, err error) {
		endEpochUses(uses)
		confirm := func() { done(refused, err) }
		for _, use := range uses {
			if use.holdsConfirm && err == nil {
				next := confirm
				confirm = func() { use.afterHolding(next) }
			}
		}
		confirm()
	}
}

// enterEpochs precedes a commit. An open transaction counts in no epoch, so its epochs
// may have ended meanwhile, and what went through an entrance is routed again.
func (p *Publisher) enterEpochs() {
	b := p.session.broker
	r := &p.router
	out := &p.out
	earlier := out.epochUses
	out.epochUses = nil
	out.tentative = false
	if len(earlier) == 0 {
		return
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	for i := range out.Messages {
		m := &out.Messages[i]
		from := len(out.targets)
		for _, to := range m.Queues {
			at := slices.IndexFunc(earlier, func(use epochUse) bool { return use.entrances[to] })
			if at >= 0 && message.Parse(&m.Content, &p.properties) == nil {
				r.setKeys(m.RoutingKey, nil, nil)
				r.route(b, p.session.vhost, earlier[at].exchange, &p.properties)
				if len(r.queues) == 1 {
					out.addTargets(r.queues)
					continue
				}
			}
			out.targets = append(out.targets, to)
		}
		m.Queues = out.targets[from:]
	}
}
