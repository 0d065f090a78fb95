package broker

import (
	"context"
	"fmt"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/message"
	"github.com/siltmq/siltmq/internal/core/move"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// moveHost is the move.Host and the move.Source of one move. It acts as a client
// of its session would.
type moveHost struct {
	session *Session
	request move.Request
	source  *Queue
	// kept is the source's past at the start of a rewind.
	kept queue.Kept
}

func (h *moveHost) String() string { return h.source.resource().String() }

func (h *moveHost) Status() queue.Status {
	status := h.source.Status()
	status.Kept = h.kept
	return status
}

func (h *moveHost) Search(search queue.Search) (queue.Page, error) {
	page, err := h.source.search(search)
	for i := range page.Messages {
		queue.Envelope(&page.Messages[i].Content).UnmarkKeys() // see outgoing.annotate
	}
	return page, err
}

// Permit asks for the rights of a client that consumes, and publishes by the queue's name.
func (h *moveHost) Permit() error {
	s := h.session
	if h.source.isHidden() {
		return h.source.resource().missing()
	}
	if err := h.permit(access.Read); err != nil {
		return err
	}
	if h.request.Action == move.Discard || h.request.InPlace() {
		return nil
	}
	return s.may(access.Write, exchangeIn(s.vhostName, ""))
}

// permit asks for a right on the source.
func (h *moveHost) permit(right access.Right) error {
	s := h.session
	if s.principal.HasExpired(time.Now()) { // a move has no client to evict
		return withKind(Refused, access.ExpiredError(s.User()))
	}
	return s.may(right, h.source.resource())
}

func (h *moveHost) AwaitNoAlarm(ctx context.Context) {
	for ctx.Err() == nil {
		alarm := h.session.broker.Alarm()
		if alarm == nil {
			return
		}
		select {
		case <-alarm.Changed:
		case <-ctx.Done():
		}
	}
}

// Cost counts on each message going to one queue.
func (h *moveHost) Cost(count, size int) int64 {
	copies := 1
	if h.source.Remote() != nil {
		copies += remoteCopies
	}
	// A replay's destinations are not known yet.
	to, _ := h.destination(h.request.Destination)
	if h.request.Action == move.Replay || to != nil && to.Remote() != nil {
		copies += remoteCopies
	}
	return int64(copies*size + count*(2*messageCost+referenceCost))
}

func (h *moveHost) RestoreAddress(m *queue.Content) string { return message.RestoreAddress(m) }

func (h *moveHost) destination(name string) (*Queue, error) {
	h.session.broker.mu.RLock()
	defer h.session.broker.mu.RUnlock()
	q, err := h.session.findQueue(name)
	if err == nil {
		err = q.refuseIfDelayQueue()
	}
	return q, err
}

func (h *moveHost) Begin(cancel <-chan struct{}) move.Transaction {
	return &moveTransaction{host: h, publisher: h.session.NewTransaction(cancel, nil)}
}

// moveTransaction is a move.Transaction on a Publisher.
type moveTransaction struct {
	host      *moveHost
	publisher *Publisher
}

func (t *moveTransaction) To(name string) (move.Commit, error) {
	to, err := t.host.destination(name)
	if err != nil {
		return nil, err
	}
	return func(messages []*queue.Found) error { return t.commitTo(to, messages) }, nil
}

func (t *moveTransaction) CopyTo(name string, messages []*queue.Found) error {
	to, err := t.host.destination(name)
	if err != nil {
		return err
	}
	return t.commitTo(to, messages)
}

// commitTo acknowledges the messages too, unless they are of the past.
func (t *moveTransaction) commitTo(to *Queue, messages []*queue.Found) error {
	rewinds := t.host.request.Action == move.Rewind
	out := &t.publisher.out
	targets := out.addTargets([]target{{Queue: to}})
	for _, found := range messages {
		var properties wire.Properties
		message.Read(&found.Content, &properties)
		m := message.Resend(found.Content, &properties)
		m.Queues = targets
		m.Persistent = m.Persistent || t.host.source.traits.AlwaysPersistent
		m.Rewound = rewinds
		out.Messages = append(out.Messages, m)
	}
	if !rewinds {
		t.settle(queue.Ack, messages)
	}
	err := t.publisher.Commit()
	switch {
	case KindOf(err) == Invalid:
		return fmt.Errorf("%v is full and refuses publishes", to.resource())
	case err != nil:
		return fmt.Errorf("moving to %v: %w", to.resource(), err)
	}
	return nil
}

func (t *moveTransaction) Discard(messages []*queue.Found) error {
	t.settle(queue.Ack, messages)
	if err := t.publisher.Commit(); err != nil {
		return err
	}
	t.host.source.countDiscarded(int64(len(messages)))
	return nil
}

func (t *moveTransaction) GiveBack(messages []*queue.Found) {
	t.settle(queue.Unseen, messages)
	t.publisher.Send(func([]int, error) {}) // if the queue is out of reach, that returns them too
}

func (t *moveTransaction) settle(outcome queue.Outcome, messages []*queue.Found) {
	ids := make([]uint64, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	t.publisher.Settle(&Source{queue: t.host.source}, outcome, ids)
}
