package multiraft

import (
	"cmp"
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

const (
	// restlessTicks lets heartbeats spread the commit index before a group sleeps.
	restlessTicks = 2*heartbeatTicks + 1
	// staggerTicks parts the campaigns of a group's voters, so that votes do not split.
	staggerTicks = 3
	// upkeepTicks is how often a leader looks at its members, and a damaged replica asks for help.
	upkeepTicks = 4
	// maxDoubts lets a replica's questions outlast an election.
	maxDoubts = 2 * electionTicks / upkeepTicks

	// tailBytes bounds the applied entries that all busy groups keep for
	// followers that lag, and idleTailBytes those of a group that sleeps.
	tailBytes     = 16 << 20
	idleTailBytes = 8 << 10
)

func (g *Group) stir() {
	g.restless = restlessTicks
	g.engine.awake[g], g.engine.dirty[g] = struct{}{}, struct{}{}
}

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
	if g.campaignIn = 1 + rank*stagger; rank < 0 || g.abstaining {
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
	if g.node.BasicStatus().Lead == id {
		_ = g.node.ForgetLeader() // it only declines
		g.seekLeader()
	}
}

func (g *Group) tick() {
	e := g.engine
	e.dirty[g] = struct{}{}
	g.ticks++
	g.restless--
	if g.doubts > 0 && g.ticks%upkeepTicks == 0 {
		g.doubts--
		g.notifyMembers(kindDoubt)
	}
	busy := g.restless > 0 || g.doubts > 0
	switch g.checkDamage(); {
	case g.abstaining:
		if busy = true; g.ticks%upkeepTicks == 0 {
			g.notifyMembers(kindRebuild)
		}
	case g.leader == e.id:
		g.node.Tick()
		g.tendRoom()
		busy = g.hasWork() || busy
	case g.leader == 0 || !e.Live(g.leader):
		g.node.Tick()
		if g.campaignIn--; g.campaignIn == 0 {
			g.campaign()
		}
		busy = busy || slices.Contains(g.members.voters, e.id)
	}
	if g.publish(); !busy {
		g.tail.trim(g.applied, idleTailBytes)
		delete(e.awake, g)
	}
}

// hasWork reports whether a leader must go on ticking.
func (g *Group) hasWork() bool {
	e, last := g.engine, g.tail.last()
	behind, liveVoters := g.applied < last, 0
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if e.Live(id) {
			// A learner is promoted only once it has answered an append, even if it lacks nothing.
			behind = behind || p.Match < last || p.IsLearner && p.State != tracker.StateReplicate
			if !p.IsLearner {
				liveVoters++
			}
		}
	})
	// Without a majority it ticks until it steps down.
	stranded := liveVoters <= len(g.members.voters)/2
	rearranging := g.leading != 0 && (g.ticks%upkeepTicks == 0 || g.restless <= 0) && g.rearrange()
	return behind || stranded || rearranging || g.leading == 0 || g.dropped || g.node.BasicStatus().LeadTransferee != 0
}
