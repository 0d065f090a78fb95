package cluster

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/internal/feature"
)

// This file opens and closes the blocks of unlogged queues. unlogged.go has the rules.

const (
	// openingPause is the least time between two attempts to open a block. It bounds
	// what blocks cost a workload that keeps closing them.
	openingPause = time.Second
	// leavingWait is how long a clean stop waits for its block to close.
	leavingWait = time.Second
)

// ownBlock is a block of this run. unlogged.mu guards its fields, but Block and followers do not change once it has opened.
type ownBlock struct {
	meta.Block
	// followers are the links to all other members, as they were before it opened.
	followers []*link
	// opened says that its opening has spread, and closing that it takes no more changes.
	opened, closing bool
	// used counts the ids that were given out.
	used uint64
}

// usableBlock returns the block that takes this node's changes, or nil.
func (u *unlogged) usableBlock() *ownBlock {
	u.mu.Lock()
	defer u.mu.Unlock()
	if b := u.own; b != nil && b.opened && !b.closing {
		return b
	}
	return nil
}

// open returns a usable block, which it opens if that is possible now, or else nil.
func (u *unlogged) open() *ownBlock {
	u.opening.Lock()
	defer u.opening.Unlock()
	if b := u.usableBlock(); b != nil || time.Now().Before(u.nextAttempt) {
		return b
	}
	b, answers := u.announce()
	if b == nil {
		return nil
	}
	c := u.cluster
	opened := false
	if _, outcome := answers.await(c.life.Done()); outcome == accepted {
		_, err := c.definitions.submit(catchUpWait, meta.OpenBlock(b.Token, b.Node))
		opened = err == nil
	}
	u.nextAttempt = time.Now().Add(openingPause)

	u.mu.Lock()
	defer u.mu.Unlock()
	if stored, isOpen := u.findBlock(b.Token); opened && isOpen && !b.closing {
		b.FirstID = stored.FirstID
		b.opened = true
		return b
	}
	u.startClosing(b) // it may yet open
	return nil
}

// announce tells the other members of a new block. It returns nil unless all are in reach, and the last block has closed.
func (u *unlogged) announce() (*ownBlock, *poll) {
	c := u.cluster
	r := c.roster.Load()
	u.mu.Lock()
	defer u.mu.Unlock()
	followers, complete := u.linksToAll(r)
	if !complete || u.leaving || !r.Features.Has(feature.UnloggedQueues) || len(u.blocksOf(c.Self())) > 0 {
		return nil, nil
	}
	b := &ownBlock{Block: meta.Block{Token: rand.Uint64() | 1, Node: c.Self()}, followers: followers}
	u.own = b
	u.followed[b.Node] = b.Token
	return b, u.ask(b, kindFollow, request{})
}

// linksToAll returns the links to the other members, if each has one and none is Away. It needs mu.
func (u *unlogged) linksToAll(r *roster) (links []*link, complete bool) {
	for _, m := range r.Members {
		l := u.links[m.ID]
		switch {
		case m.Away:
			return nil, false
		case l != nil:
			links = append(links, l)
		case m.ID != u.cluster.Self():
			return nil, false
		}
	}
	return links, true
}

func (u *unlogged) findBlock(token uint64) (b meta.Block, isOpen bool) {
	u.state.View(func(s *meta.State) { b, isOpen = meta.FindBlock(s, token) })
	return b, isOpen
}

func (u *unlogged) blocks() (open []meta.Block) {
	u.state.View(func(s *meta.State) { open = meta.Blocks(s) })
	return open
}

func (u *unlogged) blocksOf(node uint64) []meta.Block {
	return slices.DeleteFunc(u.blocks(), func(b meta.Block) bool { return b.Node != node })
}

// startClosing ends the changes in b, and has tend close it. It needs mu.
func (u *unlogged) startClosing(b *ownBlock) {
	b.closing = true
	signal(u.wake)
}

// requestClosing asks a block's owner, which may be this node, to close it.
func (u *unlogged) requestClosing(token uint64) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if b := u.own; b != nil && b.Token == token {
		u.startClosing(b)
	} else if b, isOpen := u.findBlock(token); isOpen && u.links[b.Node] != nil {
		u.links[b.Node].pipe.Send(kindClose, request{token: token}.encode())
	}
}

