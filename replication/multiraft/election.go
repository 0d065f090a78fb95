package multiraft

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// staggerTicks spaces the campaigns of a group's voters, so that votes do not split.
const staggerTicks = 3

// seekLeader has a group without a leader campaign well before Raft would:
// at once if this is its first live voter, and a little later for each next.
func (g *Group) seekLeader() {
	e := g.engine
	g.wake()
	rank := slices.Index(g.campaignOrder(), e.id)
	stagger := staggerTicks
	if g.term <= firstTerm && g.tail.last() <= g.spec.FirstIndex { // a new group waits for the founder that was chosen to lead
		stagger = electionTicks
	}
	g.campaignIn = 1 + rank*stagger
	if rank < 0 || g.abstaining {
		g.campaignIn = 0
		g.checkMembership()
	} else if len(g.members.voters) == 1 {
		g.campaign()
	}
}

// campaignOrder lists the live voters, in the same order on each of them.
func (g *Group) campaignOrder() (order []uint64) {
	for _, id := range slices.Concat(g.spec.Founders, g.members.voters) {
		if slices.Contains(g.members.voters, id) && g.engine.Live(id) && !slices.Contains(order, id) {
			order = append(order, id)
		}
	}
	return order
}

// campaignSooner brings this replica's campaign forward if a voter before it has
// begun one with a shorter log, for which it cannot vote.
func (g *Group) campaignSooner(request *pb.Message) {
	last := g.tail.last()
	term, _ := g.tail.Term(last) // the last entry's is always known
	shorter := cmp.Or(cmp.Compare(request.GetLogTerm(), term), cmp.Compare(request.GetIndex(), last)) < 0
	if !shorter || g.campaignIn <= 0 {
		return
	}
	order := g.campaignOrder()
	between := slices.Index(order, g.engine.id) - slices.Index(order, request.GetFrom()) - 1
	switch {
	case between == 0:
		g.campaign()
	case between > 0:
		g.campaignIn = min(g.campaignIn, between)
	}
}

// noteSplitVote has two candidates of one term try again, one after the other. Each
// has voted for itself, and Raft would let them wait for seconds.
func (g *Group) noteSplitVote(request *pb.Message) {
	status := g.node.BasicStatus()
	if status.RaftState == raft.StateCandidate && status.GetTerm() == request.GetTerm() {
		g.splitTerm = status.GetTerm()
		g.campaignIn = 1 + staggerTicks*max(slices.Index(g.campaignOrder(), g.engine.id), 0)
	}
}

// awaitCandidate puts off this replica's campaign if it has granted a request for its vote.
// A candidate grants pre-votes until it has won, so a campaign now could depose it at once.
func (g *Group) awaitCandidate(request *pb.Message) {
	status := g.node.BasicStatus()
	granted := status.GetTerm() == request.GetTerm() && status.GetVote() == request.GetFrom()
	rank := slices.Index(g.campaignOrder(), g.engine.id)
	if granted && status.Lead == 0 && rank >= 0 {
		g.campaignIn = 1 + staggerTicks*(1+rank)
	}
}

// loseCandidate ends that wait, if it is for a node that is gone.
func (g *Group) loseCandidate(id uint64) {
	if status := g.node.BasicStatus(); status.Lead == 0 && status.GetVote() == id {
		g.seekLeader()
	}
}

func (g *Group) campaign() {
	g.campaignIn = 0
	if status := g.node.BasicStatus(); status.Lead == 0 {
		if status.RaftState != raft.StateCandidate || status.GetTerm() == g.splitTerm {
			_ = g.node.Campaign() // it only declines
		}
		g.campaignIn = staggerTicks * len(g.members.voters)
	}
}

// loseLeader forgets the leader and seeks another, if that is the given node,
// which is gone or has shown that it does not lead.
func (g *Group) loseLeader(id uint64) {
	if g.node.BasicStatus().Lead != id {
		return
	}
	_ = g.node.ForgetLeader() // it only declines
	g.seekLeader()
	// Another voter may have noticed first, and would not ask again for a while.
	if request := g.ignoredPreVote; request != nil && g.ticks-g.ignoredPreVoteTick <= staggerTicks {
		g.ignoredPreVote = nil
		g.loop.step(g.id, request)
	}
}

// notePreVote looks at a pre-vote before Raft does.
func (g *Group) notePreVote(request *pb.Message) {
	// A quiesced follower has no other way to learn that its leader has
	// stepped down, and a quiesced leader must show that it has not.
	g.loseLeader(request.GetFrom())
	g.wake()
	g.campaignSooner(request)
	if g.node.BasicStatus().Lead != 0 {
		g.ignoredPreVote = request
		g.ignoredPreVoteTick = g.ticks
	}
}
