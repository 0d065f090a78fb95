package multiraft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// These check the invariants of the package's doc comment, by their numbers. They
// run on the loop, and only if invariant.Enabled. Nothing that a peer sends may trip them.

// checkNeedsNoSync is given what is sent without waiting for the disk (1).
func (g *Group) checkNeedsNoSync(m *pb.Message) {
	if kind := m.GetType(); kind == pb.MsgAppResp || kind == pb.MsgVoteResp {
		invariant.Failf("group %d sends %v before its sync", g.id, kind)
	}
}

// checkSpeaks is given all that Raft sends (2).
func (g *Group) checkSpeaks(m *pb.Message) {
	if g.abstaining {
		invariant.Failf("group %d abstains, and sends %v", g.id, m.GetType())
	}
}

// checkLeadership follows updateLeadership (2 and 3).
func (g *Group) checkLeadership() {
	if g.leading == 0 {
		return
	}
	if g.abstaining || g.yielding {
		invariant.Failf("group %d leads with a replica that has lost Raft state", g.id)
	}
	if g.appliedTerm != g.leading {
		invariant.Failf("group %d leads in term %d, and last applied an entry of term %d", g.id, g.leading, g.appliedTerm)
	}
}

// checkBytes guards the count by which the tail is bounded (4).
func (t *tail) checkBytes() {
	tooFew := t.bytes < len(t.entries)*entryOverhead
	leaked := len(t.entries) == 0 && t.bytes != 0
	if tooFew || leaked {
		invariant.Failf("group %d counts %d bytes for %d entries", t.group.id, t.bytes, len(t.entries))
	}
}

// checkWatermarks guards the counts by which the intake is bounded (5). It needs the lock.
func (in *intake) checkWatermarks() {
	if in.finished > in.stepped || in.stepped > in.received {
		invariant.Failf("the intake has received %d bytes, stepped %d and finished %d", in.received, in.stepped, in.finished)
	}
}

// checkComplete is given each message as it is encoded (6).
func (g *Group) checkComplete(m *pb.Message) {
	ordinaryAppend := !isUrgent(g.id) && m.GetType() == pb.MsgApp
	if ordinaryAppend && slices.ContainsFunc(m.Entries, isIncomplete) {
		invariant.Failf("group %d sends an entry without its damaged body to node %d", g.id, m.GetTo())
	}
}
