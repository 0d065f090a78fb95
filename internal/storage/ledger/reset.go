package ledger

import (
	"cmp"

	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
)

// resetting is the member id of a replica that Reset has begun to empty. No node
// has it, so after a crash the replica is taken for another's, and dropped again.
const resetting = 1<<62 + 1

// Reset drops all that q and its replica hold, for good, and leaves member as
// the replica's only state besides its term and vote, which keep it from
// following a deposed leader. The replica must not be in use. Other queues
// write between its steps.
func (l *Ledger) Reset(q *Queue, member uint64) error {
	for first := true; ; first = false {
		more, err := l.resetStep(q, member, first)
		if err != nil {
			l.fail(err)
			return err
		}
		if !more {
			break
		}
		if !q.AwaitPage() {
			return cmp.Or(l.store.Err(), msgstore.ErrClosed)
		}
	}
	// The numbers start again, so no checkpoint may know the old ones.
	return l.store.Checkpoint()
}

// resetStep releases some messages, and after the last starts the replica afresh.
func (l *Ledger) resetStep(q *Queue, member uint64, first bool) (more bool, err error) {
	t := l.Begin()
	defer t.end()
	q.Lock()
	defer q.Unlock()
	defer q.account()
	r := q.makeReplica()
	q.touch(r.lane)
	t.writer.Touch()
	if first {
		r.emptied++
		r.sharedBelow = 0
		r.suppliedBelow = 0
		r.truncate(0)
		r.log.Progress = raftlog.Progress{Member: resetting, Term: r.log.Progress.Term, Vote: r.log.Progress.Vote}
		r.lane.Drop(t.release)
	}
	if _, err := q.withoutReading(r.lane, func() error { return r.lane.Sweep(sweepStep, t.release) }); err != nil {
		return false, err
	}
	if r.lane.Sweeping() {
		return true, nil
	}
	l.resets.Add(1)
	r.log.Progress.Member = member
	r.log.NextSeq = 0
	r.damaged.Store(false)
	r.unfound.Store(0)
	q.noteLanesChanged()
	q.lanes = nil
	r.lane = q.addLane(0, nil)
	r.machine.Restore(queuemachine.State{})
	return false, nil
}
