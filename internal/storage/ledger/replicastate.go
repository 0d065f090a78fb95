package ledger

import (
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/qindex"
)

// replicaState marks, in a checkpoint, the owner of a Replica's state. It
// follows that of the queue's lane.
const replicaState Owner = 1 << 63

func (r *Replica) appendSessions(dst []byte) []byte {
	dst = varint.Append(dst, r.nextSeq, r.turn.generation, r.turn.seq, uint64(len(r.sessions)))
	for _, node := range slices.Sorted(maps.Keys(r.sessions)) {
		s := r.sessions[node]
		dst = varint.Append(dst, node, s.boot, s.last, uint64(len(s.refused)))
		for _, refusal := range s.refused {
			dst = appendInts(varint.Append(dst, refusal.seq), refusal.messages)
		}
	}
	return dst
}

func readSessions(r *varint.Reader) (nextSeq uint64, last turn, sessions map[uint64]*session) {
	nextSeq = r.Uint()
	last = turn{generation: r.Uint(), seq: r.Uint()}
	sessions = map[uint64]*session{}
	for range r.Count(4) {
		node := r.Uint()
		s := &session{boot: r.Uint(), last: r.Uint()}
		for range r.Count(2) {
			s.refused = append(s.refused, refusal{seq: r.Uint(), messages: readInts(r)})
		}
		sessions[node] = s
	}
	return nextSeq, last, sessions
}

func (r *Replica) restoreSessions(in *varint.Reader) {
	var last turn
	r.nextSeq, last, r.sessions = readSessions(in)
	r.setTurn(last)
}

func (r *Replica) appendState(dst []byte) []byte {
	dst = r.appendSessions(r.progress.append(dst))
	dst = varint.Append(dst, varint.Bool(r.damaged.Load()), uint64(len(r.pending)))
	for i := range r.pending {
		p := &r.pending[i]
		dst = varint.Append(appendBytes(varint.Append(dst, p.Term, uint64(p.Type)), p.Data), uint64(len(p.messages)))
		for _, m := range p.messages {
			dst = varint.Append(dst, m.Addr, uint64(m.Size), uint64(m.BodySize), m.Tag())
		}
	}
	return dst
}

func (r *Replica) restore(state []byte) bool {
	in := varint.NewReader(state)
	r.progress = readProgress(&in)
	r.restoreSessions(&in)
	r.damaged.Store(in.Bool())
	for range in.Count(4) {
		p := pendingEntry{Entry: Entry{Index: r.lastIndex() + 1, Term: in.Uint(), Type: uint8(in.Uint()), Data: slices.Clone(in.Bytes())}, firstSeq: r.tailSeq()}
		for range in.Count(4) {
			p.messages = append(p.messages, qindex.Entry{Addr: in.Uint(), Size: uint32(in.Uint()), BodySize: uint32(in.Uint())}.WithTag(in.Uint()))
		}
		r.pending = append(r.pending, p)
	}
	return !in.Failed()
}
