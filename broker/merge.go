package broker

import (
	"errors"
	"fmt"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/move"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// An application declares its queue again within seconds of a deletion. An undo then
// merges: the bindings go to the new queue, and an ordinary move takes the messages there.
//
//  1. meta.Hold stops the hidden queue's timer on all nodes, in the change that adds the bindings.
//  2. A move takes what is ready. Each message leaves only once it is safe in the new queue.
//  3. Consumers of the old queue may still hold some. Whenever those come back, another move follows.
//  4. The hidden queue is freed on the condition that it is drained.
//
// If a move fails or is cancelled, or its node stops, the hidden queue stays with what
// it has left, and has no time limit. Another undo goes on from there.

var errMerging = errorf(Invalid, "the messages of this deleted queue are being moved back already")

// mergeHost is the host of a move out of a hidden queue.
type mergeHost struct {
	*moveHost
	// deletedAt tells the deletion that it undoes from a later one of the same queue.
	deletedAt int64
}

// merge starts step 2.
func (s *Session) merge(q *Queue, deletedAt int64) (*MoveStatus, error) {
	request := move.Request{Queue: q.def.Name, Action: move.ToQueue, Destination: q.def.Name}
	h := mergeHost{moveHost: &moveHost{session: s, request: request, source: q}, deletedAt: deletedAt}
	status, err := h.start()
	if err != nil {
		return nil, fmt.Errorf("the bindings of %v are back, and its messages are kept for another undo: %w", q.resource(), err)
	}
	return &status, nil
}

func (h mergeHost) start() (MoveStatus, error) {
	if !h.source.setMerging(true) {
		return MoveStatus{}, errMerging
	}
	status, err := h.session.startMove(h.request, h, h, func(status move.Status) {
		h.session.recordMove(status)
		if status.State == move.Running {
			return
		}
		h.source.setMerging(false)
		if status.State == move.Done {
			h.source.broker.inBackground(h.finish)
		}
	})
	if err != nil {
		h.source.setMerging(false)
	}
	return status, err
}

func (h mergeHost) moveRest() {
	if _, err := h.start(); err != nil && !errors.Is(err, errMerging) {
		def := &h.source.def
		h.source.broker.log.Warn("could not move the rest of a deleted queue; undo its deletion again", "vhost", def.VHost, "queue", def.Name, "error", err)
	}
}

func (q *Queue) isMerging() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.merging
}

// setMerging reports whether that is a change.
func (q *Queue) setMerging(merging bool) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	changed := q.merging != merging
	q.merging = merging
	return changed
}

// deletion returns the one that is being undone, or nil if the queue is restored or freed.
func (h mergeHost) deletion() *meta.Deletion {
	if d := h.source.deletion.Load(); d != nil && d.At == h.deletedAt && !h.source.hasEnded() {
		return d
	}
	return nil
}

// Permit asks for no more than the undo did, since the messages stay under their name.
func (h mergeHost) Permit() error {
	if h.deletion() == nil {
		return errorf(NotFound, "the deleted %v was restored or freed meanwhile", h.source.resource())
	}
	return h.permit(access.Configure)
}

// Search takes no more than the new queue has room for, if that drops its head when it is full.
// The old messages would otherwise push out those that were published since the deletion.
func (h mergeHost) Search(search queue.Search) (queue.Page, error) {
	to, err := h.destination(h.request.Destination)
	if err != nil {
		return queue.Page{}, err
	}
	settings := &to.settings.Load().Settings
	hasLimit := settings.MaxLength != queue.Unlimited || settings.MaxBytes != queue.Unlimited
	if hasLimit && settings.Overflow == queue.DropHead {
		search.Limit, err = h.countFitting(search, to, settings)
	}
	if err != nil {
		return queue.Page{}, err
	}
	return h.moveHost.Search(search)
}

// countFitting returns the limit for a search whose messages are to fit into a queue. It fails if none does.
func (h mergeHost) countFitting(search queue.Search, to *Queue, settings *queue.Settings) (int, error) {
	search.Take = false
	search.BodyLimit = 0
	next, err := h.moveHost.Search(search)
	if err != nil {
		return 0, err
	}
	status, err := to.currentStatus()
	if err != nil {
		return 0, to.explain(err)
	}
	fitting := 0
	bytes := status.ReadyBytes
	for i := range next.Messages {
		bytes += int64(next.Messages[i].BodySize)
		if queue.IsOverLimit(settings, status.Ready+int64(fitting)+1, bytes) {
			break
		}
		fitting++
	}
	if fitting == 0 && len(next.Messages) > 0 {
		return 0, fmt.Errorf("%v is full, and would drop what it holds to take more", to.resource())
	}
	return max(fitting, 1), nil
}

// finish is steps 3 and 4. It looks again every deletionRetry, until a move takes over or the queue is gone.
func (h mergeHost) finish() {
	q := h.source
	d := h.deletion()
	if d == nil {
		return
	}
	status, err := q.currentStatus()
	switch {
	case err != nil:
	case status.Ready > 0:
		q.broker.later(deletionRetry, h.moveRest)
		return
	case status.Unacked == 0:
		drained := condition{Empty: true, drained: true}
		_, _ = q.submitIf(drained, h.session.actor, "its messages were restored", meta.Free(q.hiddenAs(d))) // the next round shows whether it worked
	}
	q.broker.later(deletionRetry, func() { q.broker.inBackground(h.finish) })
}
