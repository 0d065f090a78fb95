package multiraft

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Machine is the user of a group. The loop calls it, so it must not block.
type Machine interface {
	// Lead says that this replica leads and is up to date. inherited is false
	// if no other can have led. Resign ends that, and any proposal may be lost.
	Lead(term uint64, inherited bool)
	Resign()
	// Applied follows entries that the ledger has applied, or messages that it has mended.
	Applied([]ledger.Receipt)
	// Place returns the nodes that should hold the group, given those that do
	// and the number that is asked for.
	Place(current []uint64, size int) []uint64
	// Evicted says that the group is closed, since it goes on without this replica.
	Evicted()
}

// Opaque is a state machine whose state is kept outside the ledger. It
// must skip those that it already has. An error stops the node, unless it is
// that of a full disk: then nothing may have changed, and Apply is called again.
type Opaque interface {
	Apply([]ledger.Entry) error
	Snapshot() []byte
	Restore([]byte) error
}

// Spec describes a group.
type Spec struct {
	// Name is for logs.
	Name    string
	Replica *ledger.Replica
	Machine Machine
	// Opaque is nil if the state machine is the Replica's own.
	Opaque Opaque
	// Forwards lets any replica propose, by way of its leader.
	Forwards bool
	// Permanent groups have a replica on every node for good. One that has lost data
	// is emptied and starts again, where another group's would be evicted.
	Permanent bool
	// Founders are the first voters, the one to lead foremost. If the replica
	// is unused and this node is among them, the group starts after FirstIndex,
	// which is at least 1, and is to have Size replicas.
	Founders   []uint64
	FirstIndex uint64
	Size       int
}

// Status is a group as one replica sees it.
type Status struct {
	Leader, Term, Applied uint64
	Voters, Learners      []uint64
	// Stored is, on the leader, the last entry that each replica is known to have.
	Stored map[uint64]uint64
}

// Group is this node's replica of one group. Its methods do not wait.
type Group struct {
	spec   Spec
	engine *Engine
	id     uint64
	log    *slog.Logger
	status atomic.Pointer[Status]
	// closed is set before the replica's data may be dropped.
	closed atomic.Bool
	state  stateMachine

	// The loop's own.
	node               *raft.RawNode // nil once closed
	tail               tail
	term, vote, commit uint64 // as given to the log
	applied            uint64
	appliedTerm        uint64
	members            membership
	flows              []*flow
	// backlog holds the committed entries that wait for the state machine to be prepared.
	backlog []*pb.Message
	// restored is the index of the last snapshot that Raft took, stored or not.
	restored uint64
	leader   uint64
	// leading is the term in which the Machine was told to lead, or zero.
	leading uint64
	// dropped says that a proposal was refused although this replica may still lead.
	dropped bool
	// restless counts the ticks for which the group stays awake in any case.
	restless   int
	campaignIn int // ticks, or zero
	// splitTerm is the last term in which another candidate stood against this one.
	splitTerm uint64
	// earlyBid is the last pre-vote that Raft ignored, since this replica had a leader.
	earlyBid     *pb.Message
	earlyBidTick int
	// doubts counts the times that it will yet ask whether it is still a member.
	doubts     int
	ticks      int
	abstaining bool
	yielding   bool // it has lost Raft state, and is one of two voters
	receiving  bool // a snapshot
	// reseated says that others have led, although this replica may be the only voter.
	reseated bool

	submissions submissions
	mender      mender
}

// Open starts this node's replica of the group whose log spec names.
func (e *Engine) Open(spec Spec) *Group {
	g := &Group{spec: spec, engine: e, id: spec.Replica.Group(), log: e.log.With("group", spec.Name)}
	g.state = newStateMachine(e.ledger, &spec)
	g.tail.group = g
	g.status.Store(new(Status))
	e.post(g.start)
	return g
}

func (g *Group) start() {
	if err := g.open(); err != nil {
		g.engine.ledger.Store().Fail(fmt.Errorf("opening the Raft log of %s: %w", g.spec.Name, err))
	}
}

