package repair

import (
	"fmt"
	"math"

	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// tail reads the records after the checkpoint. It is a records.Handler.
type tail struct {
	*Plan
	decoder records.Decoder
	refs    []msgstore.Ref
	// holes counts the places so far where messages may be hidden.
	holes int
}

func (p *Plan) readTail() error {
	t := &tail{Plan: p}
	t.decoder.Handler = t
	err := p.salvage.Walk(p.position, msgstore.SalvageVisitor{
		Record:   t.read,
		Fault:    t.noteFault,
		Progress: p.options.Progress("reading settlements", p.salvage.Size(p.position)),
	})
	// Every entry that no later one replaced counts as committed, which it is in a group of one.
	for _, l := range p.lanes {
		l.replica.apply(math.MaxUint64)
		l.findRewound(p.position != 0)
	}
	return err
}

func (t *tail) noteFault(fault msgstore.Fault) {
	if fault.Hides && fault.Addr.Segment() >= t.position.Segment() {
		t.holes++
		t.Uncounted = true
		t.uncertainBelow = max(t.uncertainBelow, fault.Addr)
	}
}

func (t *tail) read(_ string, record *msgstore.Record) error {
	if !record.Damaged && t.decoder.Decode(record) == nil {
		return nil
	}
	switch role := records.RoleOf(record.Kind); {
	case role == records.Message:
		t.noteUnreadable(record)
	case role == records.Spare:
	case role == records.Revival:
		t.Uncounted = true
	case role == records.Removal || record.Damaged:
		t.uncertainBelow = max(t.uncertainBelow, record.Addr)
	default:
		return fmt.Errorf("the record at %v is of kind %d, and this release cannot carry it over", record.Addr, record.Kind)
	}
	return nil
}

func (t *tail) noteUnreadable(message *msgstore.Record) {
	for _, ref := range message.AppendRefs(nil) {
		if l := t.lane(records.Owner(ref.Owner)); l != nil && !ref.Volatile {
			l.missing.Add(ref.Seq, ref.Seq+1)
		}
	}
	t.holes++ // its references are a guess
}

func (t *tail) Message(record *msgstore.Record, _ *envelope.Envelope) error {
	t.refs = record.AppendRefs(t.refs[:0])
	for _, ref := range t.refs {
		l := t.lane(records.Owner(ref.Owner))
		if l == nil {
			continue
		}
		// Without a checkpoint, a gap is more often what GC has freed.
		if l.holes != t.holes && t.position != 0 {
			l.missing.Add(l.next, ref.Seq)
		}
		l.next = ref.Seq + 1
		l.holes = t.holes
		if !ref.Volatile {
			l.nextDurable = ref.Seq + 1
		}
		if record.Kind == records.KindReplicated {
			l.replica.stage(ref.Seq)
		}
	}
	return nil
}

func (t *tail) Copy(record *msgstore.Record, _ msgstore.Location, _ *envelope.Envelope) error {
	t.noteCopy(record.Addr)
	return nil
}

func (*tail) Origin(*msgstore.Record) error { return nil }

func (t *tail) Settle(owner records.Owner, from, to uint64, left leaving.Note) error {
	if l := t.lanes[owner]; l != nil {
		l.noteRemoval(from, min(to, l.nextDurable), left)
	}
	return nil
}

func (t *tail) Purge(owner records.Owner, from uint64, left leaving.Note) error {
	return t.Settle(owner, from, math.MaxUint64, left)
}

func (t *tail) Rewind(owner records.Owner, first uint64, plan qindex.Plan) error {
	if l := t.lane(owner); l != nil {
		l.noteRewind(first, plan)
		l.next = first + plan.Span()
		l.nextDurable = l.next
	}
	return nil
}

// replicaOf returns one that is thrown away if its queue no longer exists.
func (t *tail) replicaOf(group uint64) *replica {
	owner := records.OwnerOf(group, 0)
	if l := t.lane(owner); l != nil {
		return &l.replica
	}
	return &newLane(owner).replica
}

func (t *tail) Entry(group uint64, e raftlog.Entry) error {
	if e.HasCommand(group) {
		if _, ok := queuemachine.DecodeCommand(e.Data); !ok {
			return records.ErrUndecodable
		}
	}
	t.replicaOf(group).append(e)
	return nil
}

func (t *tail) Progress(group uint64, p raftlog.Progress) error {
	t.replicaOf(group).apply(p.Applied)
	return nil
}

func (t *tail) Prune(group uint64, settled *queuemachine.Command) error {
	return t.replicaOf(group).machine.Settle(settled)
}

func (t *tail) Install(group uint64, _ raftlog.Progress, outline *queuemachine.Outline) error {
	r := t.replicaOf(group)
	r.log = raftlog.Log{Group: group, NextSeq: outline.NextSeq}
	r.staged = queuemachine.Range{}
	r.machine.Restore(outline.State)
	return r.machine.Settle(&outline.Settled)
}
