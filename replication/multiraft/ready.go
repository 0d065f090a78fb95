package multiraft

import (
	"fmt"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// write is a MsgStorageAppend.
type write struct {
	group *Group
	*pb.Message
	// intake counts the bytes from peers that came before any of its entries.
	intake uint64
}

// answer is what Raft wants sent once a write is on disk.
type answer struct {
	group     *Group
	write     uint64
	responses []*pb.Message
	intake    uint64 // as in the write
}

func (e *Engine) handleReady() {
	for g := range e.dirty {
		delete(e.dirty, g)
		if g.node == nil || g.abstaining {
			continue
		}
		if g.node.HasReady() {
			g.handleReady()
		}
		if g.node != nil {
			g.review()
		}
	}
}

func (g *Group) handleReady() {
	e := g.engine
	ready := g.node.Ready()
	if ready.SoftState != nil && ready.Lead != g.leader {
		g.leader = ready.Lead
		if g.leader == 0 && g.campaignIn <= 0 {
			g.seekLeader()
		}
		g.stir()
		g.publish()
	}
	for _, m := range ready.Messages {
		switch m.GetType() {
		case pb.MsgStorageAppend:
			e.writes = append(e.writes, write{group: g, Message: m, intake: e.intake.earlier})
			g.restored = max(g.restored, m.GetSnapshot().GetMetadata().GetIndex())
		case pb.MsgStorageApply:
			g.startApply(m)
		case pb.MsgSnap:
			e.running.Go(func() { e.sendSnapshot(g, m) })
		default:
			e.send(g, m)
		}
	}
}

// size bounds the log space of the write. It allows for three records of progress.
func (w write) size(entries []ledger.Entry) int {
	state := w.Snapshot.GetMetadata().GetConfState()
	members := membership{voters: slices.Concat(w.group.members.all(), state.GetVoters(), state.GetLearners())}.encode()
	return ledger.LogSize(entries, members) + 2*ledger.LogSize(nil, members) + len(w.Snapshot.GetData())
}

// mustSync is false for a write of only the commit index, which can be learned again.
func (w write) mustSync() bool {
	return len(w.Entries) > 0 || w.Snapshot != nil || w.Term != nil && (w.GetTerm() != w.group.term || w.GetVote() != w.group.vote)
}

func (g *Group) store(tx *ledger.Tx, w write, entries []ledger.Entry, reserved bool) {
	must := reserved && w.mustSync()
	if w.Term != nil {
		g.term = w.GetTerm()
		g.vote = w.GetVote()
		g.commit = w.GetCommit()
	}
	if !must {
		return
	}
	if snapshot := w.Snapshot; snapshot != nil {
		data := varint.NewReader(snapshot.Data)
		state := snapshot.GetMetadata().GetConfState()
		g.members = membership{size: int(data.Int()), voters: state.GetVoters(), learners: state.GetLearners()}
		g.applied = snapshot.GetMetadata().GetIndex()
		g.appliedTerm = snapshot.GetMetadata().GetTerm()
		g.tail = tail{group: g, beforeIndex: g.applied, beforeTerm: g.appliedTerm}
		tx.Install(g.spec.Replica, g.progress(), data.Rest())
	} else if tx.Progress(g.spec.Replica).Member != g.engine.id {
		tx.SetProgress(g.spec.Replica, g.progress()) // the entries are numbered from its Applied
	}
	tx.Append(g.spec.Replica, entries)
	g.tail.append(w.Entries)
	tx.SetProgress(g.spec.Replica, g.progress())
}

func (g *Group) progress() ledger.Progress {
	return ledger.Progress{
		Member: g.engine.id, Term: g.term, Vote: g.vote, Commit: max(g.commit, g.applied),
		Applied: g.applied, AppliedTerm: g.appliedTerm, Membership: g.members.encode(),
	}
}

func (e *Engine) answerSynced() {
	n := 0
	for synced := e.synced.Load(); n < len(e.unsynced) && e.unsynced[n].write <= synced; n++ {
		e.unsynced[n].group.respond(e.unsynced[n].responses)
	}
	clear(e.unsynced[:n])
	e.unsynced = e.unsynced[n:]
}

func (g *Group) respond(responses []*pb.Message) {
	if g.node == nil || g.abstaining {
		return
	}
	for _, m := range responses {
		if m.GetTo() == g.engine.id {
			_ = g.node.Step(m) // it declines only what is out of date
			g.engine.dirty[g] = struct{}{}
		} else {
			g.engine.send(g, m)
		}
	}
}

func (g *Group) startApply(m *pb.Message) {
	g.backlog = append(g.backlog, m)
	switch {
	case len(g.backlog) > 1: // whoever works on the first goes on to this one
	case g.spec.Opaque == nil:
		g.applyBacklog()
	default:
		g.applyOpaque()
	}
}

// applyBacklog applies a queue's committed entries. Where they need a page of its
// index, that is read off the loop, so that the other groups do not wait for the disk.
func (g *Group) applyBacklog() {
	done := 0
	for done < len(g.backlog) && g.finishApply(g.backlog[done]) {
		done++
	}
	g.backlog = slices.Delete(g.backlog, 0, done)
	if len(g.backlog) == 0 {
		return
	}
	g.engine.running.Go(func() {
		if g.spec.Replica.Queue().AwaitPage() { // or else the store has failed
			g.do(g.applyBacklog)
		}
	})
}

// applyOpaque gives the applier all that waits, since each turn costs a sync.
func (g *Group) applyOpaque() {
	batch := g.backlog
	g.applying <- func() {
		var entries []ledger.Entry
		for _, m := range batch {
			entries = append(entries, toLedger(m.Entries)...)
		}
		if err := g.applyOnceThereIsRoom(entries); err != nil {
			if !disk.IsFull(err) { // or else the engine was closed meanwhile
				g.engine.ledger.Store().Fail(fmt.Errorf("applying the log of %s: %w", g.spec.Name, err))
			}
			return
		}
		g.do(func() {
			for _, m := range batch {
				g.finishApply(m)
			}
			g.backlog = g.backlog[len(batch):]
			if len(g.backlog) > 0 {
				g.applyOpaque()
			}
		})
	}
}

func (g *Group) runApplier() {
	for {
		select {
		case apply := <-g.applying:
			apply()
		case <-g.engine.life.Done():
			return
		}
	}
}

// finishApply reports false if it has stopped short for an index page, and is to be called again.
func (g *Group) finishApply(m *pb.Message) bool {
	entries := m.Entries
	for len(entries) > 0 && entries[0].GetIndex() <= max(g.applied, g.restored) { // or a snapshot has overtaken it
		entries = entries[1:]
	}
	for len(entries) > 0 {
		// A change of members starts a run, so that they hold wherever it stops.
		n := 1
		for n < len(entries) && entries[n].GetType() != pb.EntryConfChange {
			n++
		}
		whole, err := g.applyRun(entries[:n])
		if err != nil {
			return true
		}
		if !whole {
			return false
		}
		entries = entries[n:]
	}
	g.respond(m.Responses)
	return true
}

func (g *Group) applyRun(entries []*pb.Entry) (whole bool, err error) {
	e := g.engine
	first := entries[0].GetIndex()
	last := entries[len(entries)-1].GetIndex()
	if entries[0].GetType() == pb.EntryConfChange {
		g.applyChange(entries[0])
	}
	var reached uint64
	tx := e.ledger.Begin()
	reached, e.receipts = tx.TryApply(g.spec.Replica, last, g.members.encode(), e.receipts[:0])
	if _, err := tx.Commit(); err != nil {
		return false, err
	}
	if reached < first {
		return false, nil
	}
	g.applied = reached
	g.appliedTerm = entries[reached-first].GetTerm()
	g.spec.Machine.Applied(e.receipts)
	g.stir()
	g.tail.trim(g.applied, max(tailBytes/len(e.awake), idleTailBytes))
	return reached == last, nil
}
