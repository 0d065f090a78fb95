package multiraft

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// staggerTicks parts the campaigns of a group's voters, so that votes do not split.
const staggerTicks = 3

// seekLeader has a group without a leader campaign well before Raft would:
// at once if this is its first live voter, and a little later for each next.
func (g *Group) seekLeader() {
	e := g.engine
	g.stir()
	rank := slices.Index(g.campaignOrder(), e.id)
	stagger := staggerTicks
	if g.term <= 1 { // a new group waits for the founder that was chosen to lead
		stagger = electionTicks
	}
	g.campaignIn = 1 + rank*stagger
	if rank < 0 || g.abstaining {
		g.campaignIn = 0
		g.doubt()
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

// outbid brings this replica's campaign forward if a voter before it has
// begun one with a shorter log, for which it cannot vote.
func (g *Group) outbid(request *pb.Message) {
	last := g.tail.last()
	term, _ := g.tail.Term(last) // the last entry's is always known
	if cmp.Or(cmp.Compare(request.GetLogTerm(), term), cmp.Compare(request.GetIndex(), last)) >= 0 || g.campaignIn <= 0 {
		return
	}
	order := g.campaignOrder()
	switch between := slices.Index(order, g.engine.id) - slices.Index(order, request.GetFrom()) - 1; {
	case between == 0:
		g.campaign()
	case between > 0:
		g.campaignIn = min(g.campaignIn, between)
	}
}

// noteRival has two candidates of one term try again in turn. Each has its own
// vote, and Raft would let them wait for seconds.
func (g *Group) noteRival(request *pb.Message) {
	status := g.node.BasicStatus()
	if status.RaftState == raft.StateCandidate && status.GetTerm() == request.GetTerm() {
		g.splitTerm = status.GetTerm()
		g.campaignIn = 1 + staggerTicks*max(slices.Index(g.campaignOrder(), g.engine.id), 0)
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

// loseLeader follows the news that a node does not lead, or is gone.
func (g *Group) loseLeader(id uint64) {
	if g.node.BasicStatus().Lead != id {
		return
	}
	_ = g.node.ForgetLeader() // it only declines
	g.seekLeader()
	// Another voter may have had the news first, and would not ask again for a while.
	if bid := g.earlyBid; bid != nil && g.ticks-g.earlyBidTick <= staggerTicks {
		g.earlyBid = nil
		g.engine.step(g.id, bid)
	}
}

// noteBid takes a pre-vote before Raft does.
func (g *Group) noteBid(request *pb.Message) {
	// A follower that sleeps has no other way to learn that its leader has
	// stepped down, and a leader that sleeps must show that it has not.
	g.loseLeader(request.GetFrom())
	g.stir()
	g.outbid(request)
	if g.node.BasicStatus().Lead != 0 {
		g.earlyBid = request
		g.earlyBidTick = g.ticks
	}
}
