package multiraft

import (
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// Machine is the user of a group. The loop calls it, so it must not block.
type Machine interface {
	// Lead says that this replica leads, and has applied all entries of earlier
	// terms. inherited is false if no other replica can have led.
	Lead(term uint64, inherited bool)
	// Resign ends what Lead began. Any proposal that is not applied yet may be
	// lost. Lead may follow again, even in the same term.
	Resign()
	// Applied follows entries that the ledger has applied, or damaged bodies that it has mended.
	Applied([]ledger.Receipt)
	// Place returns the nodes that should hold the group, given those that do
	// and the number that is asked for.
	Place(current []uint64, size int) []uint64
	// Evicted says that the group is closed, since it goes on without this replica.
	Evicted()
}

// Opaque is a state machine whose state is kept outside the ledger. It must skip
// the entries that it already has. An error stops the node, unless it is that of
// a full disk: then nothing may have changed, and Apply is called again.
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
	// Founders are the first voters, of which the first is to lead. If the replica
	// is unused and this node is among them, the group starts after FirstIndex,
	// which is at least 1, and is to have Size replicas.
	Founders   []uint64
	FirstIndex uint64
	Size       int
	// Unled says that the group was defined during this run of this node, which thus
	// cannot have led it before. As the first founder, it then leads without an election.
	Unled bool
}

// Group is this node's replica of one group. Its methods do not wait.
type Group struct {
	spec   Spec
	engine *Engine
	loop   *loop
	id     uint64
	log    *slog.Logger
	status atomic.Pointer[Status]
	// statusChange is notified after status or closed is set.
	statusChange signal
	// closed is set before the replica's data may be dropped.
	closed atomic.Bool
	// reseating counts those who wait for it to be quiet, because its peers are gone for good.
	reseating atomic.Int32
	state     stateMachine

	// The loop's own.
	node               *raft.RawNode // nil once closed
	tail               tail
	term, vote, commit uint64 // as given to the log
	applied            uint64
	appliedTerm        uint64
	members            membership
	encodedMembers     []byte
	// appended is the last entry that Raft has asked to have stored.
	appended uint64
	// lastChange is the last of those that changes the members, or is a new leader's first.
	lastChange uint64
	// bundled has the bundles of the entries from the tail's first on, in order.
	// Those up to expired are to leave the tail once they are applied.
	bundled  []bundledEntry
	expired  uint64
	gathered gathered
	dirty    bool // it is in its loop's list
	outboxes []*outbox
	// backlog holds the committed entries that wait for the state machine to be prepared.
	backlog []*pb.Message
	// restored is the index of the last snapshot that Raft took, stored or not.
	restored uint64
	leader   uint64
	// hadLeader says that this replica has known a leader since it was opened.
	hadLeader bool
	// leading is the term in which the Machine was told to lead, or zero.
	leading uint64
	// dropped says that a proposal was refused although this replica may still lead.
	dropped bool
	// ticks counts the group's ticks, and so stands still while it is quiesced.
	ticks int
	// awakeTicks counts the ticks for which the group stays awake in any case.
	awakeTicks int
	// campaignIn counts the ticks until this replica campaigns, if it is above zero.
	campaignIn int
	// splitTerm is the last term in which another candidate stood against this one.
	splitTerm uint64
	// ignoredPreVote is the last pre-vote that Raft ignored, since this replica had a leader.
	ignoredPreVote     *pb.Message
	ignoredPreVoteTick int
	// membershipChecks counts the times that it will yet ask whether it is still a member.
	membershipChecks int
	// abstaining and yielding are the two ways in which a replica that has lost
	// Raft state waits to be rebuilt: see rebuild.go.
	abstaining, yielding bool
	// receiving says that a snapshot is on its way in.
	receiving bool
	// quiet is notified when the backlog is done, a snapshot has ended, or the group is closed.
	quiet signal
	// reseated says that others have led, although this replica may be the only voter.
	reseated bool

	submissions submissions
	mender      mender
}

