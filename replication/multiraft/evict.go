package multiraft

import (
	"fmt"
)

// A replica that was removed may never get the entry that says so. So the leader
// tells it by a notice, kindEvicted: when it applies the removal, and whenever the
// replica asks for a vote, for a rebuild, or whether it is still a member.

// checkMembership has a replica ask whether it was removed. One that does not
// campaign has no other way to learn that, and would keep its bodies for ever.
func (g *Group) checkMembership() {
	if !g.spec.Permanent {
		g.membershipChecks = maxMembershipChecks
		g.wake()
	}
}

// answerMembershipCheck has a leader evict a node that is no member. A member gets
// heartbeats, since it may have restarted before it stored that its promotion is committed.
func (g *Group) answerMembershipCheck(from uint64) {
	if g.leading == 0 {
		return
	}
	if g.members.has(from) {
		g.wake()
	} else {
		g.engine.notify(from, kindEvicted, g.id, g.applied)
	}
}

// evicted takes a leader's word that this replica was no member as of an index.
func (g *Group) evicted(index uint64) {
	switch {
	case g.spec.Permanent:
		if g.abstaining && len(g.backlog) == 0 && !g.receiving { // otherwise it asks again
			g.startOver()
		}
	case g.abstaining || g.yielding || g.tail.last() <= index:
		g.close()
		g.spec.Machine.Evicted()
	default:
		g.checkMembership() // its later entries may or may not have added it again
	}
}

// startOver empties the log of a Permanent group, and opens it again.
// Its state is all committed, so it stays until a snapshot comes.
func (g *Group) startOver() {
	e := g.engine
	g.shutDown()
	e.running.Go(func() {
		if err := e.ledger.Reset(g.spec.Replica.Queue(), e.id); err != nil {
			e.ledger.Store().Fail(fmt.Errorf("emptying the Raft log of %s: %w", g.spec.Name, err))
			return
		}
		g.loop.post(g.start)
	})
}
