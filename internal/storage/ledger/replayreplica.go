package ledger

import (
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
)

// The records of a replica are replayed through the code that wrote them. The
// messages of an entry come just before it, in the same flush.

// stage keeps a message, whose references are in refs, for the entry that follows.
func (r *replayer) stage(record *msgstore.Record, m *envelope.Envelope) error {
	if len(r.refs) != 1 {
		return records.ErrUndecodable
	}
	r.staged = append(r.staged, entryOf(record, m, r.refs[0]))
	return nil
}

// noteShared is for a replica's alias, whose references are in refs.
func (r *replayer) noteShared() {
	for _, ref := range r.refs {
		replica := r.queue(records.Owner(ref.Owner).Queue()).makeReplica()
		replica.sharedBelow = max(replica.sharedBelow, ref.Seq+1)
	}
}

// Entry implements records.Handler.
func (r *replayer) Entry(group uint64, e raftlog.Entry) error {
	replica := r.queue(group).makeReplica()
	replica.truncate(e.Index)
	for replica.log.LastIndex()+1 < e.Index { // a damaged record was here
		replica.damaged.Store(true)
		replica.log.Append(raftlog.Entry{Index: replica.log.LastIndex() + 1, Term: e.Term}, nil)
	}
	e.Data = slices.Clone(e.Data)
	r.addEntry(replica, e)
	return nil
}

// Progress implements records.Handler.
func (r *replayer) Progress(group uint64, p raftlog.Progress) error {
	replica := r.queue(group).makeReplica()
	err := replica.apply(p.Applied, func(raftlog.Receipt) {}) // nobody waits for an answer
	replica.log.Progress = p
	return err
}

// Prune implements records.Handler.
func (r *replayer) Prune(group uint64, settled *queuemachine.Command) error {
	return r.queue(group).makeReplica().machine.CatchUp(settled)
}

// Install implements records.Handler.
func (r *replayer) Install(group uint64, p raftlog.Progress, outline *queuemachine.Outline) error {
	return r.queue(group).makeReplica().install(p, outline)
}

// stageDamaged keeps the place of a damaged message in the entry that follows,
// so that a copy can stand for it.
func (r *replayer) stageDamaged(record *msgstore.Record) {
	var m envelope.Envelope
	if !m.Decode(record.Payload) {
		m.Body = nil
	}
	guess := stagedGuess{at: len(r.staged)}
	if refs := record.AppendRefs(nil); len(refs) == 1 {
		guess.ref = refs[0]
	}
	r.tx.writer.Retain(record.Location)
	r.staged = append(r.staged, entryOf(record, &m, msgstore.Ref{}))
	r.guesses = append(r.guesses, guess)
}

// stagedGuess is the reference that a damaged message in staged seems to have.
type stagedGuess struct {
	at  int
	ref msgstore.Ref
}

// addEntry appends an entry, with the staged messages, to a replica's log.
func (r *replayer) addEntry(replica *Replica, e raftlog.Entry) {
	firstSeq := replica.log.TailSeq()
	for _, guess := range r.guesses {
		m := &r.staged[guess.at]
		seq := firstSeq + uint64(guess.at)
		// A reference is believed if the parts that can be checked are right.
		if guess.ref.Owner == uint64(replica.lane.owner) && guess.ref.Seq == seq {
			*m = m.WithTag(guess.ref.Tag)
		}
		_ = replica.want(seq, locate(m), "the record's checksum is wrong") // nobody waits here
	}
	replica.log.Append(e, r.staged)
	r.staged = nil
	r.guesses = nil
}

// replayDamagedRaft marks the replica that a damaged Raft record probably belongs to.
func (r *replayer) replayDamagedRaft(record *msgstore.Record) {
	id := records.GroupOf(record.Payload)
	if record.Kind == records.KindCaughtUp { // a snapshot skips numbers, so this message's cannot be checked
		id = math.MaxUint64
		for _, ref := range record.AppendRefs(nil) {
			id = records.Owner(ref.Owner).Queue()
		}
	}
	r.log.Error("a damaged Raft record was skipped", "queue", r.options.Name(id), "segment", record.Addr.Segment(), "offset", record.Addr.Offset())
	q := r.queues[id]
	if q == nil || q.replica == nil {
		for _, q := range r.queues { // it could be any
			if q.replica != nil {
				q.replica.damaged.Store(true)
			}
		}
		return
	}
	replica := q.replica
	replica.damaged.Store(true)
	if record.Kind == records.KindEntry { // keep its messages, in an entry that does nothing else
		e := raftlog.Entry{Index: replica.log.LastIndex() + 1, Term: replica.log.Progress.Term}
		if id != raftlog.ControlGroup {
			e.Data = new(queuemachine.Command).Append(nil)
		}
		r.addEntry(replica, e)
	}
}
