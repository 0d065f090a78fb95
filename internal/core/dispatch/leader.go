package dispatch

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
)

// Leader is the Dispatcher of a replicated queue for one term of office, and its
// Owner. It writes nothing: what it decides becomes a command for its caller to
// replicate, and messages come and go as that is applied. Who holds which delivery
// is not replicated, since the holders can tell the next leader.
type Leader struct {
	Dispatcher
	propose func(*queuemachine.Command)
	forget  func(ledger.Overdue)
	rewind  func([]ledger.Item) (int, error)
	// recalledBelow follows the last message that Recall has requeued, of those not taken ahead.
	recalledBelow uint64
}

// Term is what a Leader takes over.
type Term struct {
	Name     string
	Store    *ledger.Queue
	Host     queue.Host
	Settings queue.Settings
	// Inherited says that another replica may have delivered any message.
	Inherited bool
	// Propose is given the removal of messages that expired, overflowed or were dead-lettered. It must not block.
	Propose func(*queuemachine.Command)
	// Forget and Rewind are those of an Owner.
	Forget func(ledger.Overdue)
	Rewind func([]ledger.Item) (int, error)
}

// Lead returns a Leader that hands out nothing until Open.
func (p *Pool) Lead(term Term) *Leader {
	l := &Leader{propose: term.Propose, forget: term.Forget, rewind: term.Rewind}
	l.init(p, Options{Name: term.Name, Store: term.Store, Host: term.Host, Owner: l, RanksConsumers: true})
	l.settings.Store(&term.Settings)
	l.shared = true
	p.ledger.Replica(l.store)
	l.store.Lock()
	defer l.store.Unlock()
	l.store.TakeOver(term.Inherited)
	l.trimIfKeeping()
	return l
}

// Open starts the deliveries.
func (l *Leader) Open() {
	l.store.Lock()
	defer l.UnlockAndDispatch(0)
	l.state = max(l.state, running)
}

// Resign ends the term of office. The consumers are dropped without a word,
// since they will go on with the next leader.
func (l *Leader) Resign() {
	l.store.Lock()
	defer l.store.Unlock()
	for len(l.consumers) > 0 {
		l.detach(l.consumers[len(l.consumers)-1])
	}
	l.state = stopped
	l.pool.workers.cancelWakeup(&l.Dispatcher)
	l.setLagging(false)
	l.store.ExpectPast(false) // it hears of no change of settings from now on
	l.store.TakeOver(false)
}

// Discard implements Owner.
func (l *Leader) Discard(keys []ledger.Key, why leaving.Why) {
	c := queuemachine.Command{Left: l.Leaving(why)}
	l.store.Lock()
	if l.state != stopped {
		l.store.AddRemoval(&c, keys)
	}
	l.store.Unlock()
	l.propose(&c)
}

// Forget implements Owner.
func (l *Leader) Forget(overdue ledger.Overdue) { l.forget(overdue) }

// Rewind implements Owner.
func (l *Leader) Rewind(items []ledger.Item) (int, error) { return l.rewind(items) }

// Claim gives back to a consumer, or to nobody for what came from Get, the
// deliveries that it had from an earlier leader. It returns those it could.
//
// The consumer becomes the single active one. While another is active and has
// deliveries it gets nothing, since both would then hold messages.
func (l *Leader) Claim(holder queue.Consumer, ids []uint64) (claimed []uint64) {
	l.store.Lock()
	defer l.store.Unlock()
	l.store.PageInClaims(ids)
	c, _ := holder.(*consumer)
	hasRival := l.active != nil && l.active != c
	// Before Open, what no consumer holds is from before the active one became so.
	if hasRival && l.active.credit.Unsettled() > 0 && (c != nil || l.state == running) {
		return nil
	}
	for _, id := range ids {
		if l.state != stopped && l.claim(id, holder == nil) {
			claimed = append(claimed, id)
		}
	}
	if c == nil {
		return claimed
	}
	for range claimed {
		c.credit.Take() // its Window is on its own node, and the one here has no bound
	}
	if hasRival && !c.cancelled && len(claimed) == len(ids) {
		l.rotation.leave(l.active)
		l.active = c
		l.electActive()
	}
	return claimed
}

