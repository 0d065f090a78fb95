package ledger

import (
	"fmt"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// storeIndex is the ledger as its store sees it: a msgstore.Index.
type storeIndex struct {
	*replayer
	*checkpointer
}

func newStoreIndex(l *Ledger) storeIndex {
	return storeIndex{replayer: newReplayer(l), checkpointer: &checkpointer{Ledger: l}}
}

// The store looks for these at run time, and would do without them in silence.
var (
	_ msgstore.Replacer            = storeIndex{}
	_ msgstore.Prefixer            = storeIndex{}
	_ msgstore.IncrementalSnapshot = (*checkpoint)(nil)
)

// replayer brings the ledger back at start-up. It restores a checkpoint, and then
// replays the records after that as their records.Handler.
type replayer struct {
	*Ledger
	crashed bool
	decoder records.Decoder
	refs    []msgstore.Ref
	// staged holds the messages of the Raft entry that is next in the log.
	staged  []qindex.Entry
	guesses []stagedGuess
}

func newReplayer(l *Ledger) *replayer {
	r := &replayer{Ledger: l}
	r.decoder.Handler = r
	return r
}

// Restore implements msgstore.Index.
func (r *replayer) Restore(state []byte, clean bool) error {
	r.crashed = !clean
	lanes, copies, ok := records.DecodeState(state)
	if !ok {
		return fmt.Errorf("the checkpoint is %w: its list of queues or its table of copies cannot be decoded", msgstore.ErrDamaged)
	}
	r.mending.restoreCopies(copies)
	r.timeline.restore(records.DecodeTimeline(state))
	for _, stored := range lanes {
		q := r.queue(stored.Owner.Queue())
		if len(stored.Index) > 0 {
			index, err := qindex.Restore(&r.indexes, uint64(stored.Owner), stored.Index)
			if err != nil {
				return fmt.Errorf("the checkpoint is %w: queue %s: %w", msgstore.ErrDamaged, r.options.Name(q.id), err)
			}
			q.addLane(stored.Owner.Priority(), index)
		}
		if len(stored.Replica) > 0 {
			saved, ok := stored.DecodeReplica()
			if !ok {
				return fmt.Errorf("the checkpoint is %w: a replica's state cannot be decoded", msgstore.ErrDamaged)
			}
			q.makeReplica().restore(saved)
		}
	}
	return nil
}

// Replay implements msgstore.Index.
func (r *replayer) Replay(w *msgstore.Writer, record *msgstore.Record) error {
	r.tx.writer = w
	if !record.Damaged {
		return r.decoder.Decode(record)
	}
	switch role := records.RoleOf(record.Kind); {
	case record.Kind == records.KindReplicated:
		r.stageDamaged(record)
	case record.Kind == records.KindCaughtUp, role == records.RaftState, role == records.Unknown:
		r.replayDamagedRaft(record)
	case role == records.Message:
		r.reportDamagedMessage(record)
	case role == records.Removal:
		r.log.Error("a damaged record was skipped; messages that it removed may be delivered again",
			"segment", record.Addr.Segment(), "offset", record.Addr.Offset())
	case role == records.Revival:
		r.log.Error("a damaged record was skipped; messages that it rewound are back in their queue's past, and must be rewound again",
			"segment", record.Addr.Segment(), "offset", record.Addr.Offset())
	}
	return nil
}

// Message implements records.Handler.
func (r *replayer) Message(record *msgstore.Record, m *envelope.Envelope) error {
	r.refs = record.AppendRefs(r.refs[:0])
	if record.SharedAt() != 0 && record.Kind != records.KindMessage {
		r.noteShared()
	}
	if record.Kind == records.KindReplicated {
		return r.stage(record, m)
	}
	for _, ref := range r.refs {
		owner := records.Owner(ref.Owner)
		l := r.findLane(owner)
		if l == nil {
			l = r.queue(owner.Queue()).addLane(owner.Priority(), nil)
		}
		if ref.Seq < l.Next() {
			return records.ErrUndecodable
		}
		if record.Kind == records.KindCaughtUp {
			if err := l.SkipTo(ref.Seq, r.tx.release); err != nil {
				return err
			}
		}
		for l.Next() < ref.Seq { // volatile or damaged messages were here
			l.Append(qindex.Entry{})
		}
		l.Append(entryOf(record, m, ref))
	}
	return nil
}

// Origin implements records.Handler. An origin is read where it lies, when it is wanted.
func (*replayer) Origin(*msgstore.Record) error { return nil }

// Settle implements records.Handler.
func (r *replayer) Settle(owner records.Owner, from, to uint64, left leaving.Note) error {
	if l := r.findLane(owner); l != nil {
		return l.remove(from, to, left, r.tx.release)
	}
	return nil
}

// Purge implements records.Handler.
func (r *replayer) Purge(owner records.Owner, from uint64, left leaving.Note) error {
	if l := r.findLane(owner); l != nil {
		return l.purge(from, left)
	}
	return nil
}

// Rewind implements records.Handler. A message that is not kept was transient, or
// left with no record on a full disk, and is then still in its first place.
func (r *replayer) Rewind(owner records.Owner, first uint64, plan qindex.Plan) (err error) {
	if l := r.findLane(owner); l != nil {
		_, err = l.Rewind(first, plan, nil)
	}
	return err
}

func entryOf(record *msgstore.Record, m *envelope.Envelope, ref msgstore.Ref) qindex.Entry {
	return qindex.Entry{Addr: uint64(record.Addr), Size: record.Size, BodySize: uint32(len(m.Body)), Volatile: ref.Volatile}.WithTag(ref.Tag)
}

func (r *replayer) reportDamagedMessage(record *msgstore.Record) {
	refs := record.AppendRefs(nil)
	if len(refs) == 0 { // it would have vanished anyway
		return
	}
	refs = slices.DeleteFunc(refs, func(ref msgstore.Ref) bool {
		owner := records.Owner(ref.Owner)
		l := r.findLane(owner)
		numberIsUsed := l != nil && ref.Seq < l.Next()
		return owner.Queue() == 0 || numberIsUsed
	})
	if len(refs) == 0 { // the damage has taken its references too
		r.lost.Add(1)
		r.drops.Record(0, drops.Damaged, 1, func() []any {
			return []any{"queue", "unknown", "segment", record.Addr.Segment(), "offset", record.Addr.Offset(), "reason", "the record's checksum is wrong"}
		})
	}
	for _, ref := range refs {
		id := records.Owner(ref.Owner).Queue()
		q := r.queues[id]
		if q == nil || q.replica == nil {
			r.reportLost(id, record.Addr, 1, "the record's checksum is wrong")
			continue
		}
		// The queue has dropped nothing while another replica has the message.
		q.replica.damaged.Store(true)
		r.lost.Add(1)
		r.log.Error("a replica lacks a damaged message", "queue", r.options.Name(id), "segment", record.Addr.Segment(), "offset", record.Addr.Offset())
	}
}

// Recovered implements msgstore.Index.
func (r *replayer) Recovered(w *msgstore.Writer) error {
	r.tx.writer = w
	for _, id := range slices.Sorted(maps.Keys(r.queues)) {
		q := r.queues[id]
		for _, l := range q.lanes {
			l.Recovered(r.crashed)
			l.next = l.Next()
		}
		if r.crashed && q.replica != nil { // applying is not logged, so these may have been delivered too
			q.replica.lane.SuspectBelow(q.replica.log.TailSeq())
		}
		q.account()
		if q.sweeping() {
			r.sweepLater(q)
		}
	}
	return nil
}
