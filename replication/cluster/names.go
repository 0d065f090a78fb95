package cluster

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// The log cannot see unlogged objects (unlogged.go), so each node keeps its own
// proposals from contradicting them. Every node with a lease has all that were
// answered, and none is answered without the consent of each:
//
//   - Before a node proposes a change that names an unlogged queue, it has that queue's
//     block closed. So it does before it deletes as unused an exchange with such a binding.
//   - While its proposal to create a queue, or to delete an exchange as unused, is
//     undecided, it refuses that name, or a binding from that exchange, to every block.
//   - A name that a client chose is claimed on all nodes before its queue is made, and
//     released once that has spread. A node grants a name once, and proposes no queue of
//     that name meanwhile. Whoever is refused takes the log.
//
// For example, A and B declare q at once. Each has claimed it for itself, and refuses
// the other. Both release it and propose q, and the log lets the first win.

// subject is a queue or an exchange that two changes may contest.
type subject struct {
	kind        meta.Kind
	vhost, name string
}

func subjectOf(def meta.Queue) subject {
	return subject{kind: meta.KindQueue, vhost: def.VHost, name: def.Name}
}

// contestedBy returns what a command through the log must keep from the blocks until it is decided.
func contestedBy(command meta.Command) (it subject, contests bool) {
	if vhost, name, unhides := meta.Unhides(command); unhides {
		return subject{kind: meta.KindQueue, vhost: vhost, name: name}, true
	}
	switch def := command.Object.(type) {
	case meta.Queue:
		return subjectOf(def), !command.Delete
	case meta.Exchange:
		return subject{kind: meta.KindExchange, vhost: def.VHost, name: def.Name}, meta.OnlyIfUnused(command)
	}
	return it, false
}

// isContested reports whether an unlogged command binds to an exchange that this node is deleting as unused. It needs mu.
func (u *unlogged) isContested(command meta.Command) bool {
	def, isBinding := command.Object.(meta.Binding)
	return isBinding && !command.Delete && u.proposed[subject{kind: meta.KindExchange, vhost: def.VHost, name: def.Source}] > 0
}

// grant gives a name to a block, if the block is open and the name is free. It needs mu.
func (u *unlogged) grant(token uint64, name subject) (granted bool) {
	u.state.View(func(s *meta.State) {
		_, isOpen := meta.FindBlock(s, token)
		_, exists := s.Queue(name.vhost, name.name)
		granted = isOpen && !exists && u.claims[name] == 0 && u.proposed[name] == 0
	})
	if granted {
		u.claims[name] = token
	}
	return granted
}

// revoke undoes grant. It needs mu.
func (u *unlogged) revoke(token uint64, name subject) {
	if u.claims[name] == token {
		delete(u.claims, name)
		u.cluster.changes.notify()
	}
}

// claim reports whether every node has granted a name to b.
func (u *unlogged) claim(b *ownBlock, name subject) bool {
	u.mu.Lock()
	if !u.grant(b.Token, name) {
		u.mu.Unlock()
		return false
	}
	answers := u.ask(b, kindClaim, request{name: name})
	u.mu.Unlock()

	c := u.cluster
	index, outcome := answers.await(c.life.Done())
	// A follower may have seen a logged queue of this name come and go. Applied here later, that would displace the new one.
	if outcome == accepted && c.await(func() bool { return u.state.Applied() >= index }, nil, answerTimeout) {
		return true
	}
	u.release(b, name)
	if outcome == unanswered {
		u.requestClosing(b.Token)
	}
	return false
}

func (u *unlogged) release(b *ownBlock, name subject) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.revoke(b.Token, name)
	encoded := request{token: b.Token, name: name}.encode()
	for _, l := range b.followers {
		l.pipe.Send(kindUnclaim, encoded)
	}
}

// awaitClaim waits for a declaration of that name that is under way in a block, whose
// queue this node may have before others do. It reports whether that has ended.
func (u *unlogged) awaitClaim(name subject, limit time.Duration) bool {
	claimant := func() uint64 {
		u.mu.Lock()
		defer u.mu.Unlock()
		return u.claims[name]
	}
	token := claimant()
	return token == 0 || u.cluster.await(func() bool { return claimant() != token }, nil, limit)
}

// obstacle is what keeps commands from the log. At most one field is set.
type obstacle struct {
	// claimed is a name of theirs that is being declared in a block.
	claimed *subject
	// block has a queue that they name.
	block uint64
	// answer is what the only command comes to, given the unlogged objects.
	answer *meta.Result
}

// submitLogged proposes commands once no unlogged object is in their way.
func (u *unlogged) submitLogged(commands []meta.Command, deadline time.Time) ([]meta.Result, error) {
	c := u.cluster
	for {
		in := u.reserve(commands)
		var cleared bool
		switch {
		case in.answer != nil:
			if err := c.definitions.AwaitSpread(); err != nil {
				return nil, err
			}
			return []meta.Result{*in.answer}, nil
		case in.claimed != nil:
			cleared = u.awaitClaim(*in.claimed, time.Until(deadline))
		case in.block != 0:
			cleared = u.awaitClosed(in.block, deadline)
		default:
			results, err := c.definitions.submit(time.Until(deadline), commands...)
			u.unreserveWhenDecided(commands, err)
			return results, err
		}
		if !cleared {
			return nil, c.unlessClosed(errNoMajority)
		}
	}
}

// reserve keeps what commands contest from the blocks, unless it returns an obstacle.
func (u *unlogged) reserve(commands []meta.Command) (in obstacle) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.state.View(func(s *meta.State) {
		for _, command := range commands {
			in = u.obstacleTo(s, command, len(commands) == 1)
			if in != (obstacle{}) {
				return
			}
		}
	})
	if in == (obstacle{}) {
		u.countProposed(commands, 1)
	}
	return in
}

// obstacleTo needs mu.
func (u *unlogged) obstacleTo(s *meta.State, command meta.Command, isAlone bool) obstacle {
	it, contests := contestedBy(command)
	if contests && u.claims[it] != 0 {
		return obstacle{claimed: &it}
	}
	if contests && it.kind == meta.KindExchange {
		for def := range s.BindingsFrom(it.vhost, it.name) {
			if block := meta.BlockOf(s, def); block != 0 {
				return obstacle{block: block}
			}
		}
	}
	if command.Object == nil {
		return obstacle{}
	}
	block := meta.BlockOf(s, command.Object)
	if block != 0 && contests && isAlone { // it lost a race for the name, which is no reason to write
		existing, _ := s.Queue(it.vhost, it.name)
		return obstacle{answer: &meta.Result{Object: existing}}
	}
	return obstacle{block: block}
}

// countProposed needs mu.
func (u *unlogged) countProposed(commands []meta.Command, add int) {
	for _, command := range commands {
		if it, contests := contestedBy(command); contests {
			u.proposed[it] += add
			if u.proposed[it] == 0 {
				delete(u.proposed, it)
			}
		}
	}
}

// unreserveWhenDecided undoes reserve once the proposal that ended with err can have no further effect.
func (u *unlogged) unreserveWhenDecided(commands []meta.Command, err error) {
	unreserve := func() {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.countProposed(commands, -1)
	}
	proposal, isUndecided := errors.AsType[undecidedError](err)
	if !isUndecided {
		unreserve()
		return
	}
	go func() {
		select {
		case <-proposal.decided:
			unreserve()
		case <-u.cluster.life.Done():
		}
	}()
}
