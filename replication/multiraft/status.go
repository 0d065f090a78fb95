package multiraft

import (
	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

// Status is a group as one replica sees it.
type Status struct {
	Leader, Term, Applied uint64
	// Its log has the entries after Compacted up to Last, and it knows of those up to Commit that they are committed.
	Compacted, Commit, Last uint64
	Voters, Learners        []uint64
	// Stored is, on the leader, the last entry that each replica is known to have.
	Stored map[uint64]uint64
}

// Status returns what the replica last knew.
func (g *Group) Status() Status { return *g.status.Load() }

// Changed returns a channel that is closed when the Status is next renewed, or the
// group is closed. A caller takes it before it reads the Status.
//
// The Status is renewed when the leader changes, and at each tick while the group
// has work, even if it reads the same. So whoever asked for something that Raft
// may have ignored is woken to ask again, and a quiesced group wakes nobody.
func (g *Group) Changed() <-chan struct{} { return g.statusChange.next() }

// publishStatus lets other goroutines see what the loop knows of the group.
func (g *Group) publishStatus() {
	s := &Status{
		Leader: g.leader, Term: g.term, Applied: g.applied,
		Compacted: g.tail.beforeIndex, Commit: max(g.commit, g.applied), Last: g.tail.last(),
		Voters: g.members.voters, Learners: g.members.learners,
	}
	if g.leader == g.engine.id {
		s.Stored = map[uint64]uint64{}
		g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { s.Stored[id] = p.Match })
	}
	g.status.Store(s)
	g.statusChange.notify()
}
