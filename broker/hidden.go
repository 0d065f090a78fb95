package broker

import (
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// A queue whose deletion can be undone is hidden: it loses its name and its bindings,
// and keeps its id and so its messages (see meta.Hide). undo.go has what users ask for,
// and this file how each node follows the definitions.
//
// The invariant is that one id has one Queue for as long as it is defined, hidden or not.
// To open it again would make a second stand-in, whose batches would be numbered from 1,
// and so be taken for repeats and confirmed without being stored.
//
//  1. An update meets the deletion of a queue, and notes that it is leaving.
//  2. If it then meets a queue with that id, of which either form is hidden, it takes the
//     Queue back. That holds for a snapshot too, and for any number of steps in one list.
//  3. The first hold of the lock moves it between vhost.queues and vhost.hidden, and
//     freezes or thaws it. So a queue that has a name is never frozen.
//  4. Its consumers on this node are cancelled, and a timer is set to free it.
//
// A frozen queue delivers nothing, and loses no message by itself. What a consumer holds
// stays its own, as after any cancel: it may acknowledge it, or else it returns. A publish
// that was routed just before the deletion is stored.

// departure is a queue that an update has met as deleted.
type departure struct {
	queue     *Queue
	wasHidden bool
	// place is its index in update.deleted.
	place int
}

func (q *Queue) isHidden() bool { return q.deletion.Load() != nil }

func (q *Queue) isAwaitingConsumer() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.awaitsConsumer
}

// definedAs returns the queue that def, which may be hidden, describes, or nil.
func (b *Broker) definedAs(def *meta.Queue) *Queue {
	if def.Deletion == nil {
		return b.Queue(def.VHost, def.Name)
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	if v := b.vhosts[def.VHost]; v != nil {
		return v.hidden[def.ID]
	}
	return nil
}

// hiddenAs returns the queue's definition while it is hidden by d.
func (q *Queue) hiddenAs(d *meta.Deletion) meta.Queue {
	def := q.def
	def.Deletion = d
	return def
}

// frozen returns the settings of a hidden queue that would otherwise have s.
func (s *queueSettings) frozen() *queueSettings {
	frozen := *s
	frozen.Frozen = true
	frozen.MaxLength = queue.Unlimited
	frozen.MaxBytes = queue.Unlimited
	frozen.Expires = 0
	return &frozen
}

// takeBack is step 2. It returns nil if def is of a queue that this node has not opened.
func (u *update) takeBack(d *draft, def *meta.Queue) *Queue {
	left := u.leaving[def.ID]
	q := left.queue
	if q == nil || q.vhost != d.vhost || q.def.Name != def.Name {
		return nil
	}
	if !left.wasHidden && def.Deletion == nil { // a snapshot of another history has used the id too
		return nil
	}
	delete(u.leaving, def.ID)
	u.deleted[left.place] = nil
	u.deletions[q] = def.Deletion
	return q
}

// findByID returns a queue that has or had a name, as of the changes so far.
func (u *update) findByID(vhost, name string, id uint64) *Queue {
	d := u.draftOf(vhost)
	if q := d.queue(name); q != nil && q.def.ID == id {
		return q
	}
	if q := latest(d.vhost.hidden, d.hidden, id); q != nil {
		return q
	}
	return u.leaving[id].queue
}

// prepareDeletions readies step 3.
func (u *update) prepareDeletions() {
	for q, deletion := range u.deletions {
		u.besidePublishers(func() {
			q.deletion.Store(deletion)
			q.mu.Lock()
			q.awaitsConsumer = true
			q.wakeMarkWaiters()
			q.mu.Unlock()
			q.configure(q.freshSettings())
		})
	}
}

// followDeletions is step 4.
func (u *update) followDeletions() {
	if len(u.deletions) == 0 {
		return
	}
	for q, deletion := range u.deletions {
		q.noteChange()
		q.mu.Lock()
		q.stopFreeing()
		q.mu.Unlock()
		if deletion != nil && deletion.Until != 0 {
			// The pause is for a node that has only just started.
			q.freeAfter(max(time.Until(time.UnixMilli(deletion.Until)), deletionRetry), deletion)
		}
	}
	u.eachConsumer(func(*Session) bool { return true }, func(c *Consumer) {
		if _, changed := u.deletions[c.queue]; changed && c.queue.isAwaitingConsumer() {
			c.sink.Cancelled()
		}
	})
}

// withoutHidden leaves out of changes what observers must not take for a queue.
func withoutHidden(changes []meta.Change) []meta.Change {
	isHidden := func(c meta.Change) bool {
		def, isQueue := c.Object.(meta.Queue)
		return isQueue && def.Deletion != nil
	}
	if !slices.ContainsFunc(changes, isHidden) {
		return changes
	}
	return slices.DeleteFunc(slices.Clone(changes), isHidden)
}

// freeAfter has the queue freed after a pause, if it is still hidden by d then. Every
// node tries that under its lease, until it is gone, and the log lets the first win.
func (q *Queue) freeAfter(pause time.Duration, d *meta.Deletion) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ended || q.deletion.Load() != d {
		return
	}
	q.freeing = q.broker.later(pause, func() {
		q.broker.inBackground(func() {
			if q.broker.holdsLease() {
				_, _ = q.free(audit.Broker, "the time to undo its deletion was up", d) // the next round shows whether it worked
			}
			q.freeAfter(deletionRetry, d)
		})
	})
}

// stopFreeing needs Queue.mu.
func (q *Queue) stopFreeing() {
	if q.freeing != nil {
		q.freeing.Stop()
		q.freeing = nil
	}
}

// free drops the queue for good, if it is still hidden by d.
func (q *Queue) free(by audit.Actor, cause string, d *meta.Deletion) (freed bool, err error) {
	return q.submitIf(condition{}, by, cause, meta.Free(q.hiddenAs(d)))
}

// freeOldestDeletion frees the hidden queue that was deleted first, of those with messages
// on this node. It spares one whose undo has begun. It waits for the definitions to change.
func (b *Broker) freeOldestDeletion() (freed bool) {
	if !b.holdsLease() {
		return false
	}
	for _, deleted := range b.DeletedQueues() {
		if deleted.Deletion.Until == 0 || !deleted.Queue.hasMessagesHere() {
			continue
		}
		freed, err := deleted.Queue.free(audit.Broker, "the disk was nearly full", deleted.Deletion)
		if freed {
			b.log.Warn("freed a deleted queue early, since the disk is nearly full", "vhost", deleted.Queue.def.VHost, "queue", deleted.Queue.def.Name)
		}
		if freed || err != nil {
			return freed
		}
	}
	return false
}

func (q *Queue) hasMessagesHere() bool {
	if replicated, ok := q.queue.(queue.Replicated); ok {
		replica, _ := replicated.OwnReplica()
		return replica.Messages > 0
	}
	status := q.Status()
	return q.Remote() == nil && status.Ready+status.Unacked > 0
}
