package multiraft

import (
	pb "go.etcd.io/raft/v3/raftpb"
)

// A new group needs no election. Every founder starts in firstTerm, so any election
// is for a later one, and nobody can ever win that term. The first founder may
// therefore take it unasked, provided that it does so only once: if it led that
// term again after losing its state, it could put other entries in the same places.
// Spec.Unled is the caller's word that it cannot have.
const firstTerm = 1

// leadsFirstTerm reports whether an unused replica is to begin as the leader.
func (g *Group) leadsFirstTerm() bool {
	return g.spec.Unled && g.spec.Founders[0] == g.engine.id && !g.spec.Replica.Damaged()
}

// assumeLead takes a Raft that was started in the term before firstTerm through an
// election that everyone is known to lose to it. send keeps its requests from leaving.
func (g *Group) assumeLead() {
	_ = g.node.Campaign() // it only declines
	for _, answer := range [...]pb.MessageType{pb.MsgPreVoteResp, pb.MsgVoteResp} {
		for _, voter := range g.members.voters {
			_ = g.node.Step(&pb.Message{Type: answer.Enum(), From: new(voter), To: new(g.engine.id), Term: new(uint64(firstTerm))})
		}
	}
	g.wake()
}

// isAssumedElection reports whether m is one of those requests.
func isAssumedElection(m *pb.Message) bool {
	return m.GetTerm() == firstTerm && (m.GetType() == pb.MsgPreVote || m.GetType() == pb.MsgVote)
}

// greetFirstFounder has an unused follower ask for entries. The leader's first
// append may have come before the group was open here, and would otherwise be
// repeated only after a heartbeat.
func (g *Group) greetFirstFounder() {
	if first := g.spec.Founders[0]; first != g.engine.id && !isUrgent(g.id) && !g.abstaining {
		g.loop.send(g, &pb.Message{Type: pb.MsgHeartbeatResp.Enum(), From: new(g.engine.id), To: new(first), Term: new(uint64(firstTerm))})
	}
}
