package multiraft

import (
	"fmt"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
	"google.golang.org/protobuf/proto"

	"github.com/siltmq/siltmq/internal/base/varint"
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

// step decodes a change, and returns nil if m is to ignore it: one that was
// proposed twice must not undo a later one.
func (m membership) step(encoded []byte) *pb.ConfChange {
	change := new(pb.ConfChange)
	if proto.Unmarshal(encoded, change) != nil {
		return nil
	}
	id := change.GetNodeId()
	if change.GetType() == pb.ConfChangeAddLearnerNode && m.has(id) ||
		change.GetType() == pb.ConfChangeAddNode && !m.has(id) ||
		change.GetType() == pb.ConfChangeRemoveNode && slices.Equal(m.voters, []uint64{id}) {
		return nil
	}
	return change
}

// change proposes one step. Raft ignores it while another is under way.
func (g *Group) change(step pb.ConfChangeType, id uint64, size int) {
	_ = g.node.ProposeConfChange(&pb.ConfChange{Type: step.Enum(), NodeId: new(id), Context: varint.Append(nil, uint64(size))})
	g.stir()
}

// Add and Remove change the replicas, and the number that the group is to have.
// Only the leader heeds them, and not for itself.

// Add asks for a replica on a node.
func (g *Group) Add(id uint64) {
	g.do(func() {
		if g.leading != 0 && !g.members.has(id) {
			g.change(pb.ConfChangeAddLearnerNode, id, max(g.members.size, len(g.members.all())+1))
		}
	})
}

// Remove asks for a node's replica to go.
func (g *Group) Remove(id uint64) {
	g.do(func() {
		if g.leading != 0 && g.members.has(id) && id != g.engine.id {
			g.change(pb.ConfChangeRemoveNode, id, len(g.members.all())-1)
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
			g.change(pb.ConfChangeRemoveNode, id, m.size)
			return true
		}
	}
	promoted := false
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if p.IsLearner && !promoted && e.Live(id) && p.State == tracker.StateReplicate && p.Match >= g.tail.beforeIndex {
			promoted = true
			e.post(func() { g.promote(id) })
		}
	})
	for _, id := range wanted {
		if !m.has(id) && !promoted {
			g.change(pb.ConfChangeAddLearnerNode, id, m.size)
			return true
		}
	}
	return promoted
}

func (g *Group) promote(id uint64) {
	if g.node != nil && slices.Contains(g.members.learners, id) {
		g.change(pb.ConfChangeAddNode, id, g.members.size)
	}
}

func (g *Group) applyChange(entry *pb.Entry) {
	change := g.members.step(entry.Data)
	if change == nil {
		return
	}
	id := change.GetNodeId()
	state := g.node.ApplyConfChange(change)
	size := varint.NewReader(change.Context)
	g.members = membership{size: int(size.Int()), voters: state.Voters, learners: state.Learners}
	if g.leader == g.engine.id {
		g.log.Info("replicas changed", "voters", g.members.voters, "learners", g.members.learners)
		if !g.members.has(id) {
			g.engine.notify(id, kindEvicted, g.id, entry.GetIndex())
		}
	}
}

func (g *Group) notifyMembers(kind uint8) {
	for id := range g.engine.peers() {
		g.engine.notify(id, kind, g.id, g.applied)
	}
}

// evicted takes a leader's word that this replica was no member as of an index.
func (g *Group) evicted(index uint64) {
	switch {
	case g.spec.Permanent:
		if g.abstaining && len(g.backlog) == 0 && !g.receiving { // otherwise it asks again
			g.startOver()
		}
	case g.abstaining || g.yielding || g.tail.last() <= index:
		g.close()
		g.spec.Machine.Evicted()
	default:
		g.doubt() // its later entries may or may not have added it again
	}
}

// startOver empties the log of a Permanent group, and opens it again.
// Its state is all committed, so it stays until a snapshot comes.
func (g *Group) startOver() {
	e := g.engine
	g.shutDown()
	e.running.Go(func() {
		if err := e.ledger.Reset(g.spec.Replica.Queue(), e.id); err != nil {
			e.ledger.Store().Fail(fmt.Errorf("emptying the Raft log of %s: %w", g.spec.Name, err))
			return
		}
		e.post(g.start)
	})
}

// shutDown closes the group and forgets all that it had under way, so that it can start again.
func (g *Group) shutDown() {
	e := g.engine
	g.close()
	e.writes = slices.DeleteFunc(e.writes, func(w write) bool { return w.group == g })
	e.unsynced = slices.DeleteFunc(e.unsynced, func(a answer) bool { return a.group == g })
	g.tail = tail{group: g}
	g.leader = 0
	g.restored = 0
	g.abstaining = false
}

// doubt has a replica ask whether it was removed. One that does not campaign
// has no other way to learn that, and would keep its messages for ever.
func (g *Group) doubt() {
	if !g.spec.Permanent {
		g.doubts = maxDoubts
		g.stir()
	}
}
