package quorum

import (
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/internal/remote"
)

// A tenure is a run of deliveries to single active consumers: see [remote.Tenure].

// tenureNode is no member's id. A tenure is logged as an empty request of this
// node, with the term as its boot. Every replica remembers each node's last
// request, in checkpoints and snapshots too, and so knows the latest tenure.
const tenureNode = 1 << 61

// Tenure implements remote.Backend.
func (l *leader) Tenure() (remote.Tenure, bool) {
	l.store.Lock()
	defer l.store.Unlock()
	last := l.store.Sessions().Last(tenureNode)
	return remote.Tenure{Term: last.Boot, Number: last.Seq}, l.Settings().SingleActiveConsumer
}

// BeginTenure implements remote.Backend.
func (l *leader) BeginTenure(t remote.Tenure) {
	c := queuemachine.Command{Request: raftlog.Request{Node: tenureNode, Boot: t.Term, Seq: t.Number, Floor: t.Number}}
	l.group.Propose(l.term, c.Data())
}
