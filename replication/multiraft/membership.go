package multiraft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// membership is a group's replicas, and how many it should have. Its slices never change.
type membership struct {
	size             int
	voters, learners []uint64
}

func (m membership) all() []uint64 { return slices.Concat(m.voters, m.learners) }

func (m membership) has(id uint64) bool {
	return slices.Contains(m.voters, id) || slices.Contains(m.learners, id)
}

func (m membership) confState() *pb.ConfState {
	return &pb.ConfState{Voters: m.voters, Learners: m.learners, AutoLeave: new(false)}
}

func (m membership) encode() []byte {
	return varint.Append(varint.Append(nil, uint64(m.size), uint64(len(m.voters))), m.all()...)
}

func decodeMembership(b []byte) (m membership) {
	r := varint.NewReader(b)
	m.size = int(r.Int())
	for range r.Count(1) {
		m.voters = append(m.voters, r.Uint())
	}
	for len(r.Rest()) > 0 {
		m.learners = append(m.learners, r.Uint())
	}
	return m
}

// decodeChange decodes a change, and returns nil if m is to ignore it: one that was
// proposed twice must not undo a later one.
func (m membership) decodeChange(encoded []byte) *pb.ConfChange {
	change := new(pb.ConfChange)
	if proto.Unmarshal(encoded, change) != nil {
		return nil
	}
	id := change.GetNodeId()
	var ignored bool
	switch change.GetType() {
	case pb.ConfChangeAddLearnerNode:
		ignored = m.has(id) // it would demote a voter
	case pb.ConfChangeAddNode:
		ignored = !m.has(id) // it would bring back a learner that was removed
	case pb.ConfChangeRemoveNode:
		ignored = slices.Equal(m.voters, []uint64{id}) // it would leave no voter
	}
	if ignored {
		return nil
	}
	return change
}

// after returns the membership that applying entry would leave.
func (m membership) after(entry raftlog.Entry) membership {
	if pb.EntryType(entry.Type) != pb.EntryConfChange {
		return m
	}
	change := m.decodeChange(entry.Data)
	if change == nil {
		return m
	}
	id := change.GetNodeId()
	size := varint.NewReader(change.Context)
	others := func(ids []uint64) []uint64 {
		return slices.DeleteFunc(slices.Clone(ids), func(other uint64) bool { return other == id })
	}
	next := membership{size: int(size.Int()), voters: others(m.voters), learners: others(m.learners)}
	if change.GetType() == pb.ConfChangeAddNode {
		next.voters = append(next.voters, id)
	} else if change.GetType() == pb.ConfChangeAddLearnerNode {
		next.learners = append(next.learners, id)
	}
	return next
}

// leftAloneAt returns the index of the unapplied entry that removes the other
// of two voters, or zero. That entry counts as committed. The other may have
// dropped its replica already, while a crash has taken the commit index here, so
// that no election could ever be held. And it can never be overwritten: only
// this replica can have proposed it, and no other is elected without its vote.
func (m membership) leftAloneAt(self uint64, unapplied []raftlog.Entry) uint64 {
	if len(m.voters) != 2 || !slices.Contains(m.voters, self) {
		return 0
	}
	for _, entry := range unapplied {
		next := m.after(entry)
		if slices.Equal(next.voters, []uint64{self}) {
			return entry.Index
		}
		if len(next.voters) != 2 {
			break
		}
		m = next
	}
	return 0
}
