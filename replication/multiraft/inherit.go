package multiraft

import (
	"errors"
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Inherit makes this node the voter of a closed replica whose log ends with its
// earlier id as the only voter, and reports whether it does. Nothing can have
// been committed without that replica, and no other may have its messages.
func (e *Engine) Inherit(replica *ledger.Replica) (bool, error) {
	tx := e.ledger.Begin()
	inherited, err := e.inherit(tx, replica)
	_, failure := tx.Commit()
	return inherited, errors.Join(err, failure)
}

func (e *Engine) inherit(tx *ledger.Tx, replica *ledger.Replica) (bool, error) {
	p := tx.Progress(replica)
	unapplied, err := tx.Unapplied(replica)
	if err != nil {
		return false, err
	}
	m := decodeMembership(p.Membership)
	term := p.Term
	for _, entry := range unapplied {
		m = m.after(entry)
		term = max(term, entry.Term)
	}
	if !slices.Equal(m.voters, []uint64{p.Member}) {
		return false, nil
	}
	// The change of voter is in no entry. So the log is applied through one that
	// no former replica has, and each then needs a snapshot, which names the voters.
	seam := raftlog.Entry{Index: p.Applied + uint64(len(unapplied)) + 1, Term: term + 1}
	members := membership{size: m.size, voters: []uint64{e.id}}.encode()
	if err := tx.ReserveVital(ledger.LogSize([]raftlog.Entry{seam}, members)); err != nil {
		return false, err
	}
	tx.Append(replica, []raftlog.Entry{seam})
	tx.Apply(replica, seam.Index, members, nil)
	p = tx.Progress(replica)
	p.Member = e.id
	p.Term = seam.Term
	p.Vote = e.id
	tx.SetProgress(replica, p)
	return true, nil
}

// leftAloneAt returns the index of the unapplied entry that removes the other
// of two voters, or zero. That entry counts as committed. The other may have
// dropped its replica already, while a crash has taken the commit index here, so
// that no election could ever be held. And it can never be overwritten: only
// this replica can have proposed it, and no other is elected without its vote.
func (m membership) leftAloneAt(self uint64, unapplied []raftlog.Entry) uint64 {
	if len(m.voters) != 2 || !slices.Contains(m.voters, self) {
		return 0
	}
	for _, entry := range unapplied {
		next := m.after(entry)
		if slices.Equal(next.voters, []uint64{self}) {
			return entry.Index
		}
		if len(next.voters) != 2 {
			break
		}
		m = next
	}
	return 0
}

// after returns the membership that applying entry would leave.
func (m membership) after(entry raftlog.Entry) membership {
	if pb.EntryType(entry.Type) != pb.EntryConfChange {
		return m
	}
	change := m.step(entry.Data)
	if change == nil {
		return m
	}
	id := change.GetNodeId()
	size := varint.NewReader(change.Context)
	others := func(ids []uint64) []uint64 {
		return slices.DeleteFunc(slices.Clone(ids), func(other uint64) bool { return other == id })
	}
	next := membership{size: int(size.Int()), voters: others(m.voters), learners: others(m.learners)}
	if change.GetType() == pb.ConfChangeAddNode {
		next.voters = append(next.voters, id)
	} else if change.GetType() == pb.ConfChangeAddLearnerNode {
		next.learners = append(next.learners, id)
	}
	return next
}
