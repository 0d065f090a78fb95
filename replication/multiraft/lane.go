package multiraft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

// A node sends to a peer on two connections. The data lane has the ordinary
// groups' MsgApps, empty ones too, since Raft would take one that overtook its
// predecessors for a gap. The control lane has all else, which is small and may
// overtake, so a vote or an urgent entry never waits behind messages.
//
// All groups share one budget for what is encoded and queued on a data lane.
// Beyond it, each group's appends are held in a flow, and the flows take turns
// as the lane drains. A held append only points at entries that its group has in
// memory anyway, so holding costs no copy and nothing is sent twice. When the
// group trims those entries, the flow is lost: it discards its appends until its
// turn comes, and only then is Raft told, which sends one snapshot instead.

const (
	// laneBudget bounds the bytes queued on a data lane, apart from one message.
	laneBudget = 32 << 20
	// congested is the backlog from which a lane goes without the messages
	// that are repeated anyway.
	congested = 1 << 20
)

// isUrgent reports whether a group's entries go ahead of all others: on the control
// lane, past the budgets, and into a disk that is too full for messages. It goes by
// the id, since a reader must tell before the loop has looked the group up.
func isUrgent(group uint64) bool { return group == raftlog.ControlGroup }

// lane is the data lane to one peer. It is the loop's own.
type lane struct {
	pipe    *transport.Pipe
	waiting []*flow // in turn
}

// flow is one group's appends to one peer. It is the loop's own.
type flow struct {
	group *Group
	to    uint64
	held  []*pb.Message
	// lost says that an append was discarded, and Raft has yet to be told.
	lost bool
	// waiting says that the flow is in its lane's list.
	waiting bool
	// unanswered is where the last append with entries began, until it is answered.
	unanswered position
	// announced is the last append of any kind.
	announced announcement
	pruning   pruning
}

// position is the entry that an append follows, and its sender's term.
type position struct{ term, index uint64 }

type announcement struct {
	position
	commit uint64
}

// runLane holds a data lane. Only keep-alives come back.
func (e *Engine) runLane(id uint64, pipe *transport.Pipe) {
	e.post(func() { e.setLane(id, pipe) })
	_, _, _ = pipe.Receive()
	e.post(func() { e.setLane(id, nil) })
}

func (e *Engine) setLane(id uint64, pipe *transport.Pipe) {
	delete(e.lanes, id)
	if pipe != nil {
		e.lanes[id] = &lane{pipe: pipe}
	}
	for _, g := range e.groups {
		g.flows = slices.DeleteFunc(g.flows, func(f *flow) bool { return f.to == id })
		if !isUrgent(g.id) && g.leader == e.id {
			g.node.ReportUnreachable(id)
			g.stir()
		}
	}
}

func (g *Group) flow(to uint64) *flow {
	for _, f := range g.flows {
		if f.to == to {
			return f
		}
	}
	f := &flow{group: g, to: to}
	g.flows = append(g.flows, f)
	return f
}

// sendAppend sends an ordinary group's MsgApp, or holds it until the lane has room.
func (e *Engine) sendAppend(g *Group, m *pb.Message) {
	l := e.lanes[m.GetTo()]
	if l == nil || g.withholds(m) {
		return
	}
	f := g.flow(m.GetTo())
	backlog := l.pipe.Queued()
	if f.lost || !f.filter(m, backlog) {
		return
	}
	if len(l.waiting) == 0 && backlog < laneBudget {
		e.transmit(l.pipe, g, m)
		return
	}
	f.hold(m)
	if !f.waiting {
		f.waiting = true
		l.waiting = append(l.waiting, f)
	}
}

// filter reports whether m is worth sending, and may take its entries out.
//
// Raft repeats its last append at every answer to a heartbeat, and those
// overtake the lane. A repeat goes without its entries: the answer to it still
// tells whether they arrived.
func (f *flow) filter(m *pb.Message, backlog int) bool {
	at := position{term: m.GetTerm(), index: m.GetIndex()}
	if len(m.Entries) > 0 && at == f.unanswered {
		if len(f.held) > 0 {
			return false
		}
		m.Entries = nil
	}
	if len(m.Entries) > 0 {
		f.unanswered = at
	}
	previous := f.announced
	f.announced = announcement{position: at, commit: m.GetCommit()}
	return len(m.Entries) > 0 || f.announced != previous || backlog < congested
}

// answered follows a MsgAppResp from the flow's peer.
func (f *flow) answered(m *pb.Message) {
	if m.GetIndex() == f.unanswered.index || m.GetIndex() > f.unanswered.index && !m.GetReject() {
		f.unanswered = position{}
	}
}

// hold adds m to the held appends, in place of those that it supersedes.
func (f *flow) hold(m *pb.Message) {
	keep := len(f.held)
	for ; keep > 0; keep-- {
		earlier := f.held[keep-1]
		precedes := earlier.GetTerm() == m.GetTerm() && earlier.GetIndex()+uint64(len(earlier.Entries)) <= m.GetIndex()
		if precedes && len(earlier.Entries) > 0 {
			break
		}
	}
	clear(f.held[keep:])
	f.held = append(f.held[:keep], m)
}

// dropHeld gives up the flows that hold an entry up to index, which is leaving memory.
func (g *Group) dropHeld(index uint64) {
	for _, f := range g.flows {
		if len(f.held) > 0 && f.held[0].GetIndex() < index {
			f.held = nil
			f.lost = true
		}
	}
}

// closeFlows keeps the lanes from holding on to a group that is closed.
func (g *Group) closeFlows() {
	for _, f := range g.flows {
		if l := g.engine.lanes[f.to]; l != nil && f.waiting {
			l.waiting = slices.DeleteFunc(l.waiting, func(other *flow) bool { return other == f })
		}
	}
	g.flows = nil
}

// drainLanes gives the waiting flows one append each in turn, while there is
// room. Answers and ticks bring the loop here for as long as a peer is behind.
func (e *Engine) drainLanes() {
	for _, l := range e.lanes {
		for len(l.waiting) > 0 && l.pipe.Queued() < laneBudget {
			f := l.waiting[0]
			l.waiting[0], l.waiting = nil, l.waiting[1:]
			f.takeTurn(l.pipe)
			f.waiting = len(f.held) > 0
			if f.waiting {
				l.waiting = append(l.waiting, f)
			}
		}
	}
}

func (f *flow) takeTurn(pipe *transport.Pipe) {
	g := f.group
	if f.lost {
		f.lost = false
		f.unanswered = position{}
		g.node.ReportUnreachable(f.to)
		g.stir()
	} else if len(f.held) > 0 {
		g.engine.transmit(pipe, g, f.held[0])
		f.held[0], f.held = nil, f.held[1:]
	}
}
