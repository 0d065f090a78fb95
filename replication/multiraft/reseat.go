package multiraft

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/storage/raftlog"
)

// A group that has lost its majority for good can commit nothing, not even a
// change of its voters. Reseating starts a new history from one replica, outside
// Raft and at the price of whatever that replica never received:
//
//  1. The caller compares the Positions of all surviving replicas, and picks one.
//  2. It has those Discarded that may hold something that contradicts the pick.
//  3. The pick is Reseated. It applies all its entries, and then jumps to an index
//     and a term far above the old ones, as the only voter. That place, where the
//     new history is joined to the old, is the seam.
//  4. No other replica has the seam in its log, so each needs a snapshot. That
//     replaces its unapplied entries and its voters, and it is promoted as usual.
//
// Until step 4 the others have no majority and a lower term, so they can do
// nothing. Each step is durable by itself, and the whole may be repeated.

const (
	// seamGap is more than the lost replicas can have been ahead, in terms or in entries of the control group.
	seamGap = 1 << 20
	// quietWait outlasts a snapshot whose sender has vanished.
	quietWait = 5 * time.Second
)

var (
	errLogMoved  = errors.New("the replica has changed meanwhile")
	errGroupBusy = errors.New("the replica is busy with a snapshot or with applying its log")
)

// Position is how far one replica has come.
type Position struct {
	Term, Commit         uint64
	Applied, AppliedTerm uint64
	Last, LastTerm       uint64
	// Voters has the voters as of Applied, and after each change that is yet to be applied.
	Voters [][]uint64
	// Members are the voters and learners at the end of the log.
	Members []uint64
	// Votes is false if the replica is empty, or waits to be rebuilt.
	Votes bool
	// Partial says that a snapshot was cut short here.
	Partial bool
	// Unapplied counts the bodies in the entries after Applied.
	Unapplied int64
}

// Precedes reports whether all that p has applied is certain to be in the log of other.
func (p *Position) Precedes(other *Position) bool {
	committedThere := p.Applied <= other.Commit
	fromTheSameLeader := p.AppliedTerm == other.LastTerm && p.Applied <= other.Last
	return !p.Partial && (committedThere || fromTheSameLeader)
}

// Positions describes the open replicas by group. It waits for the loop.
func (e *Engine) Positions() (map[uint64]Position, error) {
	positions := map[uint64]Position{}
	for _, l := range e.loops {
		ran := l.await(func() {
			for id, g := range l.groups {
				positions[id] = g.position()
			}
		})
		if !ran {
			return nil, e.life.Err()
		}
	}
	return positions, nil
}

func (g *Group) position() Position {
	p := Position{
		Term:        g.term,
		Commit:      max(min(g.commit, g.tail.last()), g.applied),
		Applied:     g.applied,
		AppliedTerm: g.appliedTerm,
		Last:        g.tail.last(),
		Votes:       g.applied > 0 && !g.abstaining,
	}
	p.LastTerm, _ = g.tail.Term(p.Last) // the last is always known
	members := g.members
	p.Voters = append(p.Voters, members.voters)
	for _, entry := range g.unapplied() {
		next := members.after(entry)
		if !slices.Equal(next.voters, members.voters) {
			p.Voters = append(p.Voters, next.voters)
		}
		members = next
	}
	p.Members = members.all()
	tx := g.engine.ledger.Begin()
	p.Partial = tx.HasPartialSnapshot(g.spec.Replica)
	p.Unapplied = tx.UnappliedMessages(g.spec.Replica)
	_, _ = tx.Commit() // it wrote nothing
	return p
}

func (g *Group) unapplied() []raftlog.Entry {
	return slices.DeleteFunc(toLogEntries(g.tail.entries), func(entry raftlog.Entry) bool { return entry.Index <= g.applied })
}

// Seam says how a replica is to be reseated.
type Seam struct {
	// Last and LastTerm are where its log was seen to end. It may only have grown since, in that term.
	Last, LastTerm uint64
	// HighestIndex and HighestTerm are those that any survivor has seen.
	HighestIndex, HighestTerm uint64
	// Learners are the replicas that are to follow it.
	Learners []uint64
}

