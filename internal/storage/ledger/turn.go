package ledger

import "github.com/siltmq/siltmq/qindex"

// turn is a shard's latest generation, and the first message that came after it.
type turn struct{ generation, seq uint64 }

func (r *Replica) setTurn(t turn) {
	r.turn = t
	r.lane.OpenGate(t.seq)
}

// Turn returns a replicated queue's latest generation, and about how many
// messages from before it remain, which is zero exactly when none do. It needs
// the queue's lock, and releases it to read a page.
func (q *Queue) Turn() (generation uint64, earlier int64, err error) {
	r := q.replica
	l := r.lane
	err = q.insist(l, func() (err error) {
		q.touch(l)
		earlier, err = l.Before(r.turn.seq)
		return err
	})
	return r.turn.generation, earlier, err
}

// Parked counts the ready messages that were passed over until the next turn.
func (q *Queue) Parked() qindex.Tally {
	if q.replica == nil {
		return qindex.Tally{}
	}
	return q.replica.lane.Parked()
}
