package ledger

import "github.com/siltmq/siltmq/internal/storage/raftlog"

// seamSeqGap parts the sequence numbers after a seam from those before it.
// Clients may hold deliveries that the replica never got, and acknowledging one
// must not remove a new message with the same number.
const seamSeqGap = 1 << 36

// HasPartialSnapshot reports whether the replica has messages that its log has not reached.
func (t *Tx) HasPartialSnapshot(r *Replica) bool {
	r.queue.Lock()
	defer r.queue.Unlock()
	return r.lane.Next() > r.log.NextSeq
}

// UnappliedMessages counts those in the entries after Applied.
func (t *Tx) UnappliedMessages(r *Replica) int64 { return int64(r.log.TailSeq() - r.log.NextSeq) }

// Seam starts a new history from all that the replica holds. It applies the
// stored entries, committed or not, and then jumps to p as a snapshot would.
// It reserves its own log space, and changes nothing if there is none.
//
// count is the number of seams that the queue has had, with this one. It keeps
// the sequence numbers apart from those after a seam that this replica missed.
func (t *Tx) Seam(r *Replica, count uint64, p raftlog.Progress) error {
	// Applying an entry adds at most a session and its own command to the outline.
	size := len(t.Outline(r)) + 2*LogSize(nil, p.Membership)
	for _, entry := range r.log.Unapplied {
		size += progressSize + 2*len(entry.Data) + 2*len(entry.Bodies)
	}
	if err := t.Reserve(size); err != nil {
		return err
	}
	t.Apply(r, r.log.LastIndex(), p.Membership, nil)
	applied := r.log.Progress
	applied.Member = p.Member
	applied.Term = p.Term
	applied.Vote = p.Vote
	t.SetProgress(r, applied) // so that replay has applied as much before it installs

	outline := r.outline()
	if r.Group() != raftlog.ControlGroup {
		r.queue.Lock()
		outline.NextSeq = max(r.lane.Next(), count*seamSeqGap) + seamSeqGap
		r.queue.Unlock()
	}
	t.Install(r, p, outline.Append(nil))
	return nil
}
