package multiraft

import (
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/replication/transport"
)

// To mend a damaged body is to replace it with another replica's intact copy.
//
// A damaged body leaves a replica's Raft state whole, so the replica goes on
// voting and leading while the body is fetched from a peer (Alagappan et al.,
// "Protocol-Aware Recovery for Consensus-Based Storage", FAST 2018).
//
// Whoever cannot read a body makes it one of the ledger's Wants. That starts
// the group's mender, a goroutine that works in rounds until none is left:
//
//  1. It asks the other members in turn, and stores the first intact copy.
//  2. On the loop, conclude looks at what the members said of the rest. Only a
//     leader gives a body up, and only when all have said that they cannot
//     supply it. Silence is never taken for an answer.
//
// A quiet want, which is a scrub's or for a message of the past, gets only the first step, and only once.

// A round that mends nothing is repeated soon at first, since a leader may be about to be elected.
const (
	firstMendPause = 20 * time.Millisecond
	lastMendPause  = time.Second
)

// mender is the loop's view of that goroutine.
type mender struct {
	running bool
	// again says that more damage was found since it started.
	again bool
	// explained says that the log has the reason for the present wait.
	explained bool
}

// inquiry is a wanted body, and what the members that answered have of it.
type inquiry struct {
	ledger.Want
	holdings map[uint64]ledger.Holding
}

// round is the outcome of asking each member once.
type round struct {
	mended int
	open   []inquiry
	// outdated members run a release that has no fetch service.
	outdated []uint64
	// failure is the last error other than that.
	failure error
}

// watchBodies has damaged bodies mended, from now on and those found so far.
func (g *Group) watchBodies() {
	g.spec.Replica.OnWant(func() { g.do(g.startMender) })
}

func (g *Group) startMender() {
	if g.mender.running {
		g.mender.again = true
		return
	}
	g.mender = mender{running: true}
	g.engine.running.Go(func() {
		g.runMender()
		g.loop.post(func() {
			g.mender.running = false
			if g.mender.again && g.node != nil {
				g.startMender()
			}
		})
	})
}

func (g *Group) runMender() {
	e := g.engine
	pause := firstMendPause
	for !g.closed.Load() {
		wants := e.ledger.Wants(g.spec.Replica)
		if len(wants) == 0 {
			return
		}
		r := g.ask(wants[:min(len(wants), maxFetch)])
		if !g.loop.await(func() { g.conclude(r) }) {
			return
		}
		if r.mended > 0 || len(r.open) == 0 {
			pause = firstMendPause
			continue
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, lastMendPause)
		case <-e.life.Done():
			return
		}
	}
}

// ask runs one round. It waits for peers and for the log, so not on the loop.
func (g *Group) ask(wants []ledger.Want) *round {
	r := new(round)
	for _, want := range wants {
		r.open = append(r.open, inquiry{Want: want, holdings: map[uint64]ledger.Holding{}})
	}
	e := g.engine
	status := g.Status()
	for _, peer := range slices.Concat(status.Voters, status.Learners) {
		if peer == e.id || !e.Live(peer) || len(r.open) == 0 {
			continue
		}
		err := g.askPeer(peer, r)
		// A live peer has admitted this node, so it can only be refusing the service.
		if _, refused := errors.AsType[*transport.RefusedError](err); refused {
			r.outdated = append(r.outdated, peer)
		} else if err != nil {
			r.failure = err
		}
	}
	for _, q := range r.open {
		if q.Quiet {
			e.ledger.Forget(q.Want)
		}
	}
	r.open = slices.DeleteFunc(r.open, func(q inquiry) bool { return q.Quiet })
	return r
}

