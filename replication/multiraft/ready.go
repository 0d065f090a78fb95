package multiraft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// write is what Raft wants stored for one group: a MsgStorageAppend.
type write struct {
	group *Group
	*pb.Message
	entries []raftlog.Entry // the message's, with their bundles
	// intake is how many bytes had come from peers before any of its entries. While
	// it is the oldest unfinished write, just those count as finished (intake.go).
	intake uint64
}

// unsyncedWrite is a write that is in the log, with what Raft wants sent once it is on disk.
type unsyncedWrite struct {
	group     *Group
	flush     uint64 // the number of its flush
	responses []*pb.Message
	intake    uint64 // as in the write
}

// handleReady does what Raft asks for in each dirty group, which may make it dirty again.
func (l *loop) handleReady() {
	for i := 0; i < len(l.dirty); i++ {
		g := l.dirty[i]
		l.dirty[i] = nil
		g.dirty = false
		if g.node == nil || g.abstaining {
			continue
		}
		g.proposeGathered()
		if g.node.HasReady() {
			g.handleReady()
		}
		if g.node != nil {
			g.updateLeadership()
		}
	}
	l.dirty = l.dirty[:0]
	clear(l.arrived)
	l.retained.trim(l.tailBytes())
}

func (g *Group) handleReady() {
	l := g.loop
	ready := g.node.Ready()
	if ready.SoftState != nil && ready.Lead != g.leader {
		g.logLeader(ready.Lead)
		g.leader = ready.Lead
		if g.leader != 0 {
			g.campaignIn = 0 // or what is left of it would delay the next search
		} else if g.campaignIn <= 0 {
			g.seekLeader()
		}
		g.wake()
		g.publishStatus()
	}
	// The write comes first, since the appends need the bundles that it keeps.
	for _, m := range ready.Messages {
		if m.GetType() == pb.MsgStorageAppend {
			g.startWrite(m)
		}
	}
	for _, m := range ready.Messages {
		switch m.GetType() {
		case pb.MsgStorageAppend:
		case pb.MsgStorageApply:
			g.startApply(m)
		case pb.MsgSnap:
			l.running.Go(func() { l.sendSnapshot(g, m) })
		default:
			if invariant.Enabled {
				g.checkNeedsNoSync(m)
			}
			l.send(g, m)
		}
	}
}

func (g *Group) startWrite(m *pb.Message) {
	l := g.loop
	entries, err := g.takeEntries(m.Entries)
	if err != nil {
		l.ledger.Store().Fail(err)
		return
	}
	l.writes = append(l.writes, write{group: g, Message: m, entries: entries, intake: l.intake.earlier})
	g.restored = max(g.restored, m.GetSnapshot().GetMetadata().GetIndex())
}

// overhead bounds the log space of the write beside its entries. It allows for three records of progress.
func (w *write) overhead() int {
	members := w.group.encodedMembers
	if state := w.Snapshot.GetMetadata().GetConfState(); state != nil {
		members = membership{voters: slices.Concat(w.group.members.all(), state.GetVoters(), state.GetLearners())}.encode()
	}
	return 3*ledger.LogSize(nil, members) + len(w.Snapshot.GetData())
}

// mustSync is false for a write of only the commit index, which can be learned again.
func (w *write) mustSync() bool {
	if len(w.Entries) > 0 || w.Snapshot != nil {
		return true
	}
	return w.Term != nil && (w.GetTerm() != w.group.term || w.GetVote() != w.group.vote)
}

// store adds a write to a flush. reserved says that
// the flush has log space.
func (g *Group) store(tx *ledger.Tx, w *write, reserved bool) {
	must := reserved && w.mustSync()
	g.takeHardState(w)
	if !must {
		return
	}
	if snapshot := w.Snapshot; snapshot != nil {
		data := varint.NewReader(snapshot.Data)
		state := snapshot.GetMetadata().GetConfState()
		g.setMembers(membership{size: int(data.Int()), voters: state.GetVoters(), learners: state.GetLearners()})
		g.applied = snapshot.GetMetadata().GetIndex()
		g.appliedTerm = snapshot.GetMetadata().GetTerm()
		g.tail = tail{group: g, beforeIndex: g.applied, beforeTerm: g.appliedTerm}
		g.forgetBundles(g.applied)
		tx.Install(g.spec.Replica, g.progress(), data.Rest())
	} else if tx.Progress(g.spec.Replica).Member != g.engine.id {
		tx.SetProgress(g.spec.Replica, g.progress()) // the entries are numbered from its Applied
	}
	tx.Append(g.spec.Replica, w.entries)
	g.tail.append(w.Entries)
	tx.SetProgress(g.spec.Replica, g.progress())
}

func (g *Group) takeHardState(w *write) {
	if w.Term != nil {
		g.term = w.GetTerm()
		g.vote = w.GetVote()
		g.commit = w.GetCommit()
	}
}

func (g *Group) progress() raftlog.Progress {
	return raftlog.Progress{
		Member: g.engine.id, Term: g.term, Vote: g.vote, Commit: max(g.commit, g.applied),
		Applied: g.applied, AppliedTerm: g.appliedTerm, Membership: g.encodedMembers,
	}
}

// answerSynced sends the responses of the writes that have reached the disk.
func (l *loop) answerSynced() {
	synced := l.synced.Load()
	n := 0
	for n < len(l.unsynced) && l.unsynced[n].flush <= synced {
		l.unsynced[n].group.respond(l.unsynced[n].responses)
		n++
	}
	clear(l.unsynced[:n])
	l.unsynced = l.unsynced[n:]
}

func (g *Group) respond(responses []*pb.Message) {
	if g.node == nil || g.abstaining {
		return
	}
	for _, m := range responses {
		if m.GetTo() == g.engine.id {
			_ = g.node.Step(m) // it declines only what is out of date
			g.markDirty()
		} else {
			g.loop.send(g, m)
		}
	}
}
