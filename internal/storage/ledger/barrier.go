package ledger

import "github.com/siltmq/siltmq/qindex"

// Epoch returns a replicated queue's latest, and about how many messages from
// before it remain, which is zero exactly when none do. It needs the queue's
// lock, and releases it to read a page.
func (q *Queue) Epoch() (epoch uint64, earlier int64, err error) {
	r := q.replica
	l := r.lane
	err = q.withPages(l, func() (err error) {
		q.touch(l)
		earlier, err = l.Before(r.machine.Barrier.Seq)
		return err
	})
	return r.machine.Barrier.Epoch, earlier, err
}

// Parked counts the ready messages that wait behind the barrier for the next epoch.
func (q *Queue) Parked() qindex.Tally {
	if q.replica == nil {
		return qindex.Tally{}
	}
	return q.replica.lane.Parked()
}
