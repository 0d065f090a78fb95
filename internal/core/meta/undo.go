package meta

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
)

// A deletion that can be undone keeps the queue's definition, and so its id and its
// messages, and takes its name away. Such a queue has a Deletion, and is "hidden": it
// is identified by its VHost and ID, so no lookup by name finds it, nothing can refer to
// it, and any number of them may once have had the same name.
//
//	Hide(orders #7)      deletes orders and its bindings, and creates hidden #7
//	Unhide(#7)           deletes hidden #7, and creates orders #7; Put brings back the bindings
//	Hold(#7, orders #9)  keeps hidden #7 while its messages move to the new holder of its name
//	Free(#7)             deletes hidden #7
//
// A list of changes shows each step as the deletion of a queue and then the creation
// of one with the same ID. Whoever stores messages by ID must keep them through that.

// kindHiddenQueue keeps hidden queues apart from the others in keys and groups.
const kindHiddenQueue Kind = "deleted queue"

// Deletion is what it takes to undo the deletion of a queue. It is no part of the stable API.
type Deletion struct {
	// By is the user who deleted it.
	By string
	// At is when that was, and Until when it is to be freed, in Unix milliseconds.
	// Until is zero after Hold.
	At, Until int64
	// Bindings and Exchanges went with it. The exchanges were auto-delete.
	Bindings  []Binding
	Exchanges []Exchange
}

// sameAs reports whether two records are of one deletion, at one stage.
func (d *Deletion) sameAs(other *Deletion) bool { return d.At == other.At && d.Until == other.Until }

// undoAction is part of the encoding.
type undoAction byte

const (
	hiding undoAction = iota + 1
	unhiding
	holding
)

// undoStep is the Object of Hide, Unhide and Hold. It is never stored.
type undoStep struct {
	action      undoAction
	vhost, name string
	id          uint64
	// by, at and until are the Deletion's. Only hiding needs all three.
	by        string
	at, until int64
	// successor is the id of the queue that has the name, for holding.
	successor uint64
}

// key is that of the name which the step frees, takes or relies on.
func (s undoStep) key() key { return Queue{VHost: s.vhost, Name: s.name}.key() }

// Hide is Delete for q, which must have its ID, but keeps it as a hidden queue. Its
// Deletion gets the bindings and exchanges that go. Release 0.1 cannot read this command.
func Hide(q Queue, by string, at, until int64) Command {
	return Delete(undoStep{action: hiding, vhost: q.VHost, name: q.Name, id: q.ID, by: by, at: at, until: until})
}

// Unhide gives a hidden queue its name back. If the name is taken or the queue is not
// that of this deletion any more, it fails with ErrConflict, as does the rest of its batch.
func Unhide(hidden Queue) Command {
	return Put(undoStep{action: unhiding, vhost: hidden.VHost, name: hidden.Name, id: hidden.ID, at: hidden.Deletion.At})
}

// Hold clears a hidden queue's Until, so that no Free that was made before takes it.
// It fails like Unhide, unless the queue with the id successor has the name.
func Hold(hidden Queue, successor uint64) Command {
	return Put(undoStep{action: holding, vhost: hidden.VHost, name: hidden.Name, id: hidden.ID, at: hidden.Deletion.At, successor: successor})
}

// Free deletes a hidden queue, unless it has been restored or held since it was read.
func Free(hidden Queue) Command {
	hidden.Deletion = &Deletion{At: hidden.Deletion.At, Until: hidden.Deletion.Until} // the rest may be large
	return Delete(hidden)
}

// Unhides returns the name that c gives back, if Unhide made it.
func Unhides(c Command) (vhost, name string, ok bool) {
	step, isStep := c.Object.(undoStep)
	return step.vhost, step.name, isStep && step.action == unhiding
}

// HiddenQueues lists a vhost's hidden queues. It is no part of the stable API.
func (s *State) HiddenQueues(vhost string) iter.Seq[Queue] {
	return list[Queue](s, kindIn(kindHiddenQueue, vhost))
}

// StoredQueues lists all of a vhost's queues that may have messages, hidden or not. It is no part of the stable API.
func (s *State) StoredQueues(vhost string) iter.Seq[Queue] {
	return list[Queue](s, kindIn(KindQueue, vhost), kindIn(kindHiddenQueue, vhost))
}

