package multiraft

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Giving disk space back takes Raft entries, and those come in order: one with
// messages that a majority cannot store would hold up every settlement after it.
// So messages are stopped before Raft has them, and all that Raft does have may
// draw on the room that the log keeps back.
//
//  1. A leader admits messages only if it and a majority have room.
//  2. A leader without room hands over if a majority has some.
//  3. A follower without room is sent no messages, and declines any that come,
//     unless no majority could commit them without it.
//  4. A follower that is behind for that reason is offered snapshots. Their first
//     step removes what the leader no longer has, which needs no room.

const (
	// offerTicks is how often a follower without room is told what is gone, and
	// offerAgainTicks how often if nothing has changed.
	offerTicks      = 20
	offerAgainTicks = 10 * offerTicks
)

// pruning is what a leader remembers of a follower without room.
type pruning struct {
	match uint64 // at the last look
	// offered is the index of the last offer, and offeredAt its tick.
	offered   uint64
	offeredAt int
	offering  bool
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

// Admit reports whether a leader may propose messages that take size bytes in
// the log. If it would rather hand over, it says yes and drops the proposal.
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
	e := g.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	e.tasks = append(e.tasks, func() { e.room.addProposing(-size) }) // it is not worth a round of its own
}

func (g *Group) admit(size int) bool {
	e := g.engine
	status := g.status.Load()
	if e.room.anyShort.Load() && !isMajority(status.Voters, e.hasRoom) {
		return false
	}
	if e.claim(int64(size), e.segments(2)) {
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

// messageBytes returns the size of those among entries that carry
// messages, and how many entries come before the first of them.
func messageBytes(entries []*pb.Entry) (size int64, before int) {
	for _, entry := range entries {
		if entry.GetType() == pb.EntryNormal && raftlog.HasBodies(entry.Data) {
			size += int64(len(entry.Data))
		} else if size == 0 {
			before++
		}
	}
	return size, before
}

// withholds reports whether a leader's append has messages that its receiver
// would decline. Raft takes it for lost, and tries again at each heartbeat.
func (g *Group) withholds(m *pb.Message) bool {
	e := g.engine
	if !e.room.isShort(m.GetTo()) {
		return false
	}
	size, _ := messageBytes(m.Entries)
	return size > 0 && isMajority(g.members.voters, e.hasRoom)
}

// stepEntries is step for an ordinary group's message with entries. It leaves out those
// that there is no room for.
func (e *Engine) stepEntries(id uint64, m *pb.Message) {
	size, before := messageBytes(m.Entries)
	if g := e.groups[id]; g != nil && size > 0 && !g.accepts(size) {
		m.Entries = m.Entries[:before]
	}
	if len(m.Entries) > 0 { // an answer would only bring the same again at once
		e.step(id, m)
	}
}

func (g *Group) accepts(size int64) bool {
	e := g.engine
	return e.claim(size, e.segments(2)) || !isMajority(g.members.voters, e.hasRoom) && e.claim(size, size)
}

// tendRoom is the part of a leader's tick that deals with full disks.
func (g *Group) tendRoom() {
	e := g.engine
	if isUrgent(g.id) || !e.room.anyShort.Load() {
		return
	}
	if g.ticks%upkeepTicks == 0 && g.node.BasicStatus().LeadTransferee == 0 {
		if successor := g.successors(g.status.Load()); successor != nil {
			g.transfer(0, successor)
		}
	}
	if g.ticks%offerTicks != 0 {
		return
	}
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == e.id || !e.room.isShort(id) || !e.Live(id) || p.State == tracker.StateSnapshot {
			return
		}
		state := &g.flow(id).pruning
		stuck := p.Match < g.applied && p.Match == state.match
		due := g.applied > state.offered || g.ticks-state.offeredAt >= offerAgainTicks
		state.match = p.Match
		if stuck && due && !state.offering {
			g.offerSnapshot(id, state)
		}
	})
}

// offerSnapshot sends one that Raft has not asked for. A follower may take any at any time.
func (g *Group) offerSnapshot(to uint64, state *pruning) {
	e := g.engine
	snapshot, err := g.tail.Snapshot()
	if err != nil {
		return
	}
	m := &pb.Message{Type: pb.MsgSnap.Enum(), From: new(e.id), To: new(to), Term: new(g.node.BasicStatus().GetTerm()), Snapshot: snapshot}
	state.offered = g.applied
	state.offeredAt = g.ticks
	state.offering = true
	e.running.Go(func() {
		e.sendSnapshot(g, m)
		e.post(func() { state.offering = false })
	})
}

// pauseIfFull spaces the snapshots for a follower without room, which all fail after their first step.
func (e *Engine) pauseIfFull(to uint64) {
	if !e.room.isShort(to) {
		return
	}
	select {
	case <-time.After(offerTicks * tickPeriod):
	case <-e.life.Done():
	}
}
