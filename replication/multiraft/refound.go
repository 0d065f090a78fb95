package multiraft

import (
	"cmp"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Refound replaces the log of a closed replica with that of a group which voters
// have just founded at index, and waits until that is on disk. It is for a state
// that is kept outside the ledger, and is the same on all of them. None may meet the old group again.
func Refound(l *ledger.Ledger, replica *ledger.Replica, self uint64, voters []uint64, index uint64) error {
	if err := l.Reset(replica.Queue(), 0); err != nil {
		return err
	}
	p := raftlog.Progress{Member: self, Term: firstTerm, Commit: index, Applied: index, AppliedTerm: firstTerm}
	p.Membership = membership{size: len(voters), voters: voters}.encode()
	tx := l.Begin()
	err := tx.Reserve(ledger.LogSize(nil, p.Membership))
	if err == nil {
		tx.SetProgress(replica, p)
	}
	_, failure := tx.Commit()
	if err != nil || failure != nil {
		return cmp.Or(err, failure)
	}
	return l.Store().Checkpoint()
}
