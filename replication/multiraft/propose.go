package multiraft

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// Raft's own forwarding may hold a proposal back for any time, and pass it from
// one deposed leader to the next. So its sender could never tell that it is
// lost. Here each one names the term that it is for, and has a number. Only
// that term's leader takes it, and only if it has taken none with a higher
// number from the same run of the same node. Terms and numbers never fall, so
// the log holds one node's proposals in the order that it made them.

// sender is one run of one node.
type sender struct{ node, boot uint64 }

// submissions is a group's part in ordering proposals. It is the loop's own.
type submissions struct {
	sent uint64
	// taken holds the last number that this replica took from each sender, while it led in term.
	taken map[sender]uint64
	term  uint64
}

// Submit has the leader of a group that Forwards append data, once at
// most. Nothing is sent after the deadline. Once a later submission of this
// Engine is committed, this one either is too, or never will be.
func (g *Group) Submit(data []byte, deadline time.Time) {
	g.do(func() {
		g.checkDamage()
		if g.abstaining || time.Now().After(deadline) {
			return
		}
		e := g.engine
		status := g.node.BasicStatus()
		pipe := e.pipe(status.Lead)
		if pipe != nil && feature.Set(pipe.Peer().Features).Has(feature.OrderedProposals) {
			g.submissions.sent++
			pipe.Send(kindProposal, varint.Append(nil, g.id, status.GetTerm(), e.boot, g.submissions.sent), data)
			return
		}
		if pipe == nil && status.Lead != e.id {
			return // Raft could forward it on a new connection, behind a later one
		}
		// This node leads, or its leader knows only Raft's way.
		_ = g.node.Propose(data) // the submitter notices a loss
		g.wake()
	})
}

// takeProposal handles the payload of a kindProposal, after the group's id.
func (l *loop) takeProposal(id, from uint64, payload []byte) {
	r := varint.NewReader(payload)
	term := r.Uint()
	boot := r.Uint()
	number := r.Uint()
	g := l.groups[id]
	if r.Failed() || g == nil || !g.spec.Forwards || g.abstaining {
		return
	}
	if status := g.node.BasicStatus(); status.Lead != l.id || status.GetTerm() != term {
		return
	}
	s := &g.submissions
	who := sender{node: from, boot: boot}
	if s.term != term {
		s.term = term
		s.taken = map[sender]uint64{}
	}
	if number <= s.taken[who] {
		return
	}
	s.taken[who] = number
	_ = g.node.Propose(r.Rest()) // the submitter notices a loss
	g.wake()
}