// awaitClosed has a block closed, and reports whether this node has applied that before the deadline.
func (u *unlogged) awaitClosed(token uint64, deadline time.Time) bool {
	c := u.cluster
	isClosed := func() bool {
		_, isOpen := u.findBlock(token)
		return !isOpen
	}
	// The request is repeated, since it is lost if the connection ends.
	for c.life.Err() == nil && time.Now().Before(deadline) {
		u.requestClosing(token)
		if c.await(isClosed, nil, tickPeriod) {
			return true
		}
	}
	return false
}

// tend closes the blocks that are due, until the cluster closes. It is periodic too,
// because a closing needs a majority, and another node's lease ends with no event here.
func (u *unlogged) tend() {
	tick := time.NewTicker(tickPeriod)
	defer tick.Stop()
	lastLeaderless := time.Now()
	for {
		u.closeOwn(catchUpWait)
		// Without a majority all nodes seem gone, and a verdict would take effect just as they return.
		if u.cluster.definitions.hasLeader() {
			u.endUnfollowed(time.Since(lastLeaderless) > transientGrace)
		} else {
			lastLeaderless = time.Now()
		}
		select {
		case <-u.wake:
		case <-tick.C:
		case <-u.cluster.life.Done():
			return
		}
	}
}

// closeOwn closes this node's blocks, apart from one that is in good order, and reports whether
// that worked. One of an earlier run has no objects here, so its queues end.
func (u *unlogged) closeOwn(wait time.Duration) bool {
	c := u.cluster
	var closings []meta.Command
	u.mu.Lock()
	own := u.own
	if own != nil && !own.closing {
		links, complete := u.linksToAll(c.roster.Load())
		own.closing = !complete || !slices.Equal(links, own.followers)
	}
	u.state.View(func(s *meta.State) {
		for _, b := range meta.Blocks(s) {
			isInUse := own != nil && own.Token == b.Token && !own.closing
			if b.Node == c.Self() && !isInUse {
				closings = append(closings, meta.CloseBlock(s, b.Token))
			}
		}
	})
	u.mu.Unlock()
	return u.commit(closings, wait)
}

// commit reports whether closings were applied here. Whoever relies on one waits for it to spread.
func (u *unlogged) commit(closings []meta.Command, wait time.Duration) bool {
	if len(closings) == 0 {
		return true
	}
	d := u.cluster.definitions
	encoded, _ := d.encode(closings) // their objects come from the state, and so are valid
	_, err := d.commit(encoded, true, time.Now().Add(wait))
	return err == nil
}

// dropOrphaned ends the blocks of members that are Abandoned or were dropped, and reports whether that worked.
func (u *unlogged) dropOrphaned() bool {
	var drops []meta.Command
	u.state.View(func(s *meta.State) {
		// With an older roster, a block that its owner opened after it came back could be taken for an orphan.
		r := rosterIn(s)
		for _, b := range meta.Blocks(s) {
			if r.hasDropped(b.Node) || r.byID(b.Node).Abandoned {
				drops = append(drops, meta.DropBlock(b.Token))
			}
		}
	})
	return u.commit(drops, catchUpWait)
}

// endUnfollowed frees this node of the blocks that keep it from a lease, and whose
// owners cannot close them. It does not leave that to the leader, which may have no
// lease for the same reason, and it gives an owner that is out of reach no further grace.
// One that is connected is spared unless hadTime says that a majority has been there for long enough to renew its lease.
func (u *unlogged) endUnfollowed(hadTime bool) {
	c := u.cluster
	for _, b := range u.blocks() {
		u.mu.Lock()
		follows := u.followed[b.Node] == b.Token
		u.mu.Unlock()
		if follows || b.Node == c.Self() {
			continue
		}
		u.requestClosing(b.Token)
		r := storedRoster(u.state)
		owner := r.byID(b.Node)
		_, isStillOpen := u.findBlock(b.Token) // as of that roster, or later
		isGone := owner.Away || slices.Contains(c.leases.absent(), owner.ID)
		mayBeReturning := c.engine.Live(owner.ID) && !hadTime
		if isStillOpen && isGone && !mayBeReturning && !owner.Abandoned {
			owner.Away = true
			owner.Abandoned = true
			_ = c.replaceRoster(r, r.with(owner), catchUpWait) // the next round tries again
		}
		u.dropOrphaned()
	}
}

// leave closes this node's block for good, so that no node that starts meanwhile has to wait for it.
func (u *unlogged) leave() {
	c := u.cluster
	u.mu.Lock()
	u.leaving = true
	if u.own != nil {
		u.startClosing(u.own)
	}
	u.mu.Unlock()
	c.await(func() bool { return len(u.blocksOf(c.Self())) == 0 || !c.hasMajority() }, nil, leavingWait)
}