// Index is that of the seam itself.
func (s *Seam) Index() uint64 { return s.HighestIndex + seamGap }

// Reseat makes this replica the only voter of its group, and waits until that
// is on disk. The group must be unable to commit anything, now and for good.
//
// amend is nil unless the state is kept outside the ledger. It is called after all
// entries have been applied, and must bring the state to the seam's index.
func (g *Group) Reseat(seam Seam, amend func() error) error {
	var unapplied []raftlog.Entry
	err := g.whenQuiet(seam.Last, seam.LastTerm, func() error {
		unapplied = g.unapplied()
		g.shutDown()
		if amend != nil {
			return nil
		}
		defer g.start() // in one task, so that a Close of the group is not missed
		return g.writeSeam(seam, unapplied)
	})
	if err == nil && amend != nil {
		err = g.amendAndReseat(seam, unapplied, amend)
	}
	if err != nil {
		return err
	}
	return g.engine.ledger.Store().Sync()
}

// amendAndReseat goes on with a group that is shut. The state is changed off the loop, since that takes a sync.
func (g *Group) amendAndReseat(seam Seam, unapplied []raftlog.Entry, amend func() error) error {
	// g.state must not count these as prepared: if the seam fails, other entries may take their places.
	err := newStateMachine(g.engine.ledger, &g.spec).prepare(unapplied)
	if err == nil {
		err = amend()
	}
	var seamErr error
	ran := g.loop.await(func() {
		if err == nil {
			seamErr = g.writeSeam(seam, unapplied)
		}
		g.start()
	})
	if !ran {
		return g.engine.life.Err()
	}
	return errors.Join(err, seamErr)
}

func (g *Group) writeSeam(seam Seam, unapplied []raftlog.Entry) error {
	e := g.engine
	old := g.members
	for _, entry := range unapplied {
		old = old.after(entry)
	}
	members := membership{size: cmp.Or(old.size, g.spec.Size), voters: []uint64{e.id}, learners: seam.Learners}
	term := max(seam.HighestTerm, g.term) + seamGap
	tx := e.ledger.Begin()
	err := tx.Seam(g.spec.Replica, term/seamGap, raftlog.Progress{
		Member:      e.id,
		Term:        term,
		Vote:        e.id,
		Commit:      seam.Index(),
		Applied:     seam.Index(),
		AppliedTerm: term,
		Membership:  members.encode(),
	})
	_, failure := tx.Commit()
	if err != nil || failure != nil {
		return cmp.Or(err, failure)
	}
	g.reseated = true
	g.log.Warn("this replica is now the only voter of a group that had lost its majority", "entries", seam.Last, "learners", seam.Learners)
	return nil
}

// Discard evicts a replica whose log was seen to end at last and lastTerm.
func (g *Group) Discard(last, lastTerm uint64) error {
	return g.whenQuiet(last, lastTerm, func() error {
		g.close()
		g.spec.Machine.Evicted()
		return nil
	})
}

// whenQuiet runs task on the loop once nothing else works on the replica, if
// its log then ends at last, or a little later, in lastTerm.
func (g *Group) whenQuiet(last, lastTerm uint64, task func() error) error {
	g.reseating.Add(1)
	defer g.reseating.Add(-1)
	var quiet <-chan struct{}
	attempt := func() error {
		if g.node == nil {
			return errLogMoved
		}
		if g.receiving || len(g.backlog) > 0 {
			quiet = g.quiet.next()
			return errGroupBusy
		}
		// A leader that has yet to notice its loss goes on appending, which only adds to what it keeps.
		if p := g.position(); p.Last < last || p.Last-last >= seamGap || p.LastTerm != lastTerm {
			return errLogMoved
		}
		return task()
	}
	timeout := time.After(quietWait)
	for {
		var err error
		if !g.loop.await(func() { err = attempt() }) {
			return g.engine.life.Err()
		}
		if !errors.Is(err, errGroupBusy) {
			return err
		}
		select {
		case <-quiet:
		case <-timeout:
			return errGroupBusy
		case <-g.engine.life.Done():
			return g.engine.life.Err()
		}
	}
}
