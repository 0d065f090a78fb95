package broker

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

// What this file exports is no part of the stable API. hidden.go explains the mechanism.

// UndoWindow is how long a deletion can be undone.
const UndoWindow = 10 * time.Minute

// undoableLog is a replicated meta.Log, some of whose members may not know hidden queues.
type undoableLog interface {
	AllowsUndo() bool
}

// DeletedQueue is a queue whose deletion can be undone.
type DeletedQueue struct {
	Queue *Queue
	// Deletion must not be modified.
	Deletion *meta.Deletion
}

// DeletedQueues lists those of all vhosts, in the order of their deletion. It checks no permission.
func (b *Broker) DeletedQueues() (all []DeletedQueue) {
	b.mu.RLock()
	for _, v := range b.vhosts {
		for _, q := range v.hidden {
			all = append(all, DeletedQueue{Queue: q, Deletion: q.deletion.Load()})
		}
	}
	b.mu.RUnlock()
	slices.SortFunc(all, func(a, b DeletedQueue) int {
		return cmp.Or(cmp.Compare(a.Deletion.At, b.Deletion.At), cmp.Compare(a.Queue.def.ID, b.Queue.def.ID))
	})
	return all
}

// WhyDeletionIsFinal returns the reason for which a deletion of q could not be undone, or "" if it could.
func (q *Queue) WhyDeletionIsFinal() string {
	isShard := false
	q.broker.View(func(s *meta.State) {
		for b := range s.BindingsTo(q.def.VHost, q.def.Name, false) {
			source, _ := s.Exchange(b.VHost, b.Source)
			isShard = isShard || IsSharded(source)
		}
	})
	log, isReplicated := q.broker.config.Definitions.(undoableLog)
	switch {
	case q.def.Owner != 0:
		return "it is exclusive, and ends with its connection"
	case q.delaysFor != nil:
		return "it belongs to an exchange"
	case isShard:
		return "it is part of a sharded queue"
	case isReplicated && !log.AllowsUndo():
		return "not every member of the cluster is upgraded from release 0.1"
	}
	return ""
}

// DeleteQueueUndoably is DeleteQueue, but keeps the queue for UndoWindow. One that is missing is an error.
func (s *Session) DeleteQueueUndoably(name string, ifUnused, ifEmpty bool) (DeletedQueue, error) {
	q, err := s.queueToDelete(name)
	if err != nil {
		return DeletedQueue{}, err
	}
	reason := q.WhyDeletionIsFinal()
	// Asking raises the data format, which keeps release 0.1 from these definitions.
	if allows := s.broker.config.AllowsOrigins; reason == "" && allows != nil && !allows() {
		reason = "this node could not raise the format of its data directory"
	}
	if reason != "" {
		return DeletedQueue{}, errorf(Invalid, "a deletion of %v could not be undone, since %s; nothing was deleted", q.resource(), reason)
	}
	now := time.Now()
	deletion := &meta.Deletion{By: s.actor.User, At: now.UnixMilli(), Until: now.Add(UndoWindow).UnixMilli()}
	deleted, err := q.submitIf(condition{Unused: ifUnused, Empty: ifEmpty}, s.actor, "", meta.Hide(q.def, deletion.By, deletion.At, deletion.Until))
	if err != nil {
		return DeletedQueue{}, q.explain(err)
	}
	if !deleted { // someone else was first, and may not have kept it
		return DeletedQueue{}, q.resource().missing()
	}
	return DeletedQueue{Queue: q, Deletion: cmp.Or(q.deletion.Load(), deletion)}, nil
}

// findDeleted returns the deleted queue of a name that has an id or, if that is zero, was deleted last.
func (s *Session) findDeleted(name string, id uint64) (DeletedQueue, error) {
	it := queueIn(s.vhostName, name)
	if err := cmp.Or(s.broker.awaitLease(nil), s.may(access.Configure, it)); err != nil {
		return DeletedQueue{}, err
	}
	for _, deleted := range slices.Backward(s.broker.DeletedQueues()) {
		q := deleted.Queue
		if q.vhost == s.vhost && q.def.Name == name && (id == 0 || q.def.ID == id) {
			return deleted, nil
		}
	}
	return DeletedQueue{}, errorf(NotFound, "%v has no deletion to undo: it was deleted for good, is restored already, or has been freed", it)
}

// FreeDeletedQueue makes a deletion final. id chooses among those of one name, and zero the last.
func (s *Session) FreeDeletedQueue(name string, id uint64) error {
	deleted, err := s.findDeleted(name, id)
	if err != nil {
		return err
	}
	q := deleted.Queue
	freed, err := q.free(s.actor, "", deleted.Deletion)
	if err == nil && !freed {
		err = errorf(NotFound, "the deleted %v was restored or freed meanwhile", q.resource())
	}
	return err
}

// Restored is the outcome of an undo.
type Restored struct {
	// Messages is what the deleted queue held, unless Uncounted.
	Messages  int64
	Uncounted bool
	// Bindings counts those that are back, and Missing has the others.
	Bindings int
	Missing  []MissingBinding
	// Move is nil unless the name had been declared again. It takes the messages to that queue.
	Move *MoveStatus
}

// MissingBinding is one that an undo could not bring back.
type MissingBinding struct {
	Binding meta.Binding
	Reason  string
}

