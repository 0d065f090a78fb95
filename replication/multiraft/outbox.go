package multiraft

import (
	"slices"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/replication/transport"
)

// A node sends to a peer on two connections. The data connection has the ordinary
// groups' MsgApps, empty ones too, since Raft would take one that overtook its
// predecessors for a gap. The control connection has all else, which is small and
// may overtake, so a vote or an urgent entry never waits behind bodies.
//
// All groups share one budget for what is encoded and unsent on a data connection.
// Beyond it, each group's appends wait in an outbox, and the outboxes are served
// round-robin as the connection drains. A pending append only points at entries
// that its group has in memory anyway, so waiting costs no copy and nothing is sent
// twice. When the group trims those entries, the outbox is lost: it discards all
// appends until it is served. Only then is Raft told, which sends one snapshot instead.

const (
	// dataBudget bounds the unsent bytes of a data connection, apart from one message.
	dataBudget = 32 << 20
	// congested is the backlog from which a connection goes without the messages
	// that are repeated anyway.
	congested = 1 << 20
)

// isUrgent reports whether a group's entries go ahead of all others: on the control
// connection, past the budgets, and into a disk that is too full for bodies. It goes
// by the id, since a reader must tell before the loop has looked the group up.
func isUrgent(group uint64) bool { return group == raftlog.ControlGroup }

// dataConn is one loop's use of the data connection to a peer.
type dataConn struct {
	*dataPipe
	waiting []*outbox // in the order that they are to be served
}

// outbox is one group's appends to one peer. It is the loop's own.
type outbox struct {
	group   *Group
	to      uint64
	pending []*pb.Message
	// lost says that an append was discarded, and Raft has yet to be told.
	lost bool
	// waiting says that the outbox is in its connection's list.
	waiting bool
	// unanswered is where the last append with entries began, until it is answered.
	unanswered position
	// last is the last append of any kind.
	last appendHeader
	// sent is where the last one with entries ended.
	sent    position
	pruning pruning
}

// position is the entry that an append follows, and its sender's term.
type position struct{ term, index uint64 }

// appendHeader is all that an append without entries says.
type appendHeader struct {
	position
	commit uint64
}

// runData keeps a data connection until it ends. Only keep-alives come back.
func (e *Engine) runData(id uint64, pipe *transport.Pipe) {
	shared := &dataPipe{pipe: pipe, peer: id, sending: sendings.Add(1)}
	e.postAll(func(l *loop) { l.setDataConn(id, shared) })
	_, _, _ = pipe.Receive()
	e.postAll(func(l *loop) { l.setDataConn(id, nil) })
}

func (l *loop) setDataConn(id uint64, pipe *dataPipe) {
	delete(l.dataConns, id)
	if pipe != nil {
		l.dataConns[id] = &dataConn{dataPipe: pipe}
	}
	for _, g := range l.groups {
		g.outboxes = slices.DeleteFunc(g.outboxes, func(o *outbox) bool { return o.to == id })
		if !isUrgent(g.id) && g.leader == l.id {
			g.node.ReportUnreachable(id)
			g.wake()
		}
	}
}

func (g *Group) outbox(to uint64) *outbox {
	for _, o := range g.outboxes {
		if o.to == to {
			return o
		}
	}
	o := &outbox{group: g, to: to}
	g.outboxes = append(g.outboxes, o)
	return o
}

// sendAppend sends an ordinary group's MsgApp, or leaves it in its outbox until the connection has room.
func (l *loop) sendAppend(g *Group, m *pb.Message) {
	conn := l.dataConns[m.GetTo()]
	if conn == nil || g.withholds(m) {
		return
	}
	o := g.outbox(m.GetTo())
	backlog := l.backlog(conn.pipe)
	if o.lost || !o.filter(m, backlog) {
		return
	}
	if len(conn.waiting) == 0 && backlog < dataBudget {
		l.transmitAppend(conn.dataPipe, g, m)
		return
	}
	o.add(m)
	if !o.waiting {
		o.waiting = true
		conn.waiting = append(conn.waiting, o)
	}
}

