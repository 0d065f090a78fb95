package cluster

import (
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/replication/transport"
)

// An exclusive or transient queue ends with its node's run, so it need not be on any
// disk. Its node makes it and its bindings in memory, as unlogged objects of a
// meta.Block, and sends each change to all other members, who do the same.
//
// The promise of the leases (lease.go) holds for these changes too, by three rules:
//
//  1. A node follows a block if this run of it was told of the block before that
//     opened. It holds no lease while a block is open that it does not follow.
//  2. A change is answered once every follower has acknowledged it.
//  3. If one does not, the owner closes the block. That is a change through the log
//     which carries all of the block's objects, and it waits out leases like any other.
//
// So there is no catching up, and one way out of all trouble. The owner closes its
// block when a connection to a follower ends, when the members change, and when a
// change needs the log. Its queues are then ordinary ones, and later ones go in a new
// block. A block whose owner has restarted, or is Abandoned (away.go), ends with its
// queues. blocks.go opens and closes blocks, unloggedpeer.go is the protocol, and
// names.go keeps logged and unlogged changes from contradicting each other.
//
// For example, with nodes A, B and C:
//
//	A tells B and C of block 7, and opens it through the log.
//	A makes queue q and binds it. B and C acknowledge both, and no disk is written.
//	C is killed. A sees the connection end, and closes block 7, which logs q and its binding.
//	C starts with block 7 open in its definitions. It has no lease until it has applied
//	the closing, and by then it routes to q.

// generatedPrefix starts the names that the broker makes up, and which no client may choose.
const generatedPrefix = "amq.gen-"

// unlogged is this node's part in the blocks: its own, and those that it follows.
type unlogged struct {
	cluster *Cluster
	// state is the definitions. It is there before the cluster's own are opened.
	state  meta.Replica
	dialer transport.Dialer
	// wake has tend look at the blocks.
	wake chan struct{}

	// opening is held across an attempt to open a block. It guards nextAttempt.
	opening     sync.Mutex
	nextAttempt time.Time

	// mu is held from making an unlogged change until it is sent, which keeps changes in order.
	mu    sync.Mutex
	own   *ownBlock // the latest, or nil
	links map[uint64]*link
	// followed holds the token of the last block that each node, this one too, has told this run of.
	followed map[uint64]uint64
	// claims holds the names that are being declared in a block, with its token.
	claims map[subject]uint64
	// proposed counts this node's undecided changes through the log, by what they contest.
	proposed map[subject]int
	leaving  bool
}

func newUnlogged(c *Cluster) *unlogged {
	u := &unlogged{
		cluster:  c,
		state:    c.config.Definitions,
		wake:     make(chan struct{}, 1),
		links:    map[uint64]*link{},
		followed: map[uint64]uint64{},
		claims:   map[subject]uint64{},
		proposed: map[subject]int{},
	}
	u.dialer.Node = c.node
	u.dialer.Service = unloggedService
	u.dialer.Run = u.runLink
	return u
}

// submit makes a change without the log, or fails with meta.ErrNeedsLog and leaves it to the caller.
func (u *unlogged) submit(command meta.Command, deadline time.Time) (meta.Result, error) {
	def, isQueue := command.Object.(meta.Queue)
	if isQueue && !command.Delete {
		return u.declare(def, deadline)
	}
	b := u.usableBlock()
	if b == nil {
		return meta.Result{}, meta.ErrNeedsLog
	}
	if _, isBinding := command.Object.(meta.Binding); isBinding || isQueue && b.Has(def.ID) {
		return u.change(b, command, deadline)
	}
	return meta.Result{}, meta.ErrNeedsLog
}

