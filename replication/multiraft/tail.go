package multiraft

import (
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// tail is the raft.Storage of a group: its stored entries that are in memory.
// The ledger has the unapplied ones too.
type tail struct {
	group *Group
	// beforeIndex and beforeTerm name the entry that entries follow.
	beforeIndex, beforeTerm uint64
	entries                 []*pb.Entry
	bytes                   int
}

// entryOverhead is about the memory that an entry takes beyond its data.
const entryOverhead = 128

func sizeOf(e *pb.Entry) int { return len(e.Data) + entryOverhead }

func (t *tail) last() uint64 { return t.beforeIndex + uint64(len(t.entries)) }

func (t *tail) InitialState() (*pb.HardState, *pb.ConfState, error) {
	g := t.group
	return &pb.HardState{Term: new(g.term), Vote: new(g.vote), Commit: new(g.commit)}, g.members.confState(), nil
}

func (t *tail) Entries(lo, hi, maxSize uint64) ([]*pb.Entry, error) {
	if lo <= t.beforeIndex {
		return nil, raft.ErrCompacted
	}
	if hi > t.last()+1 {
		return nil, raft.ErrUnavailable
	}
	entries := t.entries[lo-t.beforeIndex-1 : hi-t.beforeIndex-1]
	n := 0
	size := uint64(0)
	for ; n < len(entries); n++ {
		size += uint64(t.group.fullSize(entries[n]))
		if size > maxSize && n > 0 {
			break
		}
	}
	return append([]*pb.Entry(nil), entries[:n]...), nil
}

func (t *tail) Term(index uint64) (uint64, error) {
	switch {
	case index < t.beforeIndex:
		return 0, raft.ErrCompacted
	case index == t.beforeIndex:
		return t.beforeTerm, nil
	case index > t.last():
		return 0, raft.ErrUnavailable
	}
	return t.entries[index-t.beforeIndex-1].GetTerm(), nil
}

func (t *tail) LastIndex() (uint64, error)  { return t.last(), nil }
func (t *tail) FirstIndex() (uint64, error) { return t.beforeIndex + 1, nil }

// Snapshot holds only the outline. The bodies follow when it is sent.
func (t *tail) Snapshot() (*pb.Snapshot, error) {
	g := t.group
	tx := g.engine.ledger.Begin()
	p := tx.Progress(g.spec.Replica)
	outline := tx.Outline(g.spec.Replica)
	if _, err := tx.Commit(); err != nil {
		return nil, raft.ErrSnapshotTemporarilyUnavailable
	}
	return &pb.Snapshot{
		Data:     append(varint.Append(nil, uint64(g.members.size)), outline...),
		Metadata: &pb.SnapshotMetadata{Index: new(p.Applied), Term: new(p.AppliedTerm), ConfState: g.members.confState()},
	}, nil
}

// append adds entries, in place of any that have their indexes or later ones.
func (t *tail) append(entries []*pb.Entry) {
	for _, e := range entries {
		for t.last() >= e.GetIndex() && len(t.entries) > 0 {
			t.bytes -= sizeOf(t.entries[len(t.entries)-1])
			t.entries = t.entries[:len(t.entries)-1]
		}
		t.entries = append(t.entries, e)
		t.bytes += sizeOf(e)
	}
}

// trim forgets entries up to index, for as long as more than keep bytes remain.
func (t *tail) trim(index uint64, keep int) {
	for len(t.entries) > 0 && t.beforeIndex < index && t.bytes > keep {
		first := t.entries[0]
		t.beforeIndex = first.GetIndex()
		t.beforeTerm = first.GetTerm()
		t.bytes -= sizeOf(first)
		t.entries[0] = nil
		t.entries = t.entries[1:]
	}
	t.group.dropPending(t.beforeIndex)
	t.group.forgetBundles(t.beforeIndex)
	if invariant.Enabled {
		t.checkBytes()
	}
}

// toLogEntries converts Raft's entries to those of the log. They share their data.
func toLogEntries(entries []*pb.Entry) []raftlog.Entry {
	converted := make([]raftlog.Entry, len(entries))
	for i, e := range entries {
		converted[i] = raftlog.Entry{Index: e.GetIndex(), Term: e.GetTerm(), Type: uint8(e.GetType()), Data: e.Data}
	}
	return converted
}

// fromLogEntries converts the log's entries to Raft's, and marks those that are incomplete.
func fromLogEntries(entries []raftlog.Entry) []*pb.Entry {
	converted := make([]*pb.Entry, len(entries))
	for i, e := range entries {
		converted[i] = &pb.Entry{Index: new(e.Index), Term: new(e.Term), Type: pb.EntryType(e.Type).Enum(), Data: e.Data}
		if e.Incomplete {
			converted[i].Data = incompleteData
		}
	}
	return converted
}
