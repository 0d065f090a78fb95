package ledger

import (
	"slices"

	"github.com/siltmq/siltmq/internal/varint"
	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// replayReplica takes the records that only replicas write. The messages of an
// entry come just before it, in the same flush.
func (c *recovery) replayReplica(record *msgstore.Record) (ok bool, err error) {
	if record.Kind == KindReplicated {
		var m Message
		if c.refs = record.AppendRefs(c.refs[:0]); !m.Decode(record.Payload) || len(c.refs) != 1 {
			return false, nil
		}
		c.staged = append(c.staged, entryOf(record, &m, c.refs[0]))
		return true, nil
	}
	in := varint.NewReader(record.Payload)
	r := c.queue(in.Uint()).makeReplica()
	switch record.Kind {
	case KindEntry:
		e := Entry{in.Uint(), in.Uint(), uint8(in.Uint()), slices.Clone(in.Rest())}
		r.truncate(e.Index)
		for r.lastIndex()+1 < e.Index { // a damaged record was here
			r.damaged.Store(true)
			r.pending = append(r.pending, pendingEntry{Entry: Entry{Index: r.lastIndex() + 1, Term: e.Term}, firstSeq: r.tailSeq()})
		}
		r.pending, c.staged = append(r.pending, pendingEntry{e, r.tailSeq(), c.staged}), nil
	case KindProgress:
		p := readProgress(&in)
		_, err = r.apply(p.Applied, nil)
		r.progress = p
	case KindPrune:
		command, whole := decodeCommand(in.Rest())
		return whole, r.settle(&command)
	case KindInstall:
		return r.install(readProgress(&in), in.Rest())
	}
	return !in.Failed(), err
}

// replayDamagedReplica marks the replica that a damaged record probably belongs to.
func (c *recovery) replayDamagedReplica(record *msgstore.Record) {
	in := varint.NewReader(record.Payload)
	id := in.Uint()
	if record.Kind == KindReplicated {
		c.staged = append(c.staged, qindex.Entry{})
		for _, ref := range record.AppendRefs(nil) {
			id = Owner(ref.Owner).Queue()
			c.reportLost(id, record.Addr, "the record's checksum is wrong")
		}
	} else {
		c.log.Error("a damaged Raft record was skipped", "queue", c.options.Name(id), "segment", record.Addr.Segment(), "offset", record.Addr.Offset())
	}
	q := c.queues[id]
	if q == nil || q.replica == nil {
		for _, q := range c.queues { // it could be any
			if q.replica != nil {
				q.replica.damaged.Store(true)
			}
		}
		return
	}
	r := q.replica
	if r.damaged.Store(true); record.Kind == KindEntry { // keep its messages, in an entry that does nothing else
		e := Entry{Index: r.lastIndex() + 1, Term: r.progress.Term}
		if id != 0 {
			e.Data = new(Command).append(nil)
		}
		r.pending, c.staged = append(r.pending, pendingEntry{e, r.tailSeq(), c.staged}), nil
	}
}