// filter reports whether m is worth sending, and may take its entries out.
//
// Raft repeats its last append at every answer to a heartbeat, and those
// overtake the data connection. A repeat goes without its entries: the answer to it still
// tells whether they arrived.
//
// Raft also sends an empty append whenever more is committed. That would nearly double
// the messages of a round, and the next append or heartbeat says the same. So it is
// left out, unless it is repeated or tells of a change of members or of leader: if the
// leader died next, the others might need to know that to elect another.
func (o *outbox) filter(m *pb.Message, backlog int) bool {
	at := position{term: m.GetTerm(), index: m.GetIndex()}
	if len(m.Entries) > 0 && at == o.unanswered {
		if len(o.pending) > 0 {
			return false
		}
		m.Entries = nil
	}
	if len(m.Entries) > 0 {
		o.unanswered = at
		o.sent = position{term: at.term, index: at.index + uint64(len(m.Entries))}
	}
	previous := o.last
	o.last = appendHeader{position: at, commit: m.GetCommit()}
	if len(m.Entries) == 0 && at == o.sent && o.last.commit > previous.commit && previous.commit >= o.group.lastChange {
		return false
	}
	return len(m.Entries) > 0 || o.last != previous || backlog < congested
}

// answered follows a MsgAppResp from the outbox's peer.
func (o *outbox) answered(m *pb.Message) {
	acceptsLater := m.GetIndex() > o.unanswered.index && !m.GetReject()
	if m.GetIndex() == o.unanswered.index || acceptsLater {
		o.unanswered = position{}
	}
}

// add puts m among the pending appends, in place of those that it supersedes.
func (o *outbox) add(m *pb.Message) {
	keep := len(o.pending)
	for ; keep > 0; keep-- {
		earlier := o.pending[keep-1]
		precedes := earlier.GetTerm() == m.GetTerm() && earlier.GetIndex()+uint64(len(earlier.Entries)) <= m.GetIndex()
		if precedes && len(earlier.Entries) > 0 {
			break
		}
	}
	clear(o.pending[keep:])
	o.pending = append(o.pending[:keep], m)
}

// dropPending gives up the outboxes that point at an entry up to index, which is leaving memory.
func (g *Group) dropPending(index uint64) {
	for _, o := range g.outboxes {
		if len(o.pending) > 0 && o.pending[0].GetIndex() < index {
			o.pending = nil
			o.lost = true
		}
	}
}

// closeOutboxes keeps the data connections from holding on to a group that is closed.
func (g *Group) closeOutboxes() {
	for _, o := range g.outboxes {
		if conn := g.loop.dataConns[o.to]; conn != nil && o.waiting {
			conn.waiting = slices.DeleteFunc(conn.waiting, func(other *outbox) bool { return other == o })
		}
	}
	g.outboxes = nil
}

// drainOutboxes sends one append of each waiting outbox after another, while there is
// room. Answers and ticks bring the loop here for as long as a peer is behind.
func (l *loop) drainOutboxes() {
	for _, conn := range l.dataConns {
		for len(conn.waiting) > 0 && l.backlog(conn.pipe) < dataBudget {
			o := conn.waiting[0]
			conn.waiting[0] = nil
			conn.waiting = conn.waiting[1:]
			o.sendNext(conn.dataPipe)
			o.waiting = len(o.pending) > 0
			if o.waiting {
				conn.waiting = append(conn.waiting, o)
			}
		}
	}
}

// sendNext sends the first pending append, or tells Raft that some were discarded.
func (o *outbox) sendNext(conn *dataPipe) {
	g := o.group
	if o.lost {
		o.lost = false
		o.unanswered = position{}
		g.node.ReportUnreachable(o.to)
		g.wake()
	} else if len(o.pending) > 0 {
		g.loop.transmitAppend(conn, g, o.pending[0])
		o.pending[0] = nil
		o.pending = o.pending[1:]
	}
}
