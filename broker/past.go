package broker

import (
	"errors"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// keptOverhead is about what a kept message takes on disk beside its body.
const keptOverhead = 80

// PurgeQueueUndoably is PurgeQueue, but keeps the messages for UndoWindow. A
// MoveRewind whose Past names the purge brings them back.
func (s *Session) PurgeQueueUndoably(name string) (queue.UndoablePurge, error) {
	q, err := s.queueFor(access.Read, name)
	if err != nil {
		return queue.UndoablePurge{}, s.explainIfSharded(name, err)
	}
	if reason := q.WhyPurgeIsFinal(); reason != "" {
		return queue.UndoablePurge{}, errorf(Invalid, "a purge of %v could not be undone, since %s; nothing was purged", q.resource(), reason)
	}
	purge, err := q.queue.(queue.Keeper).PurgeUndoably(UndoWindow)
	purge.Size = purge.Messages
	s.recordPurge(q, purge, err)
	return purge, q.explainPast(err)
}

// search is that of the queue's type. It fails if that cannot look at a past which is asked for.
func (q *Queue) search(search queue.Search) (queue.Page, error) {
	page, err := q.queue.Search(search)
	if err == nil && search.Past != nil && !page.OfPast {
		return queue.Page{}, q.explainPast(queue.ErrNoPast)
	}
	return page, q.explain(err)
}

func (q *Queue) explainPast(err error) error {
	if errors.Is(err, queue.ErrNoPast) || errors.Is(err, queue.ErrTooManyPurges) {
		return errorf(Invalid, "%v %v", q.resource(), err)
	}
	return q.explain(err)
}

// KeptHere returns how much of the queue's past is stored on this node. It is no part of the stable API.
func (q *Queue) KeptHere() (messages, bytes int64) {
	if replicated, ok := q.queue.(queue.Replicated); ok {
		if replica, found := replicated.OwnReplica(); found {
			return replica.KeptMessages, replica.KeptBytes
		}
	}
	if remote := q.Remote(); remote != nil && !remote.Here() {
		return 0, 0
	}
	kept := q.Status().Kept
	return kept.Messages, kept.Bytes
}

// GiveWay gives up about so many bytes of what this node keeps only for a rewind or an
// undo, and reports whether there was any. Deleted queues go last, one at a time. It does
// not block, and the space comes back within seconds. It is no part of the stable API.
func (b *Broker) GiveWay(bytes int64) bool {
	var keepers []queue.Keeper
	var kept int64
	hasDeleted := false
	for _, q := range b.allQueues() {
		hasDeleted = hasDeleted || q.isHidden() && q.hasMessagesHere()
		keeper, keeps := q.queue.(queue.Keeper)
		if messages, bodies := q.KeptHere(); keeps && messages > 0 {
			keepers = append(keepers, keeper)
			kept += bodies + messages*keptOverhead
		}
	}
	for _, keeper := range keepers {
		keeper.GiveWay(min(float64(bytes)/float64(kept), 1))
	}
	if hasDeleted && kept < bytes && !b.freeingDeletion.Swap(true) {
		b.inBackground(func() {
			defer b.freeingDeletion.Store(false)
			b.freeOldestDeletion()
		})
	}
	return kept > 0 || hasDeleted
}

func (b *Broker) allQueues() (all []*Queue) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	for _, v := range b.vhosts {
		all = slices.AppendSeq(all, maps.Values(v.queues))
		all = slices.AppendSeq(all, maps.Values(v.hidden))
	}
	return all
}
