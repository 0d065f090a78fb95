package ledger

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/drops"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// recovery is the ledger as its store sees it: a msgstore.Index.
type recovery struct {
	*Ledger
	crashed bool
	refs    []msgstore.Ref
	// staged holds the messages of the Raft entry that is next in the log.
	staged  []qindex.Entry
	guesses []stagedGuess

	// Used only while checkpointing.
	published       publishedLanes
	publishedCopies []byte
	unpublished     *snapshot // the last one, unless it was published
	strayFiles      bool      // there may be index files that no published snapshot knows
}

var errUndecodable = errors.New("its checksum is right, but it cannot be decoded")

func (r *recovery) Restore(state []byte, clean bool) error {
	r.crashed = !clean
	lanes, copies, ok := readState(state)
	if !ok || !r.mending.restoreCopies(copies) {
		return fmt.Errorf("the checkpoint is %w: its list of queues or its table of copies cannot be decoded", msgstore.ErrDamaged)
	}
	for _, stored := range lanes {
		q := r.queue(stored.owner.Queue())
		if len(stored.index) > 0 {
			index, err := qindex.Restore(&r.indexes, uint64(stored.owner), stored.index)
			if err != nil {
				return fmt.Errorf("the checkpoint is %w: queue %s: %w", msgstore.ErrDamaged, r.options.Name(q.id), err)
			}
			q.addLane(stored.owner.Priority(), index)
		}
		if len(stored.replica) > 0 && !q.makeReplica().restore(stored.replica) {
			return fmt.Errorf("the checkpoint is %w: a replica's state cannot be decoded", msgstore.ErrDamaged)
		}
	}
	return nil
}

// find returns a lane, if it has ever held a message.
func (r *recovery) find(owner Owner) *lane {
	if q := r.queues[owner.Queue()]; q != nil {
		return q.lane(owner.Priority())
	}
	return nil
}

func (r *recovery) Replay(w *msgstore.Writer, record *msgstore.Record) (err error) {
	r.tx.writer = w
	ok := false
	switch {
	case record.Damaged && record.Kind == KindReplicated:
		r.stageDamaged(record)
		return nil
	case record.Damaged && record.Kind == KindCopy:
		return nil // the message is fetched again
	case record.Damaged && record.Kind > KindReplicated:
		r.replayDamagedRaft(record)
		return nil
	case record.Damaged:
		r.reportDamaged(record)
		return nil
	case record.Kind == KindMessage || record.Kind == KindCaughtUp:
		ok, err = r.replayMessage(record)
	case record.Kind >= KindReplicated && record.Kind <= KindInstall:
		ok, err = r.replayReplica(record)
	case record.Kind == KindCopy:
		ok, err = r.replayCopy(record)
	case record.Kind == KindSettle:
		ok = DecodeSettle(record.Payload, func(owner Owner, from, to uint64) {
			if l := r.find(owner); l != nil && err == nil {
				err = l.Remove(from, to, r.tx.release)
			}
		})
	case record.Kind == KindPurge:
		ok = DecodePurge(record.Payload, func(owner Owner, from uint64) {
			if l := r.find(owner); l != nil && err == nil {
				err = l.Purge(from)
			}
		})
	}
	if !ok {
		return errUndecodable
	}
	return err
}

func (r *recovery) replayMessage(record *msgstore.Record) (bool, error) {
	var m Message
	if !m.Decode(record.Payload) {
		return false, nil
	}
	r.refs = record.AppendRefs(r.refs[:0])
	for _, ref := range r.refs {
		owner := Owner(ref.Owner)
		l := r.find(owner)
		if l == nil {
			l = r.queue(owner.Queue()).addLane(owner.Priority(), nil)
		}
		if ref.Seq < l.Next() {
			return false, nil
		}
		if record.Kind == KindCaughtUp {
			if err := l.SkipTo(ref.Seq, r.tx.release); err != nil {
				return true, err
			}
		}
		for l.Next() < ref.Seq { // volatile or damaged messages were here
			l.Append(qindex.Entry{})
		}
		l.Append(entryOf(record, &m, ref))
	}
	return true, nil
}

func entryOf(record *msgstore.Record, m *Message, ref msgstore.Ref) qindex.Entry {
	return qindex.Entry{Addr: uint64(record.Addr), Size: record.Size, BodySize: uint32(len(m.Body)), Volatile: ref.Volatile}.WithTag(ref.Tag)
}

func (r *recovery) reportDamaged(record *msgstore.Record) {
	if !IsMessage(record.Kind) {
		r.log.Error("a damaged record was skipped; messages that it removed may be delivered again",
			"segment", record.Addr.Segment(), "offset", record.Addr.Offset())
		return
	}
	refs := record.AppendRefs(nil)
	if len(refs) == 0 { // it would have vanished anyway
		return
	}
	refs = slices.DeleteFunc(refs, func(ref msgstore.Ref) bool {
		l := r.find(Owner(ref.Owner))
		return Owner(ref.Owner).Queue() == 0 || l != nil && ref.Seq < l.Next()
	})
	if len(refs) == 0 { // the damage has taken its references too
		r.lost.Add(1)
		r.drops.Record(0, drops.Damaged, 1, func() []any {
			return []any{"queue", "unknown", "segment", record.Addr.Segment(), "offset", record.Addr.Offset(), "reason", "the record's checksum is wrong"}
		})
	}
	for _, ref := range refs {
		id := Owner(ref.Owner).Queue()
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

func (r *recovery) Recovered(w *msgstore.Writer) error {
	r.tx.writer = w
	for _, id := range slices.Sorted(maps.Keys(r.queues)) {
		q := r.queues[id]
		for _, l := range q.lanes {
			l.Recovered(r.crashed)
			l.next = l.Next()
		}
		if r.crashed && q.replica != nil { // applying is not logged, so these may have been delivered too
			q.replica.lane.SuspectBelow(q.replica.tailSeq())
		}
		q.account()
		if q.sweeping() {
			r.sweepLater(q)
		}
	}
	return nil
}
