package repair

import (
	"bytes"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/qindex"
)

// replica follows a queue's Raft log with the same state machine as a running
// node, but only to learn what it removes and where the barrier stands.
type replica struct {
	log     raftlog.Log
	machine queuemachine.Machine
	// staged spans the messages of the entry that is next in the log.
	staged queuemachine.Range
}

func newLane(owner records.Owner) *lane {
	l := new(lane)
	l.replica.log.Group = owner.Queue()
	l.replica.machine.Order = removals{l}
	return l
}

// restoreReplica takes the unapplied entries from a checkpoint, after the lane's own state.
func (l *lane) restoreReplica(saved records.Replica) {
	l.replica.log = saved.Log
	l.replica.machine.Restore(saved.Machine)
	if tail := saved.Log.TailSeq(); tail > l.next {
		l.unapplied.Add(l.next, tail)
		l.unapplied.Subtract(reservedIn(&saved.Log))
		l.next = tail
	}
}

func (r *replica) stage(seq uint64) {
	if r.staged.From == r.staged.To || seq != r.staged.To {
		r.staged.From = seq
	}
	r.staged.To = seq + 1
}

// append takes an entry, whose messages were staged. Their references say what
// its first number is, even where earlier records are lost. An entry without
// messages may get one that is too low, so a purge reaches less far, and never further.
func (r *replica) append(e raftlog.Entry) {
	r.log.Truncate(e.Index, func([]qindex.Entry) {})
	e.Data = bytes.Clone(e.Data)
	r.log.Append(e, make([]qindex.Entry, r.staged.To-r.staged.From))
	if r.staged.From < r.staged.To {
		r.log.Unapplied[len(r.log.Unapplied)-1].FirstSeq = r.staged.From
	}
	r.staged = queuemachine.Range{}
}

func (r *replica) apply(index uint64) {
	_ = r.log.Apply(index, &r.machine, func(raftlog.Receipt) {}) // removals never fails
}

// removals is the queuemachine.Order of a repair: it notes what is gone, and what has come back.
type removals struct{ lane *lane }

func (r removals) Remove(from, to uint64, left leaving.Note) error {
	r.lane.noteRemoval(from, to, left)
	return nil
}

func (r removals) Purge(from, to uint64, left leaving.Note) error { return r.Remove(from, to, left) }

func (r removals) Rewind(first uint64, plan qindex.Plan) error {
	r.lane.noteRewind(first, plan)
	return nil
}

// A repair does not carry the past over.
func (removals) Forget(*qindex.Set)          {}
func (removals) AdoptHistory(qindex.History) {}

// Add keeps even the messages that are not wanted. With records lost, the
// machine may take a request for an early one although it took effect.
func (removals) Add(*raftlog.Stored, bool) {}

// Every message that is kept is flagged as redelivered, and starts its count again.
func (removals) Advance(uint64) error           { return nil }
func (removals) RaiseDeliveries(uint64, uint32) {}
func (removals) OpenBarrier(uint64)             {}
