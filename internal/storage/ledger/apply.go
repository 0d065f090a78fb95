package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Apply applies the stored entries up to index, whose membership is given, and
// appends the answers to their requests. It writes nothing: after a crash
// they are applied again. It reads the index as it must, so it is for rare events.
// The Raft loop uses TryApply.
func (t *Tx) Apply(r *Replica, index uint64, membership []byte, receipts []Receipt) []Receipt {
	reading := func(_ *lane, apply func() error) (bool, error) {
		err := apply()
		for ; errors.Is(err, errLacks); err = apply() { // it cannot wait for peers
			lack := r.Lack()
			r.suppliedBelow = lack.end()
			t.ledger.ReportUnsupplied(r, lack.missing)
		}
		return true, err
	}
	return t.applyBy(reading, r, index, membership, receipts)
}

// TryApply is Apply, but stops short at an entry that needs an index page or has a Lack. It
// returns the last index applied. The caller then commits, supplies the replica's
// Lack or else calls its AwaitPage, and tries again.
func (t *Tx) TryApply(r *Replica, index uint64, membership []byte, receipts []Receipt) (uint64, []Receipt) {
	receipts = t.applyBy(r.queue.withoutReading, r, index, membership, receipts)
	if r.queue.dropped || len(r.log.Unapplied) == 0 {
		return index, receipts
	}
	return min(r.log.Progress.Applied, index), receipts
}

// TryApply is that of a Tx, but holds up no pipelined write. Its error is the store's failure.
func (l *Ledger) TryApply(r *Replica, index uint64, membership []byte, receipts []Receipt) (reached uint64, _ []Receipt, err error) {
	l.store.EditIndex(func(w *msgstore.Writer) {
		l.tx.writer = w
		reached, receipts = l.tx.TryApply(r, index, membership, receipts)
	})
	return reached, receipts, l.store.Err()
}

func (t *Tx) applyBy(run func(*lane, func() error) (bool, error), r *Replica, index uint64, membership []byte, receipts []Receipt) []Receipt {
	q := r.queue
	q.Lock()
	defer q.Unlock()
	if q.dropped {
		return receipts
	}
	r.fetches = true
	_, err := run(r.lane, func() error {
		return r.apply(index, func(receipt raftlog.Receipt) { receipts = append(receipts, Receipt(receipt)) })
	})
	r.fetches = false
	if err != nil && !errors.Is(err, errLacks) {
		t.ledger.fail(err)
	}
	r.log.Progress.Membership = membership
	t.writer.Touch()
	if r.lane.Sweeping() {
		t.ledger.sweepLater(q)
	}
	q.account()
	return receipts
}

func (r *Replica) apply(index uint64, answer func(raftlog.Receipt)) error {
	r.queue.touch(r.lane)
	return r.log.Apply(index, &r.machine, answer)
}

// laneOrder is a replica's lane as a queuemachine.Order. Whatever leaves it gives up its record.
type laneOrder struct{ *Replica }

func (o laneOrder) Add(entry *raftlog.Stored, wanted bool) {
	for i := range entry.Bodies {
		isNew := entry.FirstSeq+uint64(i) == o.lane.Next() // or else a snapshot has brought it already
		if isNew && wanted {
			o.lane.Append(entry.Bodies[i])
			continue
		}
		o.release(entry.Bodies[i : i+1])
		if isNew {
			o.lane.Append(qindex.Entry{})
		}
	}
}

func (o laneOrder) Advance(seq uint64) error { return o.lane.Advance(seq) }

func (o laneOrder) RaiseDeliveries(seq uint64, deliveries uint32) {
	o.lane.RaiseDeliveries(seq, deliveries)
}

func (o laneOrder) Remove(from, to uint64, left leaving.Note) error {
	err := o.lane.remove(from, to, left, o.queue.ledger.tx.release)
	o.afterKeeping(left)
	return err
}

func (o laneOrder) Purge(from, to uint64, left leaving.Note) error {
	if err := o.Advance(from); err != nil {
		return err
	}
	if o.lane.Next() > to { // a snapshot has brought messages from after the purge
		return o.Remove(from, to, left)
	}
	// The index purges all behind its cursor at once, and leaves their records to the sweeper.
	if err := o.Remove(from, o.lane.Cursor(), left); err != nil {
		return err
	}
	err := o.lane.purge(from, left)
	o.afterKeeping(left)
	return err
}

// afterKeeping does for messages that are kept what releasing them would have done.
func (o laneOrder) afterKeeping(left leaving.Note) {
	if !left.Keeps() {
		return
	}
	l := o.queue.ledger
	if !l.options.Store.ReadOnly {
		l.noteAnnotated()
		l.timeline.wanted.Store(true) // a follower may come to lead
	}
	if l.mending.size.Load() > 0 {
		l.mending.dropWants(o.Replica)
	}
}

func (o laneOrder) Forget(kept *qindex.Set)             { o.lane.Forget(kept) }
func (o laneOrder) AdoptHistory(leaders qindex.History) { o.lane.AdoptHistory(leaders) }

// Rewind stops at a Lack, except in a replay. It has the replica rebuilt if its index has lost a message that is kept.
func (o laneOrder) Rewind(first uint64, plan qindex.Plan) error {
	if o.fetches && o.noteLack(first, plan) {
		return errLacks
	}
	unreadable, err := o.lane.Rewind(first, plan, nil)
	if unreadable > 0 {
		o.SetDamaged(true)
		o.unfound.Add(unreadable)
	}
	if plan[0].From < o.sharedBelow {
		o.sharedBelow = max(o.sharedBelow, first+plan.Span())
	}
	return err
}

func (o laneOrder) OpenBarrier(seq uint64) { o.lane.OpenGate(seq) }
