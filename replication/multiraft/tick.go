package multiraft

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

const (
	// minAwakeTicks lets heartbeats spread the commit index before a group quiesces.
	minAwakeTicks = 2*heartbeatTicks + 1
	// upkeepTicks is how often a leader looks at its members, and a damaged replica asks for help.
	upkeepTicks = 4
	// maxMembershipChecks lets a replica's questions outlast an election.
	maxMembershipChecks = 2 * electionTicks / upkeepTicks

	// tailBytes bounds the applied entries that all busy groups keep for
	// followers that lag, and idleTailBytes those of a quiesced group.
	tailBytes     = 16 << 20
	idleTailBytes = 8 << 10
)

// tailBytes is the loop's share of that bound.
func (l *loop) tailBytes() int { return tailBytes / len(l.loops) }

// markDirty has the group looked at in this round.
func (g *Group) markDirty() {
	if !g.dirty {
		g.dirty = true
		g.loop.dirty = append(g.loop.dirty, g)
	}
}

// wake has the group looked at in this round, and tick for a while.
func (g *Group) wake() {
	if g.awakeTicks != minAwakeTicks { // or else it is awake, and has not ticked since it was woken
		g.loop.awake[g] = struct{}{}
	}
	g.awakeTicks = minAwakeTicks
	g.markDirty()
}

// tick advances the group's timers, and quiesces it if it has nothing left to do.
func (g *Group) tick() {
	e := g.engine
	g.markDirty()
	g.gathered.due = len(g.gathered.entries) > 0
	g.ticks++
	g.awakeTicks--
	if g.membershipChecks > 0 && g.ticks%upkeepTicks == 0 {
		g.membershipChecks--
		g.notifyPeers(kindMembershipCheck)
	}
	busy := g.awakeTicks > 0 || g.membershipChecks > 0
	g.checkDamage()
	switch {
	case g.abstaining:
		busy = true
		if g.ticks%upkeepTicks == 0 {
			g.notifyPeers(kindRebuild)
		}
	case g.leader == e.id:
		g.node.Tick()
		g.handleFullDisks()
		if g.hasWork() {
			busy = true
			g.awakeTicks = minAwakeTicks // a follower that catches up last needs heartbeats too
		}
	case g.leader == 0 || !e.Live(g.leader):
		g.node.Tick()
		g.campaignIn--
		if g.campaignIn == 0 {
			g.campaign()
		}
		busy = busy || slices.Contains(g.members.voters, e.id)
	}
	if !busy {
		g.trimIdle()
		delete(g.loop.awake, g)
	}
	g.publishStatus()
}

// hasWork reports whether a leader must go on ticking.
func (g *Group) hasWork() bool {
	e := g.engine
	last := g.tail.last()
	behind := g.applied < last || len(g.gathered.entries) > 0
	liveVoters := 0
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if e.Live(id) {
			// A learner is promoted only once it has answered an append, even if it lacks nothing.
			unheardLearner := p.IsLearner && p.State != tracker.StateReplicate
			behind = behind || p.Match < last || unheardLearner
			if !p.IsLearner {
				liveVoters++
			}
		}
	})
	// Without a majority it ticks until it steps down.
	stranded := liveVoters <= len(g.members.voters)/2
	// The members are looked at now and then, and once more before the group quiesces.
	upkeepDue := g.ticks%upkeepTicks == 0 || g.awakeTicks <= 0
	rearranging := false
	if g.leading != 0 && upkeepDue {
		rearranging = g.rearrange()
	}
	changingLeader := g.leading == 0 || g.dropped || g.node.BasicStatus().LeadTransferee != 0
	return behind || stranded || rearranging || changingLeader
}
