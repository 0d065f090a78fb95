package broker

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// change is how the core submits what the audit must know of. cause, if not empty, says why the broker does so.
func (b *Broker) change(by audit.Actor, cause string, commands ...meta.Command) ([]meta.Result, error) {
	return b.Audited(by, cause, b.config.Definitions.Submit, commands...)
}

// Audited has submit run the commands, and records what they changed. It is no part of the stable API.
func (b *Broker) Audited(by audit.Actor, cause string, submit func(...meta.Command) ([]meta.Result, error), commands ...meta.Command) ([]meta.Result, error) {
	if b.config.Audit == nil {
		return submit(commands...)
	}
	before := b.lookBefore(commands)
	r := changeRecord{broker: b, by: by, cause: cause, doomed: b.doomedBy(commands, before)}
	results, err := submit(commands...)
	_, isUndecided := errors.AsType[undecided](err)
	for i, c := range commands {
		switch {
		case err == nil && results[i].Changed:
			r.add(meta.Change{Object: results[i].Object, Deleted: c.Delete}, before[i])
		case isUndecided && !meta.IsGuard(c) && (by != audit.Broker || c.Delete):
			r.addUndecided(c, before[i])
		}
	}
	b.Record(r.events...)
	return results, err
}

// prior is what the definitions held just before a command. The log's answer does not
// tell that, so an object that another client makes in the same moment may be missed.
type prior struct {
	object meta.Object
	// The rest is meta.Dependents, for a deletion.
	certain, possible []meta.Object
}

func (b *Broker) lookBefore(commands []meta.Command) []prior {
	before := make([]prior, len(commands))
	b.View(func(s *meta.State) {
		for i, c := range commands {
			if c.Object == nil {
				continue
			}
			if current, exists := s.Current(c.Object); exists {
				before[i].object = current
			}
			if c.Delete {
				before[i].certain, before[i].possible = meta.Dependents(s, c.Object)
			}
		}
	})
	return before
}

// doomedBy returns the queues that commands may delete, by id, so that their last counts can be read afterwards.
func (b *Broker) doomedBy(commands []meta.Command, before []prior) (doomed map[uint64]*Queue) {
	var named, others []*Queue
	for i, c := range commands {
		if c.Delete {
			named = b.appendQueues(named, before[i].object)
			others = b.appendQueues(others, before[i].certain...)
			others = b.appendQueues(others, before[i].possible...)
		}
	}
	if len(named) > 1 { // one alone has been sealed, which has renewed its counts
		others = append(others, named...)
	}
	renewCounts(others)
	for _, q := range append(named, others...) {
		if doomed == nil {
			doomed = map[uint64]*Queue{}
		}
		doomed[q.def.ID] = q
	}
	return doomed
}

func (b *Broker) appendQueues(queues []*Queue, objects ...meta.Object) []*Queue {
	for _, o := range objects {
		if def, isQueue := o.(meta.Queue); isQueue {
			if q := b.definedAs(&def); q != nil {
				queues = append(queues, q)
			}
		}
	}
	return queues
}

// renewCounts asks other nodes for the counts of their queues, which are otherwise half a
// second old. It waits a second at most. A question that is still open ends by its own timeout.
func renewCounts(queues []*Queue) {
	if len(queues) == 0 {
		return
	}
	ctx, finish := context.WithTimeout(context.Background(), time.Second)
	go func() {
		defer finish()
		var asking errgroup.Group
		asking.SetLimit(64)
		for _, q := range queues {
			if remote := q.Remote(); remote != nil && remote.Placement().Leader != "" && ctx.Err() == nil {
				asking.Go(func() error {
					_, err := remote.CurrentStatus()
					return err
				})
			}
		}
		_ = asking.Wait() // the last report stands in
	}()
	<-ctx.Done()
}

// changeRecord gathers the events of one list of commands.
type changeRecord struct {
	broker *Broker
	by     audit.Actor
	cause  string
	doomed map[uint64]*Queue
	// gone has the meta.Identity of each deleted object, since it may go with more than one other.
	gone   map[any]bool
	events []audit.Event
}