// undoAttempts bounds the tries of an undo that others keep overtaking.
const undoAttempts = 5

// UndoDeletion brings a deleted queue back. id chooses among those of one name, and zero the last.
func (s *Session) UndoDeletion(name string, id uint64) (Restored, error) {
	if s.limitsQueues() {
		s.vhost.declaring.Lock()
		defer s.vhost.declaring.Unlock()
	}
	for range undoAttempts {
		deleted, err := s.findDeleted(name, id)
		if err != nil {
			return Restored{}, err
		}
		id = deleted.Queue.def.ID // another try must not turn to an earlier deletion
		restored, err := s.tryUndo(deleted)
		if !errors.Is(err, meta.ErrConflict) {
			return restored, err
		}
	}
	return Restored{}, errorf(Invalid, "%v keeps being declared and deleted; its deletion was not undone", queueIn(s.vhostName, name))
}

// tryUndo fails with meta.ErrConflict if the name or the deleted queue has changed since it looked.
func (s *Session) tryUndo(deleted DeletedQueue) (Restored, error) {
	q := deleted.Queue
	first, successor, err := s.vetUndo(deleted)
	if err != nil {
		return Restored{}, err
	}
	commands, missing, err := s.vetTopology(deleted.Deletion)
	if err != nil {
		return Restored{}, err
	}
	status := q.Status()
	restored := Restored{Messages: status.Ready + status.Unacked, Uncounted: status.Unknown, Missing: missing}
	results, err := s.broker.change(s.actor, "a deletion was undone", append([]meta.Command{first}, commands...)...)
	if err != nil {
		return Restored{}, err
	}
	if !results[0].Changed {
		return Restored{}, cmp.Or(results[0].Err, meta.ErrConflict)
	}
	for i, result := range results[1:] {
		binding, isBinding := commands[i].Object.(meta.Binding)
		switch {
		case !isBinding: // an exchange that fails shows in its bindings
		case result.Err != nil:
			restored.Missing = append(restored.Missing, MissingBinding{Binding: binding, Reason: refusal(result.Err).Error()})
		default:
			restored.Bindings++
		}
	}
	s.recordUndo(q, &restored, successor != nil)
	if successor != nil {
		restored.Move, err = s.merge(q, results[0].Object.(meta.Queue).Deletion.At)
	}
	return restored, err
}

// vetUndo returns the command that an undo begins with, and the queue that has the name now, if any.
func (s *Session) vetUndo(deleted DeletedQueue) (first meta.Command, successor *Queue, err error) {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	def := deleted.Queue.hiddenAs(deleted.Deletion)
	successor = s.vhost.queues[def.Name]
	switch {
	case successor == nil:
		return meta.Unhide(def), nil, s.admitQueue(&def, 0)
	case deleted.Queue.isMerging():
		return first, nil, errMerging
	case successor.def.Owner != 0:
		return first, nil, errorf(Invalid, "%v has been declared again as exclusive, and would take the messages with it; nothing was restored", successor.resource())
	}
	return meta.Hold(def, successor.def.ID), successor, nil
}

// vetTopology returns the commands that bring back what went with a queue, and the
// bindings that cannot be made any more. It fails if the user may not make one.
func (s *Session) vetTopology(d *meta.Deletion) (commands []meta.Command, missing []MissingBinding, err error) {
	recreated := map[string]*exchange{}
	for _, def := range d.Exchanges {
		existing, err := s.vetExchange(def)
		if KindOf(err) == Refused {
			return nil, nil, err
		}
		if existing == nil && err == nil {
			recreated[def.Name] = &exchange{def: def, kind: route.MatchingKind(def.Type, def.Arguments)}
			commands = append(commands, meta.Put(def))
			commands = append(commands, s.broker.delayQueueOf(def)...)
		}
	}
	for _, def := range d.Bindings {
		err := s.vetBinding(def, true)
		if source := recreated[def.Source]; source != nil && err == nil {
			s.broker.mu.RLock()
			err = s.permitTopic(access.Read, source, def.Key)
			s.broker.mu.RUnlock()
		}
		switch {
		case KindOf(err) == Refused:
			return nil, nil, err
		case err != nil:
			missing = append(missing, MissingBinding{Binding: def, Reason: err.Error()})
		default:
			commands = append(commands, meta.Put(def))
		}
	}
	return commands, missing, nil
}

func (s *Session) recordUndo(q *Queue, restored *Restored, merges bool) {
	e := audit.Event{Type: "queue.restored", VHost: s.vhostName, Name: q.def.Name, Actor: s.actor}
	if !restored.Uncounted {
		e.Messages = new(restored.Messages)
	}
	e.Note("declared_again", merges)
	e.Note("bindings", int64(restored.Bindings))
	if len(restored.Missing) > 0 {
		e.Note("missing_bindings", int64(len(restored.Missing)))
	}
	s.broker.Record(e)
}

// noteUndoWindow says in the event of a queue's deletion how long that can be undone, if it can.
func (q *Queue) noteUndoWindow(e *audit.Event) {
	if d := q.deletion.Load(); d != nil && d.Until != 0 && !q.hasEnded() {
		e.Note("undoable_until", time.UnixMilli(d.Until).UTC().Format(time.RFC3339))
	}
}