func (l *Leader) claim(id uint64, fromGet bool) bool {
	// What no consumer holds may have been taken from deep in the queue. What
	// this leader has recalled must have its delivery counted again.
	mayBeDeep := fromGet && l.store.IsAheadInReplica(id)
	if mayBeDeep || id < l.recalledBelow {
		return l.store.ClaimAt(id)
	}
	return l.store.Claim(id)
}

// Recall requeues deliveries that were lost on their way to a consumer or with
// it, and does not count that towards the delivery limit. What was set aside
// for those consumers goes back too, or it would overtake them.
func (l *Leader) Recall(settlements []queue.Settlement) {
	l.store.Lock()
	defer l.UnlockAndDispatch(0)
	if l.state == stopped {
		return
	}
	for _, s := range settlements {
		for _, id := range s.IDs {
			if !l.store.IsAheadInReplica(id) {
				l.recalledBelow = max(l.recalledBelow, id+1)
			}
			l.prepareRequeue(id, true)
			l.store.Recall(id)
		}
		if c, ok := s.Consumer.(*consumer); ok {
			c.emptyMailbox()
			c.refund(len(s.IDs))
		}
	}
}

// Settle ends deliveries, and adds to c what the replicas must learn of that.
func (l *Leader) Settle(settlements []queue.Settlement, c *queuemachine.Command) {
	l.store.Lock()
	defer l.UnlockAndDispatch(0)
	if l.state == stopped {
		return
	}
	for _, s := range settlements {
		removed := l.Removes(s.Outcome)
		if removed {
			l.addRemoval(&s, c)
		} else if s.Outcome == queue.Requeue {
			s.IDs = l.countReturns(&s, c)
		}
		l.Finish(&s, removed)
	}
}

// addRemoval needs the lock.
func (l *Leader) addRemoval(s *queue.Settlement, c *queuemachine.Command) {
	l.store.AddRemoval(c, s.IDs)
	if !c.Left.Keeps() {
		c.Left = l.Leaving(leaving.Acknowledged)
	}
	if c.Left.Keeps() && s.Outcome == queue.Reject {
		for _, id := range s.IDs {
			c.Rejected = queuemachine.AddToRanges(c.Rejected, id)
		}
	}
}

// countReturns evicts the messages that are past the delivery limit, and returns the others.
func (l *Leader) countReturns(s *queue.Settlement, c *queuemachine.Command) (kept []uint64) {
	limit := l.settings.Load().DeliveryLimit
	for _, id := range s.IDs {
		deliveries := l.store.Deliveries(id)
		switch {
		case l.store.IsAheadInReplica(id):
			kept = append(kept, id)
		case limit != queue.Unlimited && int64(deliveries) > limit:
			l.evicted = append(l.evicted, eviction{key: id, reason: drops.DeliveryLimit})
		default:
			kept = append(kept, id)
			c.Returned = append(c.Returned, queuemachine.Return{Seq: id, Deliveries: deliveries})
		}
	}
	if holder, ok := s.Consumer.(*consumer); ok {
		holder.refund(len(s.IDs) - len(kept))
	}
	return kept
}

// DeadLetter dead-letters, in the background, the messages that an Admission refused.
func (l *Leader) DeadLetter(messages []queue.Message, refused []int) {
	letters := make([]queue.Letter, len(refused))
	for i, at := range refused {
		letters[i] = queue.Letter{Content: messages[at].Content, Reason: queue.Overflow}
	}
	l.DeadLetterNacked(letters)
}

// PurgeCommand returns what purges the queue, and how many messages that is.
func (l *Leader) PurgeCommand() (queuemachine.Command, int64) {
	l.store.Lock()
	defer l.store.Unlock()
	l.BeforePurge()
	return l.store.PurgeCommand(), l.store.Ready().Count
}
