package multiraft

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

const (
	// restlessTicks lets heartbeats spread the commit index before a group sleeps.
	restlessTicks = 2*heartbeatTicks + 1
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
	g.engine.awake[g] = struct{}{}
	g.engine.dirty[g] = struct{}{}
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
	g.checkDamage()
	switch {
	case g.abstaining:
		busy = true
		if g.ticks%upkeepTicks == 0 {
			g.notifyMembers(kindRebuild)
		}
	case g.leader == e.id:
		g.node.Tick()
		g.tendRoom()
		if g.hasWork() {
			busy = true
			g.restless = restlessTicks // a follower that catches up last needs heartbeats too
		}
	case g.leader == 0 || !e.Live(g.leader):
		g.node.Tick()
		g.campaignIn--
		if g.campaignIn == 0 {
			g.campaign()
		}
		busy = busy || slices.Contains(g.members.voters, e.id)
	}
	g.publish()
	if !busy {
		g.tail.trim(g.applied, idleTailBytes)
		delete(e.awake, g)
	}
}

// hasWork reports whether a leader must go on ticking.
func (g *Group) hasWork() bool {
	e := g.engine
	last := g.tail.last()
	behind := g.applied < last
	liveVoters := 0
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