// Open starts this node's replica of the group whose log spec names.
func (e *Engine) Open(spec Spec) *Group {
	g := &Group{spec: spec, engine: e, id: spec.Replica.Group(), log: e.log.With("group", spec.Name)}
	g.state = newStateMachine(e.ledger, &spec)
	g.loop = e.loopOf(g.id)
	g.tail.group = g
	g.status.Store(new(Status))
	g.loop.post(g.start)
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
	founding := p.Member == 0 && slices.Contains(g.spec.Founders, e.id)
	if founding {
		// Every founder starts the same, so this needs no write until the first vote.
		p = raftlog.Progress{Term: firstTerm, Commit: g.spec.FirstIndex, Applied: g.spec.FirstIndex, AppliedTerm: firstTerm}
		p.Membership = membership{size: g.spec.Size, voters: slices.Sorted(slices.Values(g.spec.Founders))}.encode()
	}
	assumesLead := founding && g.leadsFirstTerm()
	if assumesLead {
		p.Term--
	}
	g.term = p.Term
	g.vote = p.Vote
	g.commit = p.Commit
	g.applied = p.Applied
	g.appliedTerm = p.AppliedTerm
	g.setMembers(decodeMembership(p.Membership))
	g.tail.beforeIndex = p.Applied
	g.tail.beforeTerm = p.AppliedTerm
	g.tail.append(fromLogEntries(unapplied))
	g.commit = max(min(g.commit, g.tail.last()), g.members.leftAloneAt(e.id, unapplied))
	g.node, err = raft.NewRawNode(&raft.Config{
		ID:                        e.id,
		ElectionTick:              electionTicks,
		HeartbeatTick:             heartbeatTicks,
		Storage:                   &g.tail,
		Applied:                   p.Applied,
		AsyncStorageWrites:        true,
		CheckQuorum:               true,
		PreVote:                   true,
		StepDownOnRemoval:         true,
		DisableProposalForwarding: !g.spec.Forwards,
		MaxSizePerMsg:             1 << 20,
		MaxCommittedSizePerReady:  16 << 20,
		MaxInflightMsgs:           1024,
		MaxInflightBytes:          8 << 20,
		Logger:                    raftLogger{g.log},
	})
	if err != nil {
		return err
	}
	g.closed.Store(false)
	g.loop.groups[g.id] = g
	g.watchBodies()
	g.checkDamage()
	if assumesLead {
		g.assumeLead()
	} else {
		g.seekLeader()
	}
	if founding {
		g.greetFirstFounder()
	}
	g.publishStatus()
	return nil
}

// Close stops the replica, and leaves its data. It calls the Machine's Resign if need be.
func (g *Group) Close() { g.do(g.close) }

func (g *Group) close() {
	g.resign()
	g.closeOutboxes()
	g.bundled = nil
	g.expired = 0
	g.tail = tail{group: g} // the loop may refer to the group for a while yet
	g.node = nil
	g.closed.Store(true)
	if g.loop.groups[g.id] == g {
		delete(g.loop.groups, g.id)
	}
	delete(g.loop.awake, g)
	g.awakeTicks = 0
	g.statusChange.notify()
	g.quiet.notify()
}

// do runs task on the loop, if the group is open then.
func (g *Group) do(task func()) {
	g.loop.post(func() {
		if g.node != nil {
			task()
			g.markDirty()
		}
	})
}

// shutDown closes the group and forgets all that it had under way, so that it can start again.
func (g *Group) shutDown() {
	l := g.loop
	g.close()
	l.writes = slices.DeleteFunc(l.writes, func(w write) bool { return w.group == g })
	l.unsynced = slices.DeleteFunc(l.unsynced, func(a unsyncedWrite) bool { return a.group == g })
	g.leader = 0
	g.restored = 0
	g.abstaining = false
}
