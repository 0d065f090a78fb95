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
	r := changeRecord{broker: b, by: by, cause: cause, doomed: b.doomedBy(commands)}
	before := b.lookBefore(commands)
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
	dependents []meta.Object
	sources    []meta.Exchange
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
				before[i].dependents, before[i].sources = meta.Dependents(s, c.Object)
			}
		}
	})
	return before
}

// doomedBy returns the queues that commands may delete, by id, so that their last counts can be read afterwards.
func (b *Broker) doomedBy(commands []meta.Command) (doomed map[uint64]*Queue) {
	var named, others []*Queue
	for _, c := range commands {
		if !c.Delete {
			continue
		}
		switch o := c.Object.(type) {
		case meta.Queue:
			if q := b.Queue(o.VHost, o.Name); q != nil {
				named = append(named, q)
			}
		case meta.VHost:
			others = append(others, b.Queues(o.Name)...)
		case meta.Exchange:
			b.mu.RLock()
			if v := b.vhosts[o.VHost]; v != nil && v.exchanges[o.Name] != nil {
				others = append(others, v.exchanges[o.Name].owned...)
			}
			b.mu.RUnlock()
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
	alsoDeleted := before.dependents
	for _, source := range before.sources {
		if _, remains := r.broker.Exchange(source.VHost, source.Name); !remains {
			alsoDeleted = append(alsoDeleted, source)
		}
	}
	for _, o := range alsoDeleted {
		if isBrokersOwn(o) {
			continue
		}
		for _, e := range r.describe(meta.Change{Object: o, Deleted: true}, nil) {
			if e.Messages != nil && main.Type != "queue.deleted" {
				setMessages(main, *e.Messages)
			}
			// However many there are, they must not push out the event that explains them.
			e.Class = max(main.Class, audit.Topology)
			e.Note("cause", main.Type)
			r.events = append(r.events, e)
		}
	}
	r.events = append(r.events, events...)
}

// setMessages adds to the messages that an event cost. Any loss is notable.
func setMessages(e *audit.Event, more int64) {
	if e.Messages != nil {
		more += *e.Messages
	}
	e.Messages = &more
	if more > 0 && (e.Class != audit.Temporary || e.Actor != audit.Broker) {
		e.Class = audit.Notable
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
				setMessages(e, q.lastDepth())
			}
		case meta.Binding:
			if q := r.broker.Queue(o.VHost, o.Destination); q != nil && !o.ToExchange {
				e.Class = audit.ClassOf(&q.def)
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
