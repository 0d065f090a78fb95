package meta

import (
	"errors"
	"maps"
	"slices"
)

const (
	// firstUnloggedSerial makes every unlogged object younger than every logged one.
	firstUnloggedSerial = 1 << 63
	// These bound the command that closes a block: the objects in it, and the bytes of each.
	maxUnlogged     = 16 << 10
	maxUnloggedSize = 1 << 10
)

// ErrNeedsLog refuses a change that cannot be made in a block.
var ErrNeedsLog = errors.New("the change must go through the log")

// UnloggedChange creates or deletes a queue of a block, or a binding to one (see block.go).
type UnloggedChange struct {
	Token uint64
	// AsOf is the Serial of the owner's state. What the object refers to must not be younger.
	AsOf uint64
	// Command has a Queue with its ID, or a Binding.
	Command Command
}

// ApplyUnlogged makes a change in the memory of l, which this package made, and
// reports it like any other. The block's owner leaves AsOf zero, and passes on the
// change that is returned.
func ApplyUnlogged(l Log, change UnloggedChange) (UnloggedChange, Result) {
	local, ok := l.(interface {
		applyUnlogged(UnloggedChange) (UnloggedChange, Result)
	})
	if !ok {
		return change, Result{Err: ErrNeedsLog}
	}
	return local.applyUnlogged(change)
}

func (l *localLog) applyUnlogged(change UnloggedChange) (UnloggedChange, Result) {
	prepared, err := change.Command.prepare()
	if err != nil {
		return change, Result{Err: err}
	}
	l.writing.Lock()
	defer l.writing.Unlock()
	if l.closed {
		return change, Result{Err: ErrClosed}
	}
	l.stateMu.Lock()
	if change.AsOf == 0 {
		change.AsOf = l.state.lastSerial
	}
	t := l.state.begin()
	result := t.runUnlogged(change.Token, prepared, change.AsOf)
	_ = l.finish(t, false) // only a write can fail
	return change, result
}

func (t *transition) runUnlogged(token uint64, c Command, asOf uint64) Result {
	s := t.state
	b, isOpen := s.blocks[token]
	if !isOpen {
		return Result{Err: ErrNeedsLog}
	}
	old := s.find(c.Object)
	q, isQueue := c.Object.(Queue)
	isAnother := old != nil && (old.block != token || isQueue && old.object.(Queue).ID != q.ID)
	switch {
	case c.Delete && (old == nil || isAnother && isQueue):
		return Result{}
	case isAnother:
		return Result{Err: ErrNeedsLog}
	case c.Delete:
		t.remove(old, nil)
		return Result{Object: old.object, Changed: true}
	case old != nil:
		return Result{Object: old.object}
	}
	if err := s.admitToBlock(b, c.Object, asOf, func(e *entry) bool { return e.block == token }); err != nil {
		return Result{Err: err}
	}
	s.lastUnlogged++
	e := &entry{serial: firstUnloggedSerial + s.lastUnlogged, object: c.Object, block: token}
	if len(s.unlogged[token]) >= maxUnlogged || len(e.encoded()) > maxUnloggedSize {
		return Result{Err: ErrNeedsLog}
	}
	t.swap(nil, e)
	return Result{Object: c.Object, Changed: true}
}

// admitToBlock checks that o is of a kind that a block may have, and that it refers to
// the same objects as when the Serial was asOf. A binding's queue must pass takesBinding.
func (s *State) admitToBlock(b Block, o Object, asOf uint64, takesBinding func(*entry) bool) error {
	switch o := o.(type) {
	case Queue:
		if _, owned := o.owningExchange(); owned || o.Durable || o.Deletion != nil || !b.Has(o.ID) {
			return ErrNeedsLog
		}
	case Binding:
		if o.ToExchange {
			return ErrNeedsLog
		}
	default:
		return ErrNeedsLog
	}
	for _, k := range references(o) {
		e := s.named(k)
		if e == nil || k.kind != KindQueue && e.serial > asOf {
			return &NotFoundError{Kind: k.kind, VHost: k.vhost, Name: k.name}
		}
		switch needed := e.object.(type) {
		case Exchange:
			if needed.AutoDelete {
				return ErrNeedsLog
			}
		case Queue:
			if !b.Has(needed.ID) || !takesBinding(e) {
				return ErrNeedsLog
			}
		}
	}
	return nil
}

// isLogged is false for nil too.
func (e *entry) isLogged() bool { return e != nil && e.block == 0 }

// unloggedIn returns the entries of a block, oldest first.
func (s *State) unloggedIn(token uint64) []*entry {
	return slices.SortedFunc(maps.Keys(s.unlogged[token]), bySerial)
}

// loggedEntries returns what all replicas have in common, oldest first.
func (s *State) loggedEntries() []*entry {
	return slices.DeleteFunc(s.entries(), func(e *entry) bool { return !e.isLogged() })
}

// BlockOf returns the token of the block that has the queue which o is or leads to.
// It returns zero if that queue is logged or absent, or o has nothing to do with one.
func BlockOf(s *State, o Object) (token uint64) {
	k := o.key()
	if b, isBinding := o.(Binding); isBinding {
		k = b.destination()
	}
	if e := s.named(k); e != nil {
		return e.block
	}
	return 0
}

// inheritUnlogged gives s, which is a later state than old, the unlogged objects that would have lasted until then.
func (s *State) inheritUnlogged(old *State) {
	s.lastUnlogged = old.lastUnlogged
	for _, b := range Blocks(s) {
		for _, e := range old.unloggedIn(b.Token) {
			isInBlock := func(queue *entry) bool { return queue.block == b.Token }
			if s.find(e.object) == nil && s.admitToBlock(b, e.object, old.lastSerial, isInBlock) == nil {
				s.link(&entry{serial: e.serial, object: e.object, block: e.block})
			}
		}
	}
}

// indexBlocks follows the addition of an entry.
func (s *State) indexBlocks(e *entry) {
	if b, ok := asBlock(e.object); ok {
		s.blocks[b.Token] = b
	}
	if e.isLogged() {
		return
	}
	if s.unlogged[e.block] == nil {
		s.unlogged[e.block] = map[*entry]struct{}{}
	}
	s.unlogged[e.block][e] = struct{}{}
}

// unindexBlocks follows the removal of an entry.
func (s *State) unindexBlocks(e *entry) {
	if b, ok := asBlock(e.object); ok {
		delete(s.blocks, b.Token)
		delete(s.unlogged, b.Token)
	}
	delete(s.unlogged[e.block], e)
}