func (g *Group) open() (err error) {
	e := g.engine
	tx := e.ledger.Begin()
	p := tx.Progress(g.spec.Replica)
	unapplied, err := tx.Unapplied(g.spec.Replica)
	_, _ = tx.Commit() // it wrote nothing
	if err != nil {
		return err
	}
	if p.Member == 0 && slices.Contains(g.spec.Founders, e.id) {
		// Every founder starts the same, so this needs no write until the first vote.
		p = raftlog.Progress{Term: 1, Commit: g.spec.FirstIndex, Applied: g.spec.FirstIndex, AppliedTerm: 1}
		p.Membership = membership{size: g.spec.Size, voters: slices.Sorted(slices.Values(g.spec.Founders))}.encode()
	}
	g.term = p.Term
	g.vote = p.Vote
	g.commit = p.Commit
	g.applied = p.Applied
	g.appliedTerm = p.AppliedTerm
	g.members = decodeMembership(p.Membership)
	g.tail.beforeIndex = p.Applied
	g.tail.beforeTerm = p.AppliedTerm
	g.tail.append(fromLedger(unapplied))
	g.commit = max(min(g.commit, g.tail.last()), g.members.leftAloneAt(e.id, unapplied))
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: e.id, ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, Storage: &g.tail, Applied: p.Applied,
		AsyncStorageWrites: true, CheckQuorum: true, PreVote: true, StepDownOnRemoval: true, DisableProposalForwarding: !g.spec.Forwards,
		MaxSizePerMsg: 1 << 20, MaxCommittedSizePerReady: 16 << 20, MaxInflightMsgs: 1024, MaxInflightBytes: 8 << 20,
		Logger: raftLogger{g.log},
	})
	if err != nil {
		return err
	}
	g.closed.Store(false)
	e.groups[g.id] = g
	g.watchMessages()
	g.checkDamage()
	g.seekLeader()
	g.publish()
	return nil
}

// Close stops the replica, and leaves its data. It calls the Machine's Resign if need be.
func (g *Group) Close() { g.do(g.close) }

func (g *Group) close() {
	g.resign()
	g.closeFlows()
	g.node = nil
	g.closed.Store(true)
	if e := g.engine; e.groups[g.id] == g {
		delete(e.groups, g.id)
	}
	delete(g.engine.awake, g)
}

// do runs task on the loop, if the group is open then.
func (g *Group) do(task func()) {
	g.engine.post(func() {
		if g.node != nil {
			task()
			g.engine.dirty[g] = struct{}{}
		}
	})
}

// Propose appends data to the log if this replica still leads in the given
// term. A group that Forwards takes term zero, and forwards to its leader.
func (g *Group) Propose(term uint64, data []byte) {
	g.do(func() {
		g.checkDamage()
		if term != 0 && (term != g.leading || g.dropped) || g.abstaining {
			return
		}
		if g.node.Propose(data) != nil && term != 0 {
			g.dropped = true
		}
		g.stir()
	})
}

// Transfer hands the lead to a voter or, given zero, to the one furthest ahead
// among those that suitable accepts.
func (g *Group) Transfer(to uint64, suitable func(uint64) bool) {
	g.do(func() { g.transfer(to, suitable) })
}

func (g *Group) transfer(to uint64, suitable func(uint64) bool) {
	if g.leader != g.engine.id {
		return
	}
	// Ties go a different way in each group, to spread the leaders.
	var best []uint64
	var furthest uint64
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) {
		if id == g.engine.id || p.IsLearner || !g.engine.Live(id) || to != 0 && id != to || suitable != nil && !suitable(id) {
			return
		}
		if stored := min(p.Match, g.applied); stored > furthest || best == nil {
			best = []uint64{id}
			furthest = stored
		} else if stored == furthest {
			best = append(best, id)
		}
	})
	if best != nil {
		g.node.TransferLeader(best[g.id%uint64(len(best))])
		g.stir()
	}
}

// Status returns what the replica last knew.
func (g *Group) Status() Status { return *g.status.Load() }

func (g *Group) publish() {
	s := &Status{
		Leader: g.leader, Term: g.term, Applied: g.applied,
		Voters: g.members.voters, Learners: g.members.learners,
	}
	if g.leader == g.engine.id {
		s.Stored = map[uint64]uint64{}
		g.node.WithProgress(func(id uint64, _ raft.ProgressType, p tracker.Progress) { s.Stored[id] = p.Match })
	}
	g.status.Store(s)
}

// review tells the Machine when it starts or stops leading.
func (g *Group) review() {
	status := g.node.BasicStatus()
	leads := status.RaftState == raft.StateLeader && !g.abstaining && !g.yielding
	if !leads || g.leading != status.GetTerm() || g.dropped && status.LeadTransferee == 0 {
		g.resign()
	}
	if leads && g.leading == 0 && g.appliedTerm == status.GetTerm() {
		g.leading = g.appliedTerm
		g.publish()
		g.spec.Machine.Lead(g.leading, g.reseated || len(g.members.voters) > 1 && g.applied > g.spec.FirstIndex+1)
		g.stir()
	}
}

func (g *Group) resign() {
	g.dropped = false
	if g.leading != 0 {
		g.leading = 0
		g.spec.Machine.Resign()
	}
}
