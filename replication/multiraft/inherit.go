package multiraft

import (
	"errors"
	"slices"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Inherit makes this node the only voter of a closed replica, if its log ends with
// the node's earlier id as the only voter. It reports whether it did. That is safe
// since nothing can have been committed without this replica, and needed since no
// other may have its bodies.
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
	// The change of voter is in no entry. So the log is applied through a seam, an
	// entry that no former replica has. Each then needs a snapshot, which names the voters.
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