func (t *transition) runUndoStep(step undoStep, asOf uint64) Result {
	if step.action == hiding {
		return t.hide(step, asOf)
	}
	old := t.state.named(Queue{VHost: step.vhost, ID: step.id, Deletion: &Deletion{}}.key())
	if old == nil {
		return Result{Err: ErrConflict}
	}
	q := old.object.(Queue)
	if q.Name != step.name || q.Deletion.At != step.at {
		return Result{Err: ErrConflict}
	}
	holder := t.state.named(step.key())
	if step.action == holding {
		if !holder.isLogged() || holder.object.(Queue).ID != step.successor {
			return Result{Err: ErrConflict}
		}
		held := *q.Deletion
		held.Until = 0
		q.Deletion = &held
	} else {
		if holder.isLogged() {
			return Result{Err: ErrConflict}
		}
		if holder != nil { // an unlogged queue gives way
			t.remove(holder, nil)
		}
		q.Deletion = nil
	}
	t.swap(old, nil)
	t.recreate(q, old.durable)
	return Result{Object: q, Changed: true}
}

func (t *transition) hide(step undoStep, asOf uint64) Result {
	old := t.state.named(step.key())
	if !old.isLogged() || old.object.(Queue).ID != step.id {
		return Result{}
	}
	q := old.object.(Queue)
	if _, owned := q.owningExchange(); owned || q.Owner != 0 {
		return Result{Err: fmt.Errorf("%w: queue %q ends with its owner, and cannot be kept", ErrInvalid, q.Name)}
	}
	first := len(t.steps)
	result := t.delete(Command{Object: q, asOf: asOf})
	if !result.Changed {
		return result
	}
	var gone []*entry
	for _, s := range t.steps[first:] {
		if s.out.isLogged() {
			gone = append(gone, s.out)
		}
	}
	slices.SortFunc(gone, bySerial)
	q.Deletion = &Deletion{By: step.by, At: step.at, Until: step.until}
	for _, e := range gone {
		switch o := e.object.(type) {
		case Binding:
			q.Deletion.Bindings = append(q.Deletion.Bindings, o)
		case Exchange:
			q.Deletion.Exchanges = append(q.Deletion.Exchanges, o)
		}
	}
	t.recreate(q, old.durable)
	return result
}

// recreate adds a queue under the id that it has.
func (t *transition) recreate(q Queue, durable bool) {
	t.state.lastSerial++
	t.swap(nil, &entry{serial: t.state.lastSerial, object: q, durable: durable})
}

func (e *encoder) undoStep(s undoStep) {
	e.byte(tagUndoStep).byte(byte(s.action)).text(s.vhost, s.name).uint(s.id)
	e.text(s.by).uint(uint64(s.at)).uint(uint64(s.until)).uint(s.successor)
}

func (d *decoder) undoStep() undoStep {
	s := undoStep{
		action:    undoAction(d.byte()),
		vhost:     d.text(),
		name:      d.text(),
		id:        d.uint(),
		by:        d.text(),
		at:        int64(d.uint()),
		until:     int64(d.uint()),
		successor: d.uint(),
	}
	if s.action < hiding || s.action > holding {
		d.fail(errMalformed)
	}
	return s
}

func (e *encoder) deletion(d *Deletion) {
	e.text(d.By).uint(uint64(d.At)).uint(uint64(d.Until))
	encodeList(e, d.Bindings)
	encodeList(e, d.Exchanges)
}

func (d *decoder) deletion() *Deletion {
	return &Deletion{
		By:        d.text(),
		At:        int64(d.uint()),
		Until:     int64(d.uint()),
		Bindings:  decodeList[Binding](d, tagBinding),
		Exchanges: decodeList[Exchange](d, tagExchange),
	}
}

func encodeList[T Object](e *encoder, objects []T) {
	e.uint(uint64(len(objects)))
	for _, o := range objects {
		encoded, err := encodeObject(o)
		e.err = cmp.Or(e.err, err)
		e.text(string(encoded))
	}
}

// decodeList checks each tag first, so that objects cannot nest without end.
func decodeList[T Object](d *decoder, tag byte) (objects []T) {
	for range d.count() {
		encoded := d.view()
		if len(encoded) == 0 || encoded[0] != tag {
			d.fail(errMalformed)
			return nil
		}
		o, err := decodeObject(encoded)
		if err != nil {
			d.fail(err)
			return nil
		}
		objects = append(objects, o.(T))
	}
	return objects
}
