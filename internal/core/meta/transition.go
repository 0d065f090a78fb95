package meta

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/siltmq/siltmq/internal/core/route"
)

// transition runs commands on a State and remembers each step, so that it can
// be stored, reported, taken back and made again.
type transition struct {
	state         *State
	steps         []step
	before, after mark
}

// step is a creation (no out), a deletion (no in) or a replacement.
type step struct{ out, in *entry }

func (s step) subject() *entry {
	if s.in != nil {
		return s.in
	}
	return s.out
}

func (s *State) begin() *transition { return &transition{state: s, before: s.mark} }

// runBatch applies prepared commands, apart from those without an Object. It
// replaces the results of an attempt that could not be stored.
func (t *transition) runBatch(commands []Command, results []Result) {
	conflict := false
	for i, c := range commands {
		if p, ok := c.Object.(Parameter); ok && c.guard {
			standing, _ := lookup(t.state, p)
			conflict = conflict || !bytes.Equal(standing.Value, p.Value)
		}
		change, changesBlock := c.Object.(blockChange)
		step, isUndoStep := c.Object.(undoStep)
		switch {
		case c.Object == nil:
		case conflict:
			results[i] = Result{Err: ErrConflict}
		case c.guard:
			results[i] = Result{}
		case changesBlock:
			results[i] = t.changeBlock(change)
		case isUndoStep:
			results[i] = t.runUndoStep(step, c.asOf)
			conflict = errors.Is(results[i].Err, ErrConflict)
		case c.Delete:
			results[i] = t.delete(c)
		default:
			results[i] = t.put(c.Object)
		}
	}
}

func (t *transition) undo() {
	for _, s := range slices.Backward(t.steps) {
		t.state.swap(s.in, s.out)
	}
	t.after = t.state.mark
	t.state.mark = t.before
}

func (t *transition) redo() {
	for _, s := range t.steps {
		t.state.swap(s.out, s.in)
	}
	t.state.mark = t.after
}

func (t *transition) changes() []Change {
	changes := make([]Change, 0, len(t.steps))
	for _, s := range t.steps {
		if onlyLogs := s.out != nil && !s.out.isLogged() && s.in != nil; !onlyLogs {
			changes = append(changes, Change{Object: s.subject().object, Deleted: s.in == nil})
		}
	}
	return changes
}

func (t *transition) swap(out, in *entry) {
	t.state.swap(out, in)
	t.steps = append(t.steps, step{out: out, in: in})
}

func (t *transition) put(o Object) Result {
	if o.key().kind == kindHiddenQueue {
		return Result{Err: fmt.Errorf("%w: a queue cannot be declared as deleted", ErrInvalid)}
	}
	old := t.state.find(o)
	if old.isLogged() {
		return t.replace(old, o)
	}
	durable, err := t.state.admit(o)
	if err != nil {
		return Result{Err: err}
	}
	if old != nil { // an unlogged queue gives way
		t.remove(old, nil)
	}
	if q, ok := o.(Queue); ok {
		t.state.lastQueueID++
		q.ID = t.state.lastQueueID
		o = q
	}
	t.state.lastSerial++
	t.swap(nil, &entry{serial: t.state.lastSerial, object: o, durable: durable})
	if v, ok := o.(VHost); ok {
		for _, e := range standardExchanges(v.Name) {
			t.put(e)
		}
	}
	return Result{Object: o, Changed: true}
}

func (t *transition) replace(old *entry, o Object) Result {
	switch o.(type) {
	case Exchange, Queue, Binding:
		return Result{Object: old.object}
	}
	if reflect.DeepEqual(old.object, o) {
		return Result{Object: old.object}
	}
	t.swap(old, &entry{serial: old.serial, object: o, durable: old.durable})
	return Result{Object: o, Changed: true}
}

// admit checks o's references and reports whether o would survive a restart.
func (s *State) admit(o Object) (durable bool, err error) {
	durable = true
	switch o := o.(type) {
	case Exchange:
		durable = o.Durable
	case Queue:
		durable = o.Durable && o.Owner == 0
	}
	for _, k := range references(o) {
		e := s.named(k)
		if !e.isLogged() {
			return false, &NotFoundError{Kind: k.kind, VHost: k.vhost, Name: k.name}
		}
		switch needed := e.object.(type) {
		case Exchange:
			if o.key().kind == KindQueue && !route.OwnsQueue(needed.Type) {
				return false, fmt.Errorf("%w: exchange %q is of a type that has no queue of its own", ErrInvalid, needed.Name)
			}
		case Queue:
			if _, owned := needed.owningExchange(); owned { // remove would leave the binding behind
				return false, fmt.Errorf("%w: queue %q belongs to an exchange, and takes no binding", ErrInvalid, needed.Name)
			}
		}
		durable = durable && e.durable
	}
	return durable, nil
}

func (t *transition) delete(c Command) Result {
	e := t.state.find(c.Object)
	if !e.isLogged() {
		return Result{}
	}
	if _, isBlock := asBlock(e.object); isBlock { // only a blockChange ends one
		return Result{}
	}
	if c.asOf != 0 && e.serial > c.asOf {
		return Result{}
	}
	if q, ok := c.Object.(Queue); ok && q.ID != 0 && q.ID != e.object.(Queue).ID {
		return Result{}
	}
	if q, ok := c.Object.(Queue); ok && q.Deletion != nil && !q.Deletion.sameAs(e.object.(Queue).Deletion) {
		return Result{}
	}
	if c.ifUnused && slices.ContainsFunc(t.state.members(leaving.of(e.object.key())), (*entry).isLogged) {
		return Result{Object: e.object, Err: ErrInUse}
	}
	for sources := t.remove(e, nil); len(sources) > 0; {
		k := sources[0]
		sources = sources[1:]
		source := t.state.named(k)
		if source != nil && source.object.(Exchange).AutoDelete && len(t.state.groups[leaving.of(k)]) == 0 {
			sources = t.remove(source, sources)
		}
	}
	return Result{Object: e.object, Changed: true}
}

// remove deletes all that refers to e, youngest first, and then e. It appends
// the exchanges that lost a binding to sources.
func (t *transition) remove(e *entry, sources []key) []key {
	doomed := append([]*entry{e}, t.state.dependents(e.object.key())...)
	for _, d := range slices.Backward(doomed) {
		t.swap(d, nil)
		if b, ok := d.object.(Binding); ok {
			if k := b.source(); len(t.state.groups[leaving.of(k)]) == 0 {
				sources = append(sources, k)
			}
		}
	}
	return sources
}

func (s *State) dependents(k key) []*entry {
	if k.kind != KindVHost {
		return s.members(leaving.of(k), needing.of(k))
	}
	return s.members(
		kindIn(KindExchange, k.name), kindIn(KindQueue, k.name), kindIn(kindHiddenQueue, k.name), kindIn(KindBinding, k.name),
		kindIn(KindPermission, k.name), kindIn(KindTopicPermission, k.name),
		kindIn(KindPolicy, k.name), kindIn(KindParameter, k.name))
}
