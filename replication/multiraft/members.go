package multiraft

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// proposeChange proposes one change of members. Raft ignores it while another is under way.
func (g *Group) proposeChange(step pb.ConfChangeType, id uint64, size int) {
	_ = g.node.ProposeConfChange(&pb.ConfChange{Type: step.Enum(), NodeId: new(id), Context: varint.Append(nil, uint64(size))})
	g.wake()
}

// Add asks for a replica on a node, and raises the number that the group is to
// have. It does nothing unless this replica leads and no other change is under way.
func (g *Group) Add(id uint64) {
	g.do(func() {
		if g.leading != 0 && !g.members.has(id) {
			g.proposeChange(pb.ConfChangeAddLearnerNode, id, max(g.members.size, len(g.members.all())+1))
		}
	})
}

// Remove asks for another node's replica to go, and lowers the number that the group
// is to have. It does nothing unless this replica leads and no other change is under way.
func (g *Group) Remove(id uint64) {
	g.do(func() {
		if g.leading != 0 && g.members.has(id) && id != g.engine.id {
			g.proposeChange(pb.ConfChangeRemoveNode, id, len(g.members.all())-1)
		}
	})
}

// rearrange takes the next step towards the replicas that the Machine wants,
// and reports whether there was one.
func (g *Group) rearrange() bool {
	e := g.engine
	m := g.members
	wanted := g.spec.Machine.Place(m.all(), m.size)
	for _, id := range m.all() {
		if !slices.Contains(wanted, id) && id != e.id {
			g.proposeChange(pb.ConfChangeRemoveNode, id, m.size)
			return true
		}
	}
	promoted := false
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		caughtUp := p.State == tracker.StateReplicate && p.Match >= g.tail.beforeIndex
		if p.IsLearner && !promoted && e.Live(id) && caughtUp {
			promoted = true
			g.loop.post(func() { g.promote(id) })
		}
	})
	for _, id := range wanted {
		if !m.has(id) && !promoted {
			g.proposeChange(pb.ConfChangeAddLearnerNode, id, m.size)
			return true
		}
	}
	return promoted
}

func (g *Group) promote(id uint64) {
	if g.node != nil && slices.Contains(g.members.learners, id) {
		g.proposeChange(pb.ConfChangeAddNode, id, g.members.size)
	}
}

func (g *Group) setMembers(m membership) {
	g.members = m
	g.encodedMembers = m.encode()
}

func (g *Group) applyChange(entry *pb.Entry) {
	change := g.members.decodeChange(entry.Data)
	if change == nil {
		return
	}
	id := change.GetNodeId()
	state := g.node.ApplyConfChange(change)
	size := varint.NewReader(change.Context)
	g.setMembers(membership{size: int(size.Int()), voters: state.Voters, learners: state.Learners})
	if g.leader == g.engine.id {
		g.log.Info("replicas changed", "voters", g.members.voters, "learners", g.members.learners)
		if !g.members.has(id) {
			g.engine.notify(id, kindEvicted, g.id, entry.GetIndex())
		}
	}
}
