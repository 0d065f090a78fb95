package classic

import (
	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// Leader serves the consumers of a replicated queue for one term of office.
// It writes nothing: what it decides, its caller replicates, and messages come
// and go as that is applied. Who holds which delivery is not replicated, since
// the holders can tell the next leader.
type Leader struct{ q *classicQueue }

// Lead returns a Leader that hands out nothing until Open. remove is given
// the removal of messages that expired, overflowed or were dead-lettered, and must not block.
// inherited says that another replica may have delivered any message.
func (t *Type) Lead(name string, store *ledger.Queue, settings queue.Settings, host queue.Host, inherited bool, remove func(*ledger.Command)) Leader {
	q := &classicQueue{typ: t, host: host, name: name, store: store, remove: remove, paused: true, shared: true}
	q.replica = t.ledger.Replica(store)
	q.settings.Store(&settings)
	store.Lock()
	defer store.Unlock()
	store.TakeOver(inherited)
	return Leader{q}
}

// Queue returns the side of the leader that consumers use. Its Type, Purge and
// Delete are not to be used.
func (l Leader) Queue() queue.Queue { return l.q }

// Throttle waits until the store can keep up with a batch's messages.
func (l Leader) Throttle(batch *queue.Batch) { throttle(l.q.typ.ledger.Store(), batch) }

// Claim gives back to a consumer, or to nobody for what came from Get, the
// deliveries that it had from an earlier leader. It returns those it could.
//
// The consumer becomes the single active one. While another is active and has
// deliveries it gets nothing, since both would then hold messages.
func (l Leader) Claim(holder queue.Consumer, ids []uint64) (claimed []uint64) {
	q := l.q
	q.store.Lock()
	defer q.store.Unlock()
	q.store.PageInClaims(ids)
	c, _ := holder.(*consumer)
	rival := q.active != nil && q.active != c
	// Before Open, what no consumer holds is from before the active one's turn.
	if rival && q.active.unsettled > 0 && (c != nil || !q.paused) {
		return nil
	}
	for _, id := range ids {
		// What no consumer holds may have been taken from deep in the queue.
		claim := q.store.Claim
		if !q.resigned && holder == nil && q.store.OutOfTurn(id) {
			claim = q.store.ClaimAt
		} else if id < q.recalledBelow {
			claim = q.store.ClaimAt // which counts the delivery again
		}
		if !q.resigned && claim(id) {
			claimed = append(claimed, id)
		}
	}
	if c == nil {
		return claimed
	}
	c.unsettled += len(claimed)
	for range claimed {
		c.Window.Acquire()
	}
	if rival && !c.cancelled && len(claimed) == len(ids) {
		q.line.leave(q.active)
		q.active = c
		q.electActive()
	}
	return claimed
}

// Recall requeues deliveries that were lost on their way to a consumer or with
// it, and does not count that towards the delivery limit. What was set aside
// for those consumers goes back too, or it would overtake them.
func (l Leader) Recall(settlements []queue.Settlement) {
	q := l.q
	q.store.Lock()
	defer q.unlockAndPump(0)
	if q.resigned {
		return
	}
	for _, s := range settlements {
		for _, id := range s.IDs {
			if !q.store.OutOfTurn(id) {
				q.recalledBelow = max(q.recalledBelow, id+1)
			}
			q.prepareRequeue(id, true)
			q.store.Recall(id)
		}
		if c, ok := s.Consumer.(*consumer); ok {
			c.giveBack(c.mailbox)
			c.mailbox = nil
			c.mailboxBytes = 0
			c.credit(len(s.IDs))
		}
	}
}

// Open starts the deliveries.
func (l Leader) Open() {
	l.q.store.Lock()
	defer l.q.unlockAndPump(0)
	l.q.paused = l.q.resigned
}

// Pump follows an applied command that added so many messages, which were
// proposed at now, in Unix milliseconds. It also follows the mending of a message.
func (l Leader) Pump(published int, now int64) {
	l.q.store.Lock()
	defer l.q.unlockAndPump(now)
	l.q.published += int64(published)
}

// Settle ends deliveries, and adds to c what the replicas must learn of that.
func (l Leader) Settle(settlements []queue.Settlement, c *ledger.Command) {
	q := l.q
	settings := l.q.settings.Load()
	q.store.Lock()
	defer q.unlockAndPump(0)
	for i := 0; i < len(settlements) && !q.resigned; i++ {
		s := settlements[i]
		removed := s.Outcome == queue.Ack || s.Outcome == queue.Reject && !settings.DeadLetters
		if removed {
			c.Remove(q.store, s.IDs)
		} else if s.Outcome == queue.Requeue {
			s.IDs = l.countReturns(s, settings.DeliveryLimit, c)
		}
		q.finish(&s, removed)
	}
}

// countReturns condemns the messages that are past the limit, and returns the others.
func (l Leader) countReturns(s queue.Settlement, limit int64, c *ledger.Command) (kept []uint64) {
	q := l.q
	for _, id := range s.IDs {
		deliveries := q.store.Deliveries(id)
		if q.store.OutOfTurn(id) {
			kept = append(kept, id)
		} else if exceeds(int64(deliveries), limit) {
			q.dying = append(q.dying, death{key: id, reason: drops.DeliveryLimit})
		} else {
			kept = append(kept, id)
			c.Returned = append(c.Returned, ledger.Return{Seq: id, Deliveries: deliveries})
		}
	}
	if holder, ok := s.Consumer.(*consumer); ok {
		holder.credit(len(s.IDs) - len(kept))
	}
	return kept
}

// Admit decides which messages the queue takes. It returns the others, and a
// function for their expiry times. pending is called under the queue's lock,
// and returns what was admitted and is not yet applied.
func (l Leader) Admit(messages []queue.Message, pending func() (count, bytes int64)) (refused []int, expiry func(*queue.Message) int64) {
	q := l.q
	settings := q.settings.Load()
	state := admission{settings: settings, sealed: q.emptySeals.Load() > 0 || settings.RefusesMessages}
	state.limited = refusesWhenFull(state.settings)
	if state.limited && len(messages) > 0 {
		q.store.Lock()
		ready := q.store.Ready()
		count, bytes := pending()
		count += ready.Count
		bytes += ready.Bytes
		state.credit = q.sureCredit()
		q.store.Unlock()
		// The consumers' credit goes to the earlier messages first.
		taken := min(count, int64(state.credit))
		state.count = count - taken
		state.credit -= int(taken)
		if state.count > 0 {
			state.bytes = bytes - bytes/count*taken
		}
	}
	for i := range messages {
		if state.sealed || state.limited && !state.fits(len(messages[i].Body)) {
			refused = append(refused, i)
		}
	}
	var c clock
	return refused, func(m *queue.Message) int64 { return c.expiry(q.typ.ledger, m, state.settings) }
}

// DeadLetter sends off, in the background, the messages that Admit refused.
func (l Leader) DeadLetter(messages []queue.Message, refused []int) {
	letters := make([]queue.Letter, len(refused))
	for i, at := range refused {
		letters[i] = queue.Letter{Content: messages[at].Content, Reason: queue.Overflow}
	}
	l.q.deadLetterNacked(letters)
}

// PurgeCommand returns what purges the queue, and how many messages that is.
func (l Leader) PurgeCommand() (ledger.Command, int64) {
	l.q.store.Lock()
	defer l.q.store.Unlock()
	l.q.readyWaitingForPurge()
	return l.q.store.PurgeCommand(), l.q.store.Ready().Count
}

// Resign ends the term of office. The consumers are dropped without a word,
// since they will go on with the next leader.
func (l Leader) Resign() {
	q := l.q
	q.store.Lock()
	defer q.store.Unlock()
	for len(q.consumers) > 0 {
		q.detach(q.consumers[len(q.consumers)-1])
	}
	q.paused = true
	q.resigned = true
	q.typ.workers.cancelAlarm(q)
	q.setBehind(false)
	q.store.TakeOver(false)
}
