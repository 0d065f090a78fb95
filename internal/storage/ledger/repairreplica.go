package ledger

import (
	"fmt"

	"github.com/siltmq/siltmq/msgstore"
	"github.com/siltmq/siltmq/qindex"
)

// salvagedLog follows a replica's Raft log, for the removals in it. A repair
// takes every entry that no later one replaced as committed, which it is in a
// group of one.
type salvagedLog struct {
	// uncommitted entries may yet be replaced, and their numbers used again.
	uncommitted []salvagedEntry
	// tail follows the messages of the last entry.
	tail uint64
	// staged spans the messages of the entry that is next in the log.
	staged Range
}

type salvagedEntry struct {
	index, firstSeq uint64
	removed         []Range
	generation      uint64 // of its turn, if it is one
}

// restoreReplica takes the unapplied entries from a checkpoint, after the lane's own state.
func (r *Repair) restoreReplica(owner Owner, state []byte) bool {
	saved := &Replica{queue: &Queue{id: owner.Queue()}, lane: &lane{Index: qindex.New(nil, uint64(owner))}}
	if !saved.restore(state) {
		return false
	}
	l := r.lane(owner)
	if l == nil {
		return true
	}
	l.log.tail = saved.nextSeq
	l.turn = saved.turn
	for i := range saved.pending {
		p := &saved.pending[i]
		var c Command
		if p.hasCommand(owner.Queue()) {
			c, _ = decodeCommand(p.Data)
		}
		l.log.staged = Range{From: p.firstSeq, To: p.firstSeq + uint64(len(p.messages))}
		l.log.add(p.Index, &c)
	}
	if l.log.tail > l.next {
		l.unapplied.Add(l.next, l.log.tail)
		l.next = l.log.tail
	}
	return true
}

func (g *salvagedLog) stage(seq uint64) {
	if g.staged.From == g.staged.To || seq != g.staged.To {
		g.staged.From = seq
	}
	g.staged.To = seq + 1
}

// add takes an entry, whose messages were staged. Where records are lost, a
// purge reaches less far than it did, and never further.
func (g *salvagedLog) add(index uint64, c *Command) {
	for n := len(g.uncommitted); n > 0 && g.uncommitted[n-1].index >= index; n-- {
		g.tail = g.uncommitted[n-1].firstSeq
		g.uncommitted = g.uncommitted[:n-1]
	}
	e := salvagedEntry{index: index, firstSeq: g.tail}
	if g.staged.From < g.staged.To {
		e.firstSeq = g.staged.From
		g.tail = g.staged.To
	}
	g.staged = (Range{})
	if c != nil {
		e.removed = c.Gone()
		e.generation = c.Turn
		if c.Purge && c.PurgeFrom < e.firstSeq {
			e.removed = append(e.removed, Range{From: c.PurgeFrom, To: e.firstSeq})
		}
	}
	g.uncommitted = append(g.uncommitted, e)
}

// commit settles what the entries up to index remove.
func (l *salvagedLane) commit(index uint64) {
	for g := &l.log; len(g.uncommitted) > 0 && g.uncommitted[0].index <= index; g.uncommitted = g.uncommitted[1:] {
		e := &g.uncommitted[0]
		l.settle(e.removed)
		if e.generation > l.turn.generation {
			l.turn = turn{generation: e.generation, seq: e.firstSeq}
		}
	}
}

func (l *salvagedLane) settle(removed []Range) {
	for _, gone := range removed {
		l.settled.Add(gone.From, gone.To)
	}
}

// noteRaft takes an intact record that is no message, settlement or purge.
func (r *Repair) noteRaft(record *msgstore.Record) error {
	decoded, ok := DecodeRaft(record.Kind, record.Payload)
	if !ok {
		return fmt.Errorf("the record at %v is of kind %d, and this release cannot carry it over", record.Addr, record.Kind)
	}
	l := r.lane(ownerOf(decoded.Queue, 0))
	if l == nil {
		return nil
	}
	switch record.Kind {
	case KindEntry:
		l.log.add(decoded.Entry.Index, decoded.Command)
	case KindProgress:
		l.commit(decoded.Progress.Applied)
	case KindInstall:
		l.log = salvagedLog{tail: decoded.NextSeq}
		l.turn = decoded.turn
		fallthrough
	case KindPrune:
		l.settle(decoded.Command.Gone())
	}
	return nil
}
