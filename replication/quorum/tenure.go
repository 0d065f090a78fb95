package quorum

import (
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// tenureNode is no member's id. A tenure is logged as an empty request of this
// node, with the term as its boot. Every replica remembers each node's last
// request, in checkpoints and snapshots too, and so knows the latest tenure.
const tenureNode = 1 << 61

func (l *leader) Tenure() (remote.Tenure, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store.Lock()
	defer l.store.Unlock()
	last := l.store.LastApplied(tenureNode)
	return remote.Tenure{Term: last.Boot, Number: last.Seq}, l.settings.SingleActiveConsumer
}

func (l *leader) BeginTenure(t remote.Tenure) {
	c := ledger.Command{Origin: ledger.Origin{Node: tenureNode, Boot: t.Term, Seq: t.Number, Floor: t.Number}}
	l.group.Propose(l.term, c.Data(0))
}
