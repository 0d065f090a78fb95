package multiraft

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Full disks
//
// Giving disk space back takes Raft entries, and those are applied in order. An
// entry with bodies that a majority cannot store would hold up the later ones that
// remove bodies. So bodies are stopped before Raft has them, and all that Raft
// does have may draw on the room that the log keeps back.
//
//  1. A leader admits bodies only if it and a majority have room.
//  2. A leader without room hands over if a majority has some.
//  3. A follower without room is sent no bodies, and declines any that come,
//     unless no majority could commit them without it.
//  4. A follower that is behind for that reason is sent snapshots that Raft has
//     not asked for. Their first step prunes what the leader no longer has, which
//     needs no room.

const (
	// pruneTicks is how often a follower without room is told what is gone, and
	// pruneAgainTicks how often if nothing has changed.
	pruneTicks      = 20
	pruneAgainTicks = 10 * pruneTicks
)

// pruning is what a leader remembers of a follower without room.
type pruning struct {
	// match is the last entry that the follower had at the previous look.
	match uint64
	// sentIndex is the index of the last snapshot that it was sent for pruning, and
	// sentTick when. sending says that this one is still under way.
	sentIndex uint64
	sentTick  int
	sending   bool
}

func isMajority(nodes []uint64, counts func(uint64) bool) bool {
	count := 0
	for _, id := range nodes {
		if counts(id) {
			count++
		}
	}
	return count > len(nodes)/2
}

func (e *Engine) hasRoom(node uint64) bool { return !e.room.isShort(node) && e.Live(node) }

// Admit reports whether a leader may propose bodies that take size bytes in the
// log. One that has no room and can hand over says yes, drops the proposal and
// resigns, so that the sender repeats it to the next leader.
// After a yes, Propose and then Proposed must follow.
func (g *Group) Admit(size int) bool {
	if !g.admit(size) {
		return false
	}
	g.engine.room.addProposing(size)
	return true
}

// Proposed ends what Admit began.
func (g *Group) Proposed(size int) {
	g.loop.add(task{proposed: size}) // it is not worth a round of its own
}

func (g *Group) admit(size int) bool {
	e := g.engine
	status := g.status.Load()
	if e.room.anyShort.Load() && !isMajority(status.Voters, e.hasRoom) {
		return false
	}
	if e.reserve(int64(size), e.segments(2)) {
		return true
	}
	successor := g.successors(status)
	if successor == nil {
		return false
	}
	g.do(func() {
		g.transfer(0, successor)
		g.dropped = true
	})
	return true
}

// successors returns the test for those that a leader without room should hand
// over to, or nil if it should stay.
func (g *Group) successors(status *Status) func(uint64) bool {
	e := g.engine
	suitable := func(id uint64) bool { return e.hasRoom(id) && status.Stored[id] >= status.Applied }
	if e.hasRoom(e.id) || !isMajority(status.Voters, e.hasRoom) || !slices.ContainsFunc(status.Voters, suitable) {
		return nil
	}
	return suitable
}

// bodyBytes returns the size of those among entries that carry
// bodies, and how many entries come before the first of them.
func bodyBytes(entries []*pb.Entry) (size int64, before int) {
	for _, entry := range entries {
		if entry.GetType() == pb.EntryNormal && raftlog.HasBodies(entry.Data) {
			size += int64(raftlog.FullSize(entry.Data))
		} else if size == 0 {
			before++
		}
	}
	return size, before
}

// withholds reports whether a leader's append has bodies that its receiver
// would decline. Raft takes it for lost, and tries again at each heartbeat.
func (g *Group) withholds(m *pb.Message) bool {
	e := g.engine
	if !e.room.isShort(m.GetTo()) {
		return false
	}
	size, _ := bodyBytes(m.Entries)
	return size > 0 && isMajority(g.members.voters, e.hasRoom)
}

// stepEntries is step for an ordinary group's message with entries. It leaves out those
// that there is no room for.
func (l *loop) stepEntries(id uint64, m *pb.Message) {
	size, before := bodyBytes(m.Entries)
	if g := l.groups[id]; g != nil && size > 0 && !g.accepts(size) {
		m.Entries = m.Entries[:before]
	}
	if len(m.Entries) > 0 { // an answer would only bring the same again at once
		l.step(id, m)
	}
}

// accepts reserves room on a follower for size bytes of bodies. It uses the last
// of its room only for those that no majority could commit without it.
func (g *Group) accepts(size int64) bool {
	e := g.engine
	if e.reserve(size, e.segments(2)) {
		return true
	}
	return !isMajority(g.members.voters, e.hasRoom) && e.reserve(size, size)
}

// handleFullDisks is the part of a leader's tick that deals with full disks.
func (g *Group) handleFullDisks() {
	e := g.engine
	if isUrgent(g.id) || !e.room.anyShort.Load() {
		return
	}
	if g.ticks%upkeepTicks == 0 && g.node.BasicStatus().LeadTransferee == 0 {
		if successor := g.successors(g.status.Load()); successor != nil {
			g.transfer(0, successor)
		}
	}
	if g.ticks%pruneTicks != 0 {
		return
	}
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == e.id || !e.room.isShort(id) || !e.Live(id) || p.State == tracker.StateSnapshot {
			return
		}
		state := &g.outbox(id).pruning
		stuck := p.Match < g.applied && p.Match == state.match
		due := g.applied > state.sentIndex || g.ticks-state.sentTick >= pruneAgainTicks
		state.match = p.Match
		if stuck && due && !state.sending {
			g.sendPruningSnapshot(id, state)
		}
	})
}

// sendPruningSnapshot sends one that Raft has not asked for. A follower may take any at any time.
func (g *Group) sendPruningSnapshot(to uint64, state *pruning) {
	e := g.engine
	snapshot, err := g.tail.Snapshot()
	if err != nil {
		return
	}
	term := g.node.BasicStatus().GetTerm()
	m := &pb.Message{Type: pb.MsgSnap.Enum(), From: new(e.id), To: new(to), Term: new(term), Snapshot: snapshot}
	state.sentIndex = g.applied
	state.sentTick = g.ticks
	state.sending = true
	e.running.Go(func() {
		e.sendSnapshot(g, m)
		g.loop.post(func() { state.sending = false })
	})
}

// pauseIfFull spaces the snapshots for a follower without room, which all fail after their first step.
func (e *Engine) pauseIfFull(to uint64) {
	if !e.room.isShort(to) {
		return
	}
	select {
	case <-time.After(pruneTicks * tickPeriod):
	case <-e.life.Done():
	}
}
