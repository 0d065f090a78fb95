package ledger

import (
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/msgstore"
)

// replayReplica takes the records that only replicas write. The messages of an
// entry come just before it, in the same flush.
func (c *recovery) replayReplica(record *msgstore.Record) (ok bool, err error) {
	if record.Kind == KindReplicated {
		var m Message
		c.refs = record.AppendRefs(c.refs[:0])
		if !m.Decode(record.Payload) || len(c.refs) != 1 {
			return false, nil
		}
		c.staged = append(c.staged, entryOf(record, &m, c.refs[0]))
		return true, nil
	}
	in := varint.NewReader(record.Payload)
	r := c.queue(in.Uint()).makeReplica()
	switch record.Kind {
	case KindEntry:
		e := Entry{Index: in.Uint(), Term: in.Uint(), Type: uint8(in.Uint()), Data: slices.Clone(in.Rest())}
		r.truncate(e.Index)
		for r.lastIndex()+1 < e.Index { // a damaged record was here
			r.damaged.Store(true)
			r.pending = append(r.pending, pendingEntry{Entry: Entry{Index: r.lastIndex() + 1, Term: e.Term}, firstSeq: r.tailSeq()})
		}
		c.addEntry(r, e)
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

// stageDamaged keeps the place of a damaged message in the entry that follows,
// so that a copy can stand for it.
func (c *recovery) stageDamaged(record *msgstore.Record) {
	var m Message
	if !m.Decode(record.Payload) {
		m.Body = nil
	}
	guess := stagedGuess{at: len(c.staged)}
	if refs := record.AppendRefs(nil); len(refs) == 1 {
		guess.ref = refs[0]
	}
	c.tx.writer.Retain(record.Location)
	c.staged = append(c.staged, entryOf(record, &m, msgstore.Ref{}))
	c.guesses = append(c.guesses, guess)
}

// stagedGuess is the reference that a damaged message in staged seems to have.
type stagedGuess struct {
	at  int
	ref msgstore.Ref
}

// addEntry appends an entry, with the staged messages, to a replica's log.
func (c *recovery) addEntry(r *Replica, e Entry) {
	p := pendingEntry{Entry: e, firstSeq: r.tailSeq(), messages: c.staged}
	for _, guess := range c.guesses {
		m := &p.messages[guess.at]
		seq := p.firstSeq + uint64(guess.at)
		// A reference is believed if the parts that can be checked are right.
		if guess.ref.Owner == uint64(r.lane.owner) && guess.ref.Seq == seq {
			*m = m.WithTag(guess.ref.Tag)
		}
		_ = r.want(seq, locate(m), "the record's checksum is wrong") // nobody waits here
	}
	r.pending = append(r.pending, p)
	c.staged = nil
	c.guesses = nil
}

// replayDamagedRaft marks the replica that a damaged Raft record probably belongs to.
func (c *recovery) replayDamagedRaft(record *msgstore.Record) {
	in := varint.NewReader(record.Payload)
	id := in.Uint()
	if record.Kind == KindCaughtUp { // a snapshot skips numbers, so this message's cannot be checked
		id = math.MaxUint64
		for _, ref := range record.AppendRefs(nil) {
			id = Owner(ref.Owner).Queue()
		}
	}
	c.log.Error("a damaged Raft record was skipped", "queue", c.options.Name(id), "segment", record.Addr.Segment(), "offset", record.Addr.Offset())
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
	r.damaged.Store(true)
	if record.Kind == KindEntry { // keep its messages, in an entry that does nothing else
		e := Entry{Index: r.lastIndex() + 1, Term: r.progress.Term}
		if id != 0 {
			e.Data = new(Command).append(nil)
		}
		c.addEntry(r, e)
	}
}
