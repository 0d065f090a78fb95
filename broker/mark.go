package broker

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// In a cluster, a conditional deletion is checked on the node that serves the
// queue and takes effect in the definitions, at any later time. A seal in that
// node's memory does not last so long: the node may restart, lose the lead, or
// lose touch with the deleter. So the seal goes into the definitions too:
//
//  1. The deleter adds a mark. A marked queue refuses messages, or consumers, on
//     whichever node serves it under a lease.
//  2. It checks the condition again.
//  3. One change removes the mark and deletes the queue, if the mark is still there.
//
// Any node removes a mark that has stood for too long. That opens the queue
// again, and in the same step voids a deletion that is still on its way.
//
// For example, node 1 marks an empty queue at second 0 and finds it still empty,
// but is cut off while it proposes the deletion. At second 10 node 2 removes the
// mark, and at second 11 the queue confirms a message. When node 1's proposal
// arrives at second 30 its mark is gone, so it is refused and the message stays.

const (
	// markComponent holds the marks, each under a random name. It is internal.
	markComponent = "internal-deletion"
	markLifetime  = 10 * time.Second
)

var errNoMarks = errorf(Invalid, "a queue cannot be deleted on the condition that it is empty until every member of the cluster is upgraded from release 0.1")

// mark is the value of a parameter of markComponent.
type mark struct {
	// Queue is bytes, since a name need not be UTF-8.
	Queue []byte `json:"queue"`
	ID    uint64 `json:"id"`
	condition
}

// needsMark is false for a queue whose seal is in this process and which ends with it.
func (q *Queue) needsMark() bool {
	_, isRemote := q.queue.(queue.Remote)
	return q.broker.replicated != nil && (isRemote || q.def.Durable)
}

func (b *Broker) changeUnderMarks(queues []*Queue, c condition, change func(guards []meta.Command) error) error {
	var marks, guards, removals []meta.Command
	for _, q := range queues {
		value, _ := json.Marshal(mark{Queue: []byte(q.def.Name), ID: q.def.ID, condition: c}) // it always encodes
		p := meta.Parameter{VHost: q.def.VHost, Component: markComponent, Name: RandomName(""), Value: value}
		marks = append(marks, meta.Put(p))
		guards = append(guards, meta.IfUnchanged(p))
		removals = append(removals, meta.Delete(p))
	}
	if _, err := b.submit(audit.Broker, marks[0], marks[1:]...); err != nil {
		return err
	}
	unseal, err := sealAll(queues, c)
	if err == nil {
		err = change(append(guards, removals...))
		unseal()
	}
	// Without a majority this would only wait again, and the marks' timers see to it.
	_, isUndecided := errors.AsType[undecided](err)
	if err != nil && !isUndecided && b.holdsLease() {
		_, _ = b.config.Definitions.Submit(removals...)
	}
	return err
}

func (u *update) noteMark(p meta.Parameter, deleted bool) {
	if b := u.Broker; !deleted {
		b.later(markLifetime, func() { b.removeMark(p) })
	}
	var m mark
	_ = json.Unmarshal(p.Value, &m) // only the broker writes it
	if q := u.findByID(p.VHost, string(m.Queue), m.ID); q != nil {
		u.besidePublishers(func() { q.applyMark(p.Name, m, deleted) })
	}
}

func (q *Queue) applyMark(name string, m mark, deleted bool) {
	if q.queue == nil { // it could not be opened
		return
	}
	if q.marks == nil {
		q.marks = map[string]mark{}
	}
	q.marks[name] = m
	if deleted {
		delete(q.marks, name)
	}
	q.configure(q.settings.Load())
	if !q.isMarked() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.wakeMarkWaiters()
	}
}

// removeMark tries until the mark is gone.
func (b *Broker) removeMark(p meta.Parameter) {
	exists := false
	b.View(func(s *meta.State) { _, exists = s.Parameter(p.VHost, p.Component, p.Name) })
	if !exists {
		return
	}
	if b.holdsLease() {
		_, _ = b.submit(audit.Broker, meta.Delete(p)) // the next round shows whether it worked
	}
	b.later(deletionRetry, func() { b.removeMark(p) })
}

// withMarks returns settings as the queue's marks make them.
func (q *Queue) withMarks(settings *queueSettings) *queueSettings {
	var empty, unused bool
	for _, m := range q.marks {
		empty = empty || m.Empty
		unused = unused || m.Unused
	}
	if settings.RefusesMessages == empty && settings.RefusesConsumers == unused {
		return settings
	}
	marked := *settings
	marked.RefusesMessages = empty
	marked.RefusesConsumers = unused
	return &marked
}

func (q *Queue) isMarked() bool {
	settings := q.settings.Load()
	return settings.RefusesMessages || settings.RefusesConsumers
}

// errWasMarked says that a declaration is to start over.
var errWasMarked = errors.New("the queue was marked for deletion")

// redeclared answers the declaration of a queue that exists. The client will
// rely on that, so the queue must be on every node and not about to be deleted.
func (q *Queue) redeclared() (Declared, error) {
	log := q.broker.replicated
	declared, err := q.declared(false)
	if log == nil {
		return declared, err
	}
	if err := log.AwaitDeclared(q.def); err != nil {
		return Declared{}, err
	}
	// This comes after the use, so that a deletion's second check sees that, or this sees its mark.
	if err := log.AwaitSpread(); err != nil {
		return Declared{}, err
	}
	if !q.isMarked() && !q.isDeleted() {
		return declared, err
	}
	if err := q.awaitMarks(); err != nil {
		return Declared{}, err
	}
	return Declared{}, errWasMarked
}

// awaitMarks waits until the queue is unmarked or deleted, and the tables are current.
func (q *Queue) awaitMarks() error {
	decided := q.whenUnmarked()
	if decided == nil {
		return nil
	}
	timeout := time.After(markLifetime + leaseTimeout)
	if err := q.broker.awaitLease(nil); err != nil {
		return err
	}
	select {
	case <-decided:
		return q.broker.awaitLease(nil)
	case <-q.broker.replicated.Left():
		return errNoLease
	case <-timeout:
	}
	if !q.broker.holdsLease() {
		return errNoLease
	}
	return q.explain(queue.ErrUnavailable)
}

// whenUnmarked returns a channel that is closed once the queue has no mark or
// has ended, or nil if that is so already.
func (q *Queue) whenUnmarked() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended || q.isHidden() || !q.isMarked() {
		return nil
	}
	if q.unmarked == nil {
		q.unmarked = make(chan struct{})
	}
	return q.unmarked
}

// wakeMarkWaiters needs Queue.mu.
func (q *Queue) wakeMarkWaiters() {
	if q.unmarked != nil {
		close(q.unmarked)
		q.unmarked = nil
	}
}
