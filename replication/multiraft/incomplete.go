package multiraft

import (
	"bytes"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// An entry that is read back at start-up may have a damaged body. Raft can
// still vote by such an entry, and commit it: it needs only the index and term,
// and the ledger applies what it has stored. Only sending needs the bodies, so
// the entry is held back from the peers until it is mended.

// incompleteData is the Data of such an entry in memory. No real entry with
// bodies has it, since a command is never empty.
var incompleteData = []byte{0}

func isIncomplete(entry *pb.Entry) bool {
	return entry.GetType() == pb.EntryNormal && bytes.Equal(entry.Data, incompleteData)
}

// withholdIncomplete cuts an ordinary group's MsgApp short before its first incomplete entry, and reports
// whether it is still worth sending. To Raft that is a lost message.
func (g *Group) withholdIncomplete(m *pb.Message) (send bool) {
	at := slices.IndexFunc(m.Entries, isIncomplete)
	if at < 0 {
		return true
	}
	if index := m.Entries[at].GetIndex(); index <= g.applied {
		g.tail.trim(index, 0) // it can no longer be read back, so the peer gets a snapshot
	}
	m.Entries = m.Entries[:at]
	return at > 0
}

// completeEntries reads back the incomplete entries whose bodies are mended.
func (g *Group) completeEntries() {
	t := &g.tail
	if !slices.ContainsFunc(t.entries, isIncomplete) {
		return
	}
	tx := g.engine.ledger.Begin()
	unapplied, err := tx.Unapplied(g.spec.Replica)
	_, _ = tx.Commit() // it wrote nothing
	if err != nil {
		g.engine.ledger.Store().Fail(err)
		return
	}
	for _, entry := range fromLogEntries(unapplied) {
		index := entry.GetIndex()
		if index <= t.beforeIndex || index > t.last() {
			continue
		}
		if old := &t.entries[index-t.beforeIndex-1]; isIncomplete(*old) {
			t.bytes += sizeOf(entry) - sizeOf(*old)
			*old = entry
		}
	}
}

// isOnlyHere reports whether this replica leads with an incomplete entry that no
// other member has. It cannot have been committed then, and never can be.
func (g *Group) isOnlyHere(q inquiry) bool {
	e := g.engine
	if g.leader != e.id || len(g.members.voters) == 1 || q.Index <= max(g.commit, g.applied) {
		return false
	}
	if term, err := g.tail.Term(q.Index); err != nil || term != q.Term {
		return false
	}
	for _, entry := range g.tail.entries {
		// The entry may have been committed by members that are not known yet.
		if index := entry.GetIndex(); entry.GetType() == pb.EntryConfChange && g.applied < index && index < q.Index {
			return false
		}
	}
	mayHaveIt := func(id uint64) bool { return id != e.id && q.holdings[id] != ledger.Absent }
	return !slices.ContainsFunc(g.members.all(), mayHaveIt)
}

// discardFrom has a leader replace its entries from index on, which never left
// this node, by an empty one of its own term. Nothing in them was confirmed. Raft
// cannot follow that, so the group opens again, and holds a new election.
func (g *Group) discardFrom(index uint64) {
	e := g.engine
	status := g.node.BasicStatus()
	busy := g.node.HasReady() || slices.ContainsFunc(g.loop.writes, func(w write) bool { return w.group == g })
	if busy || status.Lead != e.id || status.GetTerm() != g.term {
		return // the next round tries again
	}
	entries := []raftlog.Entry{{Index: index, Term: g.term}}
	progress := g.progress()
	tx := e.ledger.Begin()
	if tx.ReserveVital(ledger.LogSize(entries, progress.Membership)) == nil {
		tx.Append(g.spec.Replica, entries)
		tx.SetProgress(g.spec.Replica, progress)
	}
	if _, err := tx.Commit(); err != nil {
		return // likewise, unless the store has failed
	}
	g.log.Warn("discarded unconfirmed entries, of which the first is damaged and on no other replica", "from", index)
	g.shutDown()
	g.start()
}
