package multiraft

import (
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// A round of consensus costs a group much the same for one small entry as for
// many. So a leader's proposals are gathered, and Raft gets those of one round of
// the loop together.
//
// That is not enough when a publisher spreads each batch over a hundred groups, and
// each gets two or three messages at a time. So while many groups are waiting for a
// commit, those with little to propose keep it until their earlier entries are
// applied, as TCP does in Nagle's algorithm. A group then has one round under way,
// and its rounds grow with the load. There is no timer, and a loop with few busy
// groups keeps nothing back.
//
// A proposal may also say that it can wait. It then goes with the group's next one, or
// at the next tick, and so mostly costs no round of its own.
const (
	// busyGroups is how many must be waiting for a commit before any holds back.
	busyGroups = 8
	// worthARound is the size from which proposals are never held back.
	worthARound = 64 << 10
)

// proposal is an entry's data on its way to the loop.
type proposal struct {
	group   *Group
	term    uint64
	data    []byte
	bundles bundle.Table
	canWait bool
}

// gathered is the proposals that a leader has yet to give to Raft. It is the loop's own.
type gathered struct {
	entries []*pb.Entry
	bundles []*bundle.Bundle
	size    int
	// due says that one of them cannot wait.
	due bool
	// inFlight says that earlier ones are not yet applied.
	inFlight bool
}

// Propose appends data to the log if this replica still leads in the given
// term. A group that Forwards takes term zero, and forwards to its leader.
func (g *Group) Propose(term uint64, data []byte) { g.ProposeBundled(term, data, nil) }

// ProposeBundled is Propose for data that names messages in bundles. It is no part of the stable API.
func (g *Group) ProposeBundled(term uint64, data []byte, bundles bundle.Table) {
	g.loop.add(task{proposal: proposal{group: g, term: term, data: data, bundles: bundles}})
	g.loop.wakeLoop()
}

// ProposeLater is Propose for data that may wait up to 50 ms for the group's next
// proposal, or for Hurry. It is no part of the stable API.
func (g *Group) ProposeLater(term uint64, data []byte) {
	g.loop.add(task{proposal: proposal{group: g, term: term, data: data, canWait: true}})
	if !g.loop.ticking.Load() { // or else the tick finds it
		g.loop.wakeLoop()
	}
}

// Hurry ends the wait of what was given to ProposeLater. It is no part of the stable API.
func (g *Group) Hurry() { g.do(func() { g.gathered.due = len(g.gathered.entries) > 0 }) }

func (g *Group) gather(p *proposal) {
	if g.node == nil {
		return
	}
	g.checkDamage()
	// Nothing may follow a dropped proposal, or the log would have them with a gap.
	resigning := p.term != 0 && (p.term != g.leading || g.dropped)
	if resigning || g.abstaining {
		return
	}
	g.wake()
	if p.term == 0 {
		_ = g.node.Propose(p.data) // the submitter notices a loss
		return
	}
	g.gathered.entries = append(g.gathered.entries, &pb.Entry{Data: p.data})
	g.gathered.bundles = append(g.gathered.bundles, p.bundles...)
	g.gathered.size += raftlog.FullSize(p.data)
	g.gathered.due = g.gathered.due || !p.canWait
}

// proposeGathered gives Raft the proposals, unless they are better held back.
func (g *Group) proposeGathered() {
	waiting := &g.gathered
	isBehindOthers := waiting.inFlight && g.loop.inFlight >= busyGroups
	holdsBack := (!waiting.due || isBehindOthers) && waiting.size < worthARound
	if len(waiting.entries) == 0 || holdsBack {
		return
	}
	// Raft may have stepped down since they were gathered, and been elected again.
	stillLeads := g.node.BasicStatus().GetTerm() == g.leading
	if stillLeads && g.node.Step(&pb.Message{Type: pb.MsgProp.Enum(), From: &g.engine.id, Entries: waiting.entries}) == nil {
		g.loop.noteArrived(waiting.bundles)
		g.setInFlight(true)
	} else {
		g.dropped = true
	}
	waiting.clear()
}

func (w *gathered) clear() {
	const keep = 64
	clear(w.entries)
	clear(w.bundles)
	w.entries = w.entries[:0]
	w.bundles = w.bundles[:0]
	w.size = 0
	w.due = false
	if cap(w.entries) > keep || cap(w.bundles) > keep {
		w.entries = nil
		w.bundles = nil
	}
}

func (g *Group) setInFlight(inFlight bool) {
	if g.gathered.inFlight == inFlight {
		return
	}
	g.gathered.inFlight = inFlight
	if inFlight {
		g.loop.inFlight++
	} else {
		g.loop.inFlight--
	}
}
