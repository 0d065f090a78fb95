package ledger

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// Holding is what a replica has of a message that another wants. The peer
// protocol carries these values.
type Holding uint8

const (
	// Unsure replicas may have the message, and can tell once they or the asker
	// have applied more.
	Unsure Holding = iota
	// Intact comes with the message.
	Intact
	// DamagedToo replicas stored the message, and cannot read it either.
	DamagedToo
	// Absent replicas do not store the message.
	Absent
	// Settled means that a committed entry removed the message, which the asker has yet to apply.
	Settled
)

// Answer is a replica's reply to a Want.
type Answer struct {
	Holding Holding
	// Tag and Payload are the message's, if it is Intact.
	Tag     uint64
	Payload []byte
}

// Answer looks for a message that another node's replica of a queue wants. The
// replica here need not be open. If its copy is damaged too, it is wanted here as well,
// unless the want is quiet.
func (l *Ledger) Answer(queue uint64, want Want) (Answer, error) {
	r, item, holding, err := l.find(queue, want)
	if err != nil || holding != Intact {
		return Answer{Holding: holding}, err
	}
	answer := Answer{Holding: Intact}
	err = l.store.View(func(reader *msgstore.Reader) error {
		payload, tag, err := l.readMessage(reader, &item.Entry)
		if isDamage(err) && !want.Quiet {
			payload, tag, err = r.readQueued(reader, &item)
		}
		if err != nil {
			return err
		}
		out := exporter{store: l.store}
		sized := varint.NewReader(out.append(nil, item.Addr, payload))
		answer.Tag = tag
		answer.Payload = sized.Bytes()
		return nil
	})
	if _, damaged := errors.AsType[*MendingError](err); damaged || isDamage(err) {
		return Answer{Holding: DamagedToo}, nil
	}
	if !errors.Is(err, ErrLost) {
		return answer, err
	}
	// It cannot be read and is not queued: it is unapplied, or has just left.
	_, again, holding, err := l.find(queue, want)
	if holding == Intact && again.Addr == item.Addr {
		return Answer{Holding: DamagedToo}, err
	}
	return Answer{Holding: Unsure}, err
}

// find returns Intact, with the message's entry, if there is a record to read.
func (l *Ledger) find(queue uint64, want Want) (r *Replica, item qindex.Item, holding Holding, err error) {
	w := l.store.Lock()
	defer w.Unlock()
	q := l.queues[queue]
	if q == nil || q.replica == nil {
		return nil, item, Absent, nil
	}
	q.Lock()
	defer q.Unlock()
	r = q.replica
	item.Seq = want.Seq
	if want.Seq < r.lane.Next() {
		item.Entry, holding, err = r.findCommitted(want)
	} else {
		item.Entry, holding = r.findUnapplied(want)
	}
	// A replica that has lost entries may have numbered its messages wrongly.
	if holding == Intact && r.Damaged() && item.Size != want.Size {
		holding = Absent
	}
	return r, item, holding, err
}

// Numbers are used again when a new leader replaces entries, so two replicas
// mean the same message only if both know it to be committed, or if both have
// an entry of one term at or after it: up to there, each log is that term's leader's.

func (r *Replica) findCommitted(want Want) (qindex.Entry, Holding, error) {
	sameTerm := r.log.Progress.AppliedTerm == want.Term && want.Seq < r.log.NextSeq
	if !want.Applied && !sameTerm {
		return qindex.Entry{}, Unsure, nil
	}
	e, err := r.queuedAt(want.Seq)
	switch {
	case err != nil:
		return e, Unsure, err
	case e.Addr != 0:
		return e, Intact, nil
	case !want.Applied:
		return e, Settled, nil
	case r.log.Progress.Applied > want.Index && !r.Damaged():
		return e, Settled, nil
	}
	return e, Absent, nil
}

func (r *Replica) findUnapplied(want Want) (qindex.Entry, Holding) {
	at, e := r.log.Find(want.Seq)
	if e == nil {
		return qindex.Entry{}, Absent
	}
	sameTerm := slices.ContainsFunc(r.log.Unapplied[at:], func(p raftlog.Stored) bool { return p.Term == want.Term })
	switch {
	case sameTerm && e.Addr == 0:
		return *e, DamagedToo
	case sameTerm:
		return *e, Intact
	case want.Applied && r.log.Unapplied[at].Term < want.Term && e.Size == want.Size:
		return *e, Unsure // a later leader may have kept this entry, or replaced it
	case want.Applied && r.log.Unapplied[at].Term > want.Term:
		return *e, Unsure // the asker has it from a snapshot that is not yet installed
	}
	return *e, Absent
}
