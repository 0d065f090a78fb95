package multiraft

import (
	"cmp"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// updateLeadership tells the Machine when it starts or stops leading.
func (g *Group) updateLeadership() {
	status := g.node.BasicStatus()
	leads := status.RaftState == raft.StateLeader && !g.abstaining && !g.yielding
	// Only a Resign tells the Machine that a proposal was dropped. That waits for
	// the end of a transfer, during which Raft would drop the next ones too.
	lostProposal := g.dropped && status.LeadTransferee == 0
	if !leads || g.leading != status.GetTerm() || lostProposal {
		g.resign()
	}
	if leads && g.leading == 0 && g.appliedTerm == status.GetTerm() {
		g.leading = g.appliedTerm
		g.publishStatus()
		// The first leader of a new group has applied only its own empty entry.
		othersMayHaveLed := len(g.members.voters) > 1 && g.applied > g.spec.FirstIndex+1
		g.spec.Machine.Lead(g.leading, g.reseated || othersMayHaveLed)
		g.wake()
	}
	if invariant.Enabled {
		g.checkLeadership()
	}
}

func (g *Group) resign() {
	g.dropped = false
	g.gathered.clear()
	g.setInFlight(false)
	if g.leading != 0 {
		g.leading = 0
		g.spec.Machine.Resign()
	}
}

// Transfer hands the lead to a voter or, given zero, to the one furthest ahead
// among those that suitable accepts.
func (g *Group) Transfer(to uint64, suitable func(uint64) bool) {
	g.do(func() { g.transfer(to, suitable) })
}

func (g *Group) transfer(to uint64, suitable func(uint64) bool) {
	if g.leader != g.engine.id {
		return
	}
	// Ties go a different way in each group, to spread the leaders.
	var best []uint64
	var furthest uint64
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		canLead := id != g.engine.id && !p.IsLearner && g.engine.Live(id)
		named := to == 0 || id == to
		if !canLead || !named {
			return
		}
		if suitable != nil && !suitable(id) {
			return
		}
		if stored := min(p.Match, g.applied); stored > furthest || best == nil {
			best = []uint64{id}
			furthest = stored
		} else if stored == furthest {
			best = append(best, id)
		}
	})
	if best != nil {
		g.node.TransferLeader(best[g.id%uint64(len(best))])
		g.wake()
	}
}

// NameNodesBy has the log call nodes by name. It must precede the first group, and is no part of the stable API.
func (e *Engine) NameNodesBy(name func(id uint64) string) { e.nameOf = name }

// logLeader comes before each change of leader. A group's first leader is no news.
func (g *Group) logLeader(next uint64) {
	var name any = cmp.Or(next, g.leader)
	if nameOf := g.engine.nameOf; nameOf != nil {
		name = nameOf(cmp.Or(next, g.leader))
	}
	if next == 0 {
		g.log.Info("lost the leader", "leader", name)
	} else if g.hadLeader {
		g.log.Info("there is a leader again", "leader", name)
	}
	g.hadLeader = true
}