// add notes a change, after all that went with it. The messages of those queues count for it too.
func (r *changeRecord) add(change meta.Change, before prior) {
	if isBrokersOwn(change.Object) {
		return
	}
	events := r.describe(change, before.object)
	if len(events) == 0 {
		return
	}
	main := &events[0]
	if change.Deleted {
		r.markGone(change.Object)
	}
	for _, o := range r.deletedWith(before) {
		if isBrokersOwn(o) || !r.markGone(o) {
			continue
		}
		for _, e := range r.describe(meta.Change{Object: o, Deleted: true}, nil) {
			e.Note("cause", main.Type)
			// A queue counts only its own messages, so another that goes with it must tell of its loss itself.
			hasLoss := e.Messages != nil || e.Details[uncountedDetail] != nil
			if !hasLoss || main.Type != "queue.deleted" {
				addLoss(main, &e)
				// However many there are, they must not push out the event that explains them.
				e.Class = max(main.Class, audit.Topology)
				e.Routine = main.Routine
			}
			r.events = append(r.events, e)
		}
	}
	r.events = append(r.events, events...)
}

// markGone reports whether o is new among the deleted.
func (r *changeRecord) markGone(o meta.Object) bool {
	if r.gone == nil {
		r.gone = map[any]bool{}
	}
	identity := meta.Identity(o)
	isNew := !r.gone[identity]
	r.gone[identity] = true
	return isNew
}

// deletedWith returns all that a deletion took along.
func (r *changeRecord) deletedWith(before prior) []meta.Object {
	deleted := before.certain
	if before.possible == nil {
		return deleted
	}
	r.broker.View(func(s *meta.State) {
		for _, o := range before.possible {
			if _, remains := s.Current(o); !remains {
				deleted = append(deleted, o)
			}
		}
	})
	return deleted
}

// setMessages adds to the messages that an event cost. Any loss is notable.
func setMessages(e *audit.Event, more int64) {
	if e.Messages != nil {
		more += *e.Messages
	}
	e.Messages = &more
	if more > 0 && (!e.Routine || e.Actor != audit.Broker) {
		e.Class = audit.Notable
	}
}

// uncountedDetail is how many of the queues that an event cost had a depth that this node did not know.
const uncountedDetail = "uncounted_queues"

func addUncounted(e *audit.Event) {
	count, _ := e.Details[uncountedDetail].(int64)
	e.Note(uncountedDetail, count+1)
	e.Class = audit.Notable
}

// addLoss adds what a part of a deletion cost to the whole.
func addLoss(whole, part *audit.Event) {
	if part.Messages != nil {
		setMessages(whole, *part.Messages)
	}
	if part.Details[uncountedDetail] != nil {
		addUncounted(whole)
	}
	if whole.Details[uncountedDetail] != nil && whole.Messages != nil && *whole.Messages == 0 {
		whole.Messages = nil
	}
}

func (r *changeRecord) describe(change meta.Change, was meta.Object) []audit.Event {
	events := audit.Describe(change, was)
	for i := range events {
		e := &events[i]
		e.Actor = r.by
		if r.cause != "" {
			e.Note("cause", r.cause)
		}
		switch o := change.Object.(type) {
		case meta.Queue:
			if q := r.doomed[o.ID]; q != nil && change.Deleted {
				q.noteLoss(e)
				q.noteUndoWindow(e)
			}
		case meta.Binding:
			if q := r.broker.Queue(o.VHost, o.Destination); q != nil && !o.ToExchange {
				e.ClassifyBy(&q.def)
			}
		}
	}
	return events
}

// addUndecided notes a command that may yet take effect.
func (r *changeRecord) addUndecided(c meta.Command, before prior) {
	change := meta.Change{Object: c.Object, Deleted: c.Delete}
	if c.Delete {
		change.Object = before.object
	}
	first := len(r.events)
	r.add(change, before)
	for i := first; i < len(r.events); i++ {
		r.events[i].Note(outcomeDetail, "unknown")
	}
}

// isBrokersOwn is true of the definitions that are only its bookkeeping.
func isBrokersOwn(o meta.Object) bool {
	switch o := o.(type) {
	case meta.Parameter:
		return o.Component == markComponent || o.Component == "" && o.Name == MembersParameter
	case meta.Exchange:
		return o.Name == "" || strings.HasPrefix(o.Name, reservedPrefix)
	}
	return false
}

// noteLoss adds the queue's messages to the event of its deletion.
func (q *Queue) noteLoss(e *audit.Event) {
	if q.Status().Unknown {
		addUncounted(e)
	} else {
		setMessages(e, q.lastDepth())
	}
}

// lastDepth returns the messages that a queue had when it ended, or has now.
func (q *Queue) lastDepth() int64 {
	q.mu.Lock()
	ended, depth := q.ended, q.lastCount+q.lastUnacked
	q.mu.Unlock()
	if ended {
		return depth
	}
	status := q.Status()
	return status.Ready + status.Unacked
}
