//go:build simulation

package world

import (
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// journal says when each queue came and went. A client cannot know that after a
// time-out, and the audit needs it to be exact. world.mu guards it.
type journal struct {
	queues []*incarnation // oldest first
}

// An incarnation is one life of a queue's name. Its moments are those of the first node to apply each change.
type incarnation struct {
	meta.Queue
	created, deleted moment
	// wasHidden says that it was ever deleted so that this could be undone.
	wasHidden bool
	// deletedOn is when each node applied the deletion.
	deletedOn map[string]moment
}

func (j *journal) see(n *node, changes []meta.Change) {
	for at, change := range changes {
		def, isQueue := change.Object.(meta.Queue)
		if !isQueue || change.Deleted && creates(changes[at:], def.ID) { // it is hidden or restored, and lives on
			continue
		}
		i := slices.IndexFunc(j.queues, func(q *incarnation) bool { return q.ID == def.ID })
		if i < 0 {
			i = len(j.queues)
			j.queues = append(j.queues, &incarnation{Queue: def, created: n.now(), deletedOn: map[string]moment{}})
		}
		q := j.queues[i]
		q.wasHidden = q.wasHidden || def.Deletion != nil
		if change.Deleted {
			q.deletedOn[n.name] = n.now()
		}
		if change.Deleted && q.deleted == 0 {
			q.deleted = n.now()
			n.record(subjectOf(def.Name), "queue %s (id %d) is deleted, first on %s", def.Name, def.ID, n.name)
		}
	}
}

func creates(changes []meta.Change, id uint64) bool {
	return slices.ContainsFunc(changes, func(c meta.Change) bool {
		def, isQueue := c.Object.(meta.Queue)
		return isQueue && def.ID == id && !c.Deleted
	})
}

// seeClosing notes the end of a block's queues, apart from those that are kept.
func (j *journal) seeClosing(n *node, block meta.Block, kept map[uint64]meta.Queue) {
	for _, q := range j.queues {
		if _, isKept := kept[q.ID]; block.Has(q.ID) && !isKept && q.deleted == 0 {
			j.see(n, []meta.Change{{Object: q.Queue, Deleted: true}})
		}
	}
}

// named returns the incarnations of a name, oldest first. Names are unique across vhosts.
func (j *journal) named(name string) (found []*incarnation) {
	for _, q := range j.queues {
		if q.Name == name {
			found = append(found, q)
		}
	}
	return found
}

// latest returns the last incarnation of a name, or nil.
func (j *journal) latest(name string) *incarnation {
	for _, q := range slices.Backward(j.queues) {
		if q.Name == name {
			return q
		}
	}
	return nil
}

func (w *world) exists(name string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	q := w.journal.latest(name)
	return q != nil && q.deleted == 0
}

// queues returns the definitions of the queues that exist.
func (w *world) queues() (defs []meta.Queue) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, q := range w.journal.queues {
		if q.deleted == 0 {
			defs = append(defs, q.Queue)
		}
	}
	return defs
}

// subjectOf returns the workload of a queue, whose name is that and perhaps a dot and more.
func subjectOf(queueName string) string {
	subject, _, _ := strings.Cut(queueName, ".")
	return subject
}
