package broker

import (
	"slices"
	"sync"
	"sync/atomic"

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

	mu      sync.Mutex
	holding bool
	// confirms has one for each batch that is held.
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

// passage is a batch's use of an epoch.
type passage struct {
	*epoch
	holdsConfirm bool
}

// pass needs Broker.mu, so that an epoch that is over gets no new batch.
func (o *outgoing) pass(via *entrance) {
	for i := range o.passages {
		if p := &o.passages[i]; p.epoch == via.epoch {
			p.holdsConfirm = p.holdsConfirm || via.holdsConfirm
			return
		}
	}
	if !o.tentative {
		via.epoch.inFlight.Add(1)
	}
	o.passages = append(o.passages, passage{epoch: via.epoch, holdsConfirm: via.holdsConfirm})
}

func endPassages(passages []passage) {
	for _, p := range passages {
		p.inFlight.Add(-1)
	}
}

// afterPassages returns what a batch calls instead of done.
func afterPassages(passages []passage, done func([]int, error)) func([]int, error) {
	return func(refused []int, err error) {
		endPassages(passages)
		confirm := func() { done(refused, err) }
		for _, p := range passages {
			if next := confirm; p.holdsConfirm && err == nil {
				confirm = func() { p.afterHolding(next) }
			}
		}
		confirm()
	}
}

// enterEpochs ends a transaction's tentative time. It routes again what went
// through an entrance, since its epoch may have ended meanwhile.
func (p *Publisher) enterEpochs() {
	b := p.session.broker
	r := &p.router
	out := &p.out
	earlier := out.passages
	out.passages = nil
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
			at := slices.IndexFunc(earlier, func(p passage) bool { return p.entrances[to] })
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