func (u *unlogged) declare(def meta.Queue, deadline time.Time) (meta.Result, error) {
	if def.Type != broker.ClassicType || def.Durable || def.Home != u.cluster.config.Name {
		return meta.Result{}, meta.ErrNeedsLog
	}
	b := u.usableBlock()
	if b == nil {
		b = u.open()
	}
	if b == nil {
		return meta.Result{}, meta.ErrNeedsLog
	}
	// Only a client's declaration makes an exclusive queue, so such a name is random.
	if isUnique := def.Owner != 0 && strings.HasPrefix(def.Name, generatedPrefix); isUnique {
		return u.change(b, meta.Put(def), deadline)
	}
	if !u.claim(b, subjectOf(def)) {
		return meta.Result{}, meta.ErrNeedsLog
	}
	result, err := u.change(b, meta.Put(def), deadline)
	if err == nil || errors.Is(err, meta.ErrNeedsLog) { // or else the claim ends with the block
		u.release(b, subjectOf(def))
	}
	return result, err
}

// change makes a change in b, and returns once it has spread.
func (u *unlogged) change(b *ownBlock, command meta.Command, deadline time.Time) (meta.Result, error) {
	result, answers := u.applyAndSend(b, command)
	if errors.Is(result.Err, meta.ErrNeedsLog) {
		return meta.Result{}, meta.ErrNeedsLog
	}
	if result.Err != nil {
		return result, nil
	}
	if _, outcome := answers.await(u.cluster.life.Done()); outcome == accepted {
		return result, nil
	}
	c := u.cluster
	if !u.awaitClosed(b.Token, deadline) || !c.awaitSpread(u.state.Applied()) {
		decided := make(chan struct{})
		close(decided) // the change has been applied here
		return meta.Result{}, c.unlessClosed(undecidedError{decided})
	}
	if !command.Delete && !u.exists(result.Object) { // the log knew better, and can say why
		return meta.Result{}, meta.ErrNeedsLog
	}
	return result, nil
}

// applyAndSend makes a change here and, unless the result has an error, asks the followers to make it.
func (u *unlogged) applyAndSend(b *ownBlock, command meta.Command) (meta.Result, *poll) {
	u.mu.Lock()
	defer u.mu.Unlock()
	possible := !b.closing
	switch def := command.Object.(type) {
	case meta.Binding:
		u.state.View(func(s *meta.State) { possible = possible && meta.BlockOf(s, def) == b.Token })
		possible = possible && !u.isContested(command)
	case meta.Queue:
		if !command.Delete {
			def.ID = b.FirstID + b.used
			b.used++
			command.Object = def
			if !b.Has(def.ID + 1) {
				u.startClosing(b)
			}
		}
	}
	if !possible {
		return meta.Result{Err: meta.ErrNeedsLog}, nil
	}
	change, result := meta.ApplyUnlogged(u.state, meta.UnloggedChange{Token: b.Token, Command: command})
	if result.Err != nil {
		return result, nil
	}
	// One that changed nothing is sent too, since the change that it repeats may still be on its way.
	encoded, _ := meta.EncodeCommands([]meta.Command{command}) // it was valid just now
	return result, u.ask(b, kindChange, request{asOf: change.AsOf, commands: encoded})
}

// exists reports whether the definitions have a binding, or that very queue.
func (u *unlogged) exists(o meta.Object) (found bool) {
	u.state.View(func(s *meta.State) {
		switch def := o.(type) {
		case meta.Queue:
			_, found = s.QueueByID(def.ID)
		case meta.Binding:
			_, found = s.Binding(def)
		}
	})
	return found
}

// afterApply follows a change through the log. It reports whether this node follows every open block.
func (u *unlogged) afterApply() (followsAll bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	followsAll = true
	u.state.View(func(s *meta.State) {
		for _, b := range meta.Blocks(s) {
			followsAll = followsAll && u.followed[b.Node] == b.Token
		}
		for name, token := range u.claims {
			if _, isOpen := meta.FindBlock(s, token); !isOpen {
				delete(u.claims, name)
			}
		}
		if b := u.own; b != nil && b.opened {
			_, isOpen := meta.FindBlock(s, b.Token)
			b.closing = b.closing || !isOpen
		}
	})
	return followsAll
}