func (g *Group) askPeer(peer uint64, r *round) error {
	wants := make([]ledger.Want, len(r.open))
	for i := range r.open {
		wants[i] = r.open[i].Want
	}
	mended := 0
	err := g.engine.fetch(peer, g.id, wants, func(i int, answer ledger.Answer) error {
		if answer.Holding == ledger.Intact {
			if err := g.engine.ledger.Mend(g.spec.Replica, wants[i], answer.Tag, answer.Payload); err != nil {
				return err
			}
			mended++
		}
		r.open[i].holdings[peer] = answer.Holding
		return nil
	})
	if mended > 0 {
		g.engine.mended.Add(int64(mended))
		g.log.Warn("mended damaged messages with another replica's copies", "messages", mended, "from", peer)
		r.mended += mended
		r.open = slices.DeleteFunc(r.open, func(q inquiry) bool { return q.holdings[peer] == ledger.Intact })
	}
	return err
}

// conclude decides what becomes of the bodies that a round did not mend. It runs on the loop.
func (g *Group) conclude(r *round) {
	if g.node == nil || g.abstaining {
		return
	}
	if r.mended > 0 {
		g.mender.explained = false
		g.completeEntries()
		g.spec.Machine.Applied(nil) // whatever waited for those bodies may go on
		g.wake()
	}
	var lost []ledger.Want
	for _, q := range r.open {
		awaited := g.awaited(q, r.outdated)
		awaitsOutdated := slices.ContainsFunc(awaited, func(id uint64) bool { return slices.Contains(r.outdated, id) })
		switch {
		case awaitsOutdated:
			g.explainWait("they run an older release", awaited, r.failure)
			g.mendByRebuild(q, r.outdated)
		case len(awaited) > 0:
			g.explainWait("they are down, or have yet to catch up", awaited, r.failure)
		case q.Applied:
			lost = append(lost, q.Want)
		case g.isOnlyHere(q):
			g.discardFrom(q.Index)
			return
		}
	}
	g.giveUp(lost)
}

// awaited lists the members that may yet supply a body. A learner that cannot
// be asked is not among them: the leader might need this very body to fill it.
func (g *Group) awaited(q inquiry, outdated []uint64) (ids []uint64) {
	e := g.engine
	for _, id := range g.members.all() {
		holding, answered := q.holdings[id]
		lacks := answered && (holding == ledger.DamagedToo || holding == ledger.Absent)
		excused := slices.Contains(g.members.learners, id) && (!e.Live(id) || slices.Contains(outdated, id))
		if id != e.id && !lacks && !excused {
			ids = append(ids, id)
		}
	}
	return ids
}

func (g *Group) explainWait(reason string, members []uint64, failure error) {
	if g.mender.explained {
		return
	}
	g.mender.explained = true
	attributes := []any{"replicas", members, "reason", reason}
	if failure != nil {
		attributes = append(attributes, "error", failure)
	}
	g.log.Warn("a damaged message waits for replicas that may have it intact", attributes...)
}

// giveUp has a leader remove bodies that no replica can read. A follower
// leaves that to its leader, which learnt of the damage by being asked.
func (g *Group) giveUp(wants []ledger.Want) {
	if g.leading == 0 || len(wants) == 0 {
		return
	}
	g.Propose(g.leading, g.engine.ledger.GiveUp(wants...))
}

// mendByRebuild is for a body that only outdated voters may have. A leader
// hands over to one of them, so that the group is served again. The replica is then
// rebuilt, but only if the group can spare it.
func (g *Group) mendByRebuild(q inquiry, outdated []uint64) {
	e := g.engine
	if g.leader == e.id && q.Applied {
		stored := g.Status().Stored
		// One that needs a snapshot would need the damaged body first.
		g.transfer(0, func(id uint64) bool { return slices.Contains(outdated, id) && stored[id] >= g.tail.beforeIndex })
		return
	}
	spare := g.leader != 0 && len(g.members.voters) >= 3 && len(g.members.learners) == 0
	for _, id := range g.members.voters {
		spare = spare && e.Live(id) && q.holdings[id] != ledger.DamagedToo
	}
	if spare {
		g.spec.Replica.SetDamaged(true)
		g.checkDamage()
	}
}

// Mended returns how many damaged messages this run has replaced with another
// replica's copies. It is no part of the stable API.
func (e *Engine) Mended() int64 { return e.mended.Load() }
