package ledger

import (
	"errors"

	"github.com/siltmq/siltmq/internal/drops"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// ErrLost reports a taken message that cannot be read. The caller settles it.
var ErrLost = errors.New("the message is damaged or was deleted with its queue")

// Read points m at a taken message, until r is next used. A damaged one is
// never returned. In a replica it gives a *MendingError, and otherwise it is
// reported and counted. Read takes q's lock only on an error.
func (q *Queue) Read(r *msgstore.Reader, item *Item, m *Message) error {
	err := q.read(r, item, m)
	if err == nil {
		return nil
	}
	damage, damaged := errors.AsType[*msgstore.DamageError](err)
	if !damaged {
		return err
	}
	if q.holds(item) {
		q.ledger.reportLost(q.id, msgstore.Address(item.Addr), 1, damage.Reason)
	}
	return ErrLost
}

// Look is Read for a message that may have left meanwhile. It reports no loss,
// and leaves that to the delivery of a damaged one.
func (q *Queue) Look(r *msgstore.Reader, item *Item, m *Message) (found bool, err error) {
	err = q.read(r, item, m)
	if err != nil && (isDamage(err) || errors.Is(err, ErrLost)) {
		return false, nil
	}
	return err == nil, err
}

func (q *Queue) read(r *msgstore.Reader, item *Item, m *Message) (err error) {
	var payload []byte
	if q.replica != nil {
		payload, _, err = q.replica.readQueued(r, &item.Item)
	} else {
		payload, _, err = q.ledger.readMessage(r, &item.Entry)
	}
	if err == nil && !m.Decode(payload) {
		return &msgstore.DamageError{Addr: msgstore.Address(item.Addr), Reason: "the record is not a message"}
	}
	return err
}

func isDamage(err error) bool {
	_, is := errors.AsType[*msgstore.DamageError](err)
	return is
}

// holds reports whether a message is still in the queue. It takes the lock.
func (q *Queue) holds(item *Item) bool {
	q.Lock()
	defer q.Unlock()
	return !q.dropped && q.lane(item.Priority).Queued(item.Seq)
}

// reportLost accounts for count messages that a queue has lost to damage at or
// after addr. It may be called under any of the ledger's locks.
func (l *Ledger) reportLost(queue uint64, addr msgstore.Address, count int64, reason string) {
	l.lost.Add(count)
	l.drops.Record(queue, drops.Damaged, count, func() []any {
		return []any{"queue", l.options.Name(queue), "segment", addr.Segment(), "offset", addr.Offset(), "reason", reason}
	})
}

// heal rebuilds index entries from the records, which carry all that is in them.
func (l *Ledger) heal(fault qindex.Fault, entries []qindex.Entry) error {
	queue := Owner(fault.ID).Queue()
	var refs []msgstore.Ref
	var m Message
	visit := func(record *msgstore.Record) bool {
		refs = record.AppendRefs(refs[:0])
		for _, ref := range refs {
			if ref.Owner != fault.ID || ref.Seq < fault.From {
				continue
			}
			// A replica's numbers are used again after a change of leader, and the last use counts.
			unsure := record.Damaged || record.Kind != KindMessage
			i := ref.Seq - fault.From
			if i >= uint64(len(entries)) {
				return unsure
			}
			if record.Kind == KindCopy {
				l.healFromCopy(&entries[i], record, ref)
				return true
			}
			if !m.Decode(record.Payload) {
				m.Body = nil // damaged, which delivery will report
			}
			entries[i] = entryOf(record, &m, ref)
			if i == uint64(len(entries))-1 {
				return unsure
			}
		}
		return true
	}
	err := l.store.View(func(r *msgstore.Reader) error { return r.Scan(msgstore.Address(fault.After), visit) })
	if errors.Is(err, msgstore.ErrDamaged) && l.store.Err() == nil {
		l.log.Error("a rebuilt index may lack messages, because the log is damaged too", "queue", l.options.Name(queue), "error", err)
	} else if err != nil {
		return err
	}
	l.checkHealed(fault, entries)
	l.rebuilt.Add(1)
	l.log.Warn("rebuilt damaged or missing index blocks from the log", "queue", l.options.Name(queue), "file", fault.Path, "from", fault.From)
	return nil
}

// healFromCopy makes e the entry of the damaged record that a copy stands for,
// which may not have been found itself.
func (l *Ledger) healFromCopy(e *qindex.Entry, record *msgstore.Record, ref msgstore.Ref) {
	var m Message
	damaged, payload, ok := DecodeCopy(record.Payload)
	if !ok || record.Damaged || !m.Decode(payload) {
		return
	}
	if current, _ := l.mending.copyOf(damaged.Addr); current == record.Location {
		*e = qindex.Entry{Addr: uint64(damaged.Addr), Size: damaged.Size, BodySize: uint32(len(m.Body))}.WithTag(ref.Tag)
	}
}

// checkHealed marks a replica as damaged if its rebuilt index lacks a message
// that is queued. Nothing is left to name that message by, so only a rebuild
// brings it back. An index heals under its queue's lock.
func (l *Ledger) checkHealed(fault qindex.Fault, entries []qindex.Entry) {
	found, isReplica := l.replicas.Load(Owner(fault.ID).Queue())
	if !isReplica {
		return
	}
	r := found.(*Replica)
	for i := range entries {
		if entries[i].Addr == 0 && r.lane.Queued(fault.From+uint64(i)) {
			r.damaged.Store(true)
		}
	}
}
