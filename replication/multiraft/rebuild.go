package multiraft

import (
	"slices"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// checkDamage looks after a replica that has lost Raft state. It is to be
// removed by a leader, and to return empty.
func (g *Group) checkDamage() {
	if g.abstaining || !g.spec.Replica.Damaged() {
		return
	}
	voters := len(g.members.voters)
	votes := slices.Contains(g.members.voters, g.engine.id)
	switch {
	case !votes || voters > 2:
		g.abstain()
	case voters == 2 && !g.spec.Permanent:
		g.yield()
	default:
		g.goOnDamaged()
	}
}

// rejectsStoredEntry reports whether a follower rejects an entry that it once had, as after
// a restore from an old copy. A heartbeat will tell it that it has lost data.
func (g *Group) rejectsStoredEntry(answer *pb.Message) (rejects bool) {
	if !answer.GetReject() || g.leader != g.engine.id || answer.GetTerm() != g.node.BasicStatus().GetTerm() {
		return false
	}
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == answer.GetFrom() {
			rejects = p.Match > 0 && answer.GetIndex() <= p.Match
		}
	})
	return rejects
}

// abstain has the replica neither vote, store nor lead. The others are a majority without it.
func (g *Group) abstain() {
	g.log.Warn("a replica has lost data, and waits to be rebuilt from the others")
	g.abstaining = true
	g.yielding = false
	g.resign()
	g.notifyPeers(kindRebuild)
	g.wake()
}

// yield is for one of two voters, whose removal cannot be committed without it.
// It goes on voting and storing, which is safe because the other has every entry
// that the two committed. But it serves nothing and sends no snapshot, and if it
// is elected, it only hands the lead over.
func (g *Group) yield() {
	if !g.yielding {
		g.log.Warn("a replica has lost data, and waits to be rebuilt from the other")
		g.yielding = true
		g.resign()
	}
	g.wake() // so that each tick comes back here
	switch {
	case g.ticks%upkeepTicks != 0:
	case g.leader == g.engine.id:
		g.transfer(0, nil)
	default:
		g.notifyPeers(kindRebuild)
	}
}

// goOnDamaged serves what the replica still has, since nobody can give it more.
func (g *Group) goOnDamaged() {
	g.log.Error("a replica is damaged, and has too few peers to be rebuilt from")
	g.spec.Replica.SetDamaged(false)
	g.yielding = false
	g.wake()
}

// rebuild answers a replica that has lost data. The leader removes it, and then
// adds it again as it would any replica that the group lacks.
func (g *Group) rebuild(id uint64) {
	g.loseLeader(id)
	switch {
	case g.yielding && g.engine.id < id && slices.Contains(g.members.voters, id):
		g.goOnDamaged() // both voters have lost data, and one has to serve
	case g.leading == 0:
	case g.members.has(id):
		g.proposeChange(pb.ConfChangeRemoveNode, id, g.members.size)
	default:
		g.engine.notify(id, kindEvicted, g.id, g.applied)
	}
}
