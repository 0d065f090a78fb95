package dispatch

import (
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/qindex"
)

// Admission decides which messages of one write a queue takes. It looks at the
// queue once, so the caller must keep other writes to that queue out meanwhile.
type Admission struct {
	Settings *queue.Settings
	// sealed queues are about to be deleted for being empty.
	sealed bool
	// takesAll is set unless the queue is sealed, or refuses messages when it is full.
	takesAll bool
	ready    qindex.Tally
	// credit is how many messages would go straight to consumers, and so take no room.
	credit int64
}

// Admission begins the admission of one write. inFlight is nil if each write is
// in the store before the next is admitted. Otherwise it is called under the lock,
// and returns what earlier writes have admitted and is not in the store yet.
func (d *Dispatcher) Admission(inFlight func() qindex.Tally) Admission {
	settings := d.settings.Load()
	a := Admission{Settings: settings, sealed: d.isSealed(settings)}
	limited := queue.RefusesWhenFull(settings)
	a.takesAll = !limited && !a.sealed
	if !limited {
		return a
	}
	d.store.Lock()
	defer d.store.Unlock()
	a.ready = d.store.Ready()
	if inFlight != nil {
		coming := inFlight()
		a.ready.Count += coming.Count
		a.ready.Bytes += coming.Bytes
	} else if a.ready.Count > 0 {
		return a // the consumers take nothing, or a dispatch would have given them these
	}
	a.grant(d.sureCredit())
	return a
}

// TakesAll reports whether the queue refuses no message, so that writes to it need
// not keep each other out. It takes no lock.
func (d *Dispatcher) TakesAll() bool {
	settings := d.settings.Load()
	return !d.isSealed(settings) && !queue.RefusesWhenFull(settings)
}

// IsSealed reports whether a deletion relies on the queue staying empty. It takes no lock.
func (d *Dispatcher) IsSealed() bool { return d.isSealed(d.settings.Load()) }

func (d *Dispatcher) isSealed(settings *queue.Settings) bool {
	return d.emptySeals.Load() > 0 || settings.RefusesMessages
}

// TakesAll is that of the Dispatcher, as the admission began.
func (a *Admission) TakesAll() bool { return a.takesAll }

// grant spends the consumers' credit on the earlier messages first.
func (a *Admission) grant(credit int64) {
	taken := min(a.ready.Count, credit)
	a.credit = credit - taken
	if taken == a.ready.Count {
		a.ready = qindex.Tally{}
		return
	}
	a.ready.Bytes -= a.ready.Bytes / a.ready.Count * taken
	a.ready.Count -= taken
}

// sureCredit is the room that the consumers have, whatever other queues do to their Windows.
func (d *Dispatcher) sureCredit() (credit int64) {
	for _, c := range d.consumers {
		if c.inRotation && !c.credit.IsShared() {
			credit += int64(c.room())
		}
	}
	return credit
}

// Admit reports whether the queue takes the next message, and counts it if so.
//
// It refuses for two reasons: the queue is full, or sealed. Both can pass, so the
// core lets a refused letter wait (broker/overflow.go, broker/forwardsend.go). A
// third reason that never passes would have to be told apart there.
func (a *Admission) Admit(m *queue.Message) bool {
	return a.takesAll || a.fit(m)
}

// AdmitAll is Admit for each message in order, and returns the places of the refused.
func (a *Admission) AdmitAll(messages []queue.Message) (refused []int) {
	for i := range messages {
		if !a.Admit(&messages[i]) {
			refused = append(refused, i)
		}
	}
	return refused
}

func (a *Admission) fit(m *queue.Message) bool {
	grown := qindex.Tally{Count: a.ready.Count + 1, Bytes: a.ready.Bytes + int64(len(m.Body))}
	switch {
	case a.sealed || isOverLimit(a.Settings, grown):
		return false
	case a.credit > 0:
		a.credit--
	default:
		a.ready = grown
	}
	return true
}

// Consequence is what a queue's refusal of a message means for the message and its batch.
type Consequence uint8

const (
	// Report leaves it to the sender, who is told.
	Report Consequence = iota
	// DeadLetter does that, and has the queue dead-letter the message too.
	DeadLetter
	// Abort calls the whole batch off: the queue stores none of it, and removes nothing.
	Abort
)

// Refusal returns what follows from a refusal in a batch of some mode. awaited
// says that the sender keeps the message until the queue has room.
func (a *Admission) Refusal(mode queue.Mode, awaited bool) Consequence {
	// A sealed queue may not be deleted after all, and must not have cost a dead letter then.
	keptBySender := awaited || a.sealed
	switch {
	case mode == queue.Transaction, mode == queue.Transfer && keptBySender:
		return Abort
	case !keptBySender && queue.DeadLettersRefused(a.Settings):
		return DeadLetter
	}
	return Report
}

// Clock reads the time at most once for a write, and only if a message expires.
type Clock struct {
	// Now is in Unix milliseconds, or zero if it has not been read.
	Now int64
}

// Expiry returns when m expires in a queue with some settings, or zero for never.
func (c *Clock) Expiry(l *ledger.Ledger, m *queue.Message, settings *queue.Settings) int64 {
	// As unsigned numbers, Unlimited is the greatest.
	ttl := int64(min(uint64(m.TTL), uint64(settings.MessageTTL)))
	if settings.Delays {
		ttl = m.Delay + 1 // Now is rounded down, and it must not come early
	}
	if ttl == queue.Unlimited {
		return 0
	}
	if c.Now == 0 {
		c.Now = l.Now()
	}
	return c.Now + ttl
}
