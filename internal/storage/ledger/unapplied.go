package ledger

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/msgstore"
)

// Unapplied reads back the entries after Applied, as Append was given them. One
// with a damaged message is Incomplete, and the message is wanted.
func (t *Tx) Unapplied(r *Replica) (entries []raftlog.Entry, err error) {
	err = t.ledger.store.View(func(reader *msgstore.Reader) error {
		for i := range r.log.Unapplied {
			e, err := r.readBack(reader, &r.log.Unapplied[i])
			if err != nil {
				return fmt.Errorf("reading Raft entry %d: %w", e.Index, err)
			}
			entries = append(entries, e)
		}
		return nil
	})
	return entries, err
}

func (r *Replica) readBack(reader *msgstore.Reader, p *raftlog.Stored) (raftlog.Entry, error) {
	e := p.Entry
	if !e.HasCommand(r.Group()) {
		return e, nil
	}
	command := varint.AppendBytes(nil, p.Data)
	e.Data = command
	out := exporter{store: r.queue.ledger.store}
	for i := range p.Bodies {
		m := &p.Bodies[i]
		payload, tag, err := r.queue.ledger.readMessage(reader, m)
		damage, damaged := errors.AsType[*msgstore.DamageError](err)
		switch {
		case damaged && m.Addr == 0: // it has no record for a copy to stand for
			r.SetDamaged(true)
		case damaged:
			_ = r.want(p.FirstSeq+uint64(i), locate(m), damage.Reason) // nobody waits here
		case err != nil:
			return e, err
		}
		e.Incomplete = e.Incomplete || damaged
		e.Data = out.append(varint.Append(e.Data, tag), m.Addr, payload)
	}
	if e.Incomplete {
		e.Data = command
	}
	return e, nil
}
