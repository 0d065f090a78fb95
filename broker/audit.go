package broker

import (
	"errors"
	"reflect"

	"github.com/siltmq/siltmq/internal/core/audit"
	"github.com/siltmq/siltmq/internal/core/move"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Audit returns Config.Audit, which may be nil. It is no part of the stable API.
func (b *Broker) Audit() *audit.Trail { return b.config.Audit }

// Record puts events in the log, in the trail and on the event exchange. It
// must be called with no lock of the core's. It is no part of the stable API.
func (b *Broker) Record(events ...audit.Event) {
	if b.config.Audit == nil || len(events) == 0 {
		return
	}
	b.config.Audit.Record(events)
	for i := range events {
		if events[i].Details[outcomeDetail] == nil {
			b.publishEvent(&events[i])
		}
	}
}

// outcomeDetail is "unknown" in the event of a request that timed out, and may still take effect.
const outcomeDetail = "outcome"

// ActAs names who is behind a session that has no client. It is no part of the stable API.
func (s *Session) ActAs(by audit.Actor) { s.actor = by }

// findActor is for a new session.
func (s *Session) findActor() audit.Actor {
	by := audit.Broker
	if s.broker.config.Audit == nil {
		return by
	}
	if s.User() != "" {
		by.User = s.User()
	}
	if s.client != nil {
		by.Via = "amqp"
		if peer := s.client.Info().Peer; peer != nil {
			by.Source = peer.String()
		}
	}
	return by
}

// Evict has the session's client closed, and records who did that first. It is no part of the stable API.
func (s *Session) Evict(by audit.Actor, reason string) {
	var unacked int64
	for _, c := range s.Channels() { // while the client still holds them
		unacked += c.Activity.Unacked.Load()
	}
	s.client.Evict(reason)
	if s.broker.config.Audit == nil || s.evicted.Swap(true) {
		return
	}
	info := s.client.Info()
	s.recordForced(audit.Event{Type: "connection.forced", Name: info.Name(), Actor: by, Messages: &unacked}, reason)
}

// RecordForced is for a front end that is about to close the channel though
// the client has made no bad request. It is no part of the stable API.
func (c *Channel) RecordForced(reason string) {
	info := c.session.client.Info()
	c.session.recordForced(audit.Event{Type: "channel.forced", Name: c.name(&info), Actor: audit.Broker, Messages: new(c.Activity.Unacked.Load())}, reason)
}

func (s *Session) recordForced(e audit.Event, reason string) {
	e.VHost = s.vhostName
	e.Note("user", s.User())
	e.Note("reason", reason)
	if e.Actor == audit.Broker {
		e.Class = audit.Access
	}
	s.broker.Record(e)
}

// recordPurge is for a final purge too, which has only a Size.
func (s *Session) recordPurge(q *Queue, purge queue.UndoablePurge, err error) {
	e := audit.Event{Type: "queue.purged", VHost: s.vhostName, Name: q.def.Name, Actor: s.actor}
	switch {
	case err == nil && purge.Size == 0:
		e.ClassifyBy(&q.def)
		fallthrough
	case err == nil:
		e.Messages = &purge.Size
	case errors.Is(err, queue.ErrDeleted), errors.Is(err, queue.ErrNoPast), errors.Is(err, queue.ErrTooManyPurges):
		return
	default:
		e.Note(outcomeDetail, "unknown")
	}
	if purge.Until != 0 {
		e.Note("undoable_until", timeText(purge.Until))
	}
	s.broker.Record(e)
}

// recordMove notes the start of a move, since a kill may cut it short, and its end.
func (s *Session) recordMove(status move.Status) {
	request := &status.Request
	if request.DryRun {
		return
	}
	e := audit.Event{Type: "move.started", VHost: status.VHost, Name: request.Queue, Actor: s.actor}
	e.Note("id", status.ID)
	e.Note("action", string(request.Action))
	// The filter itself may quote a message.
	e.Note("filtered", !reflect.ValueOf(request.Filter).IsZero())
	if request.Destination != "" {
		e.Note("destination", request.Destination)
	}
	noteRewind(&e, request)
	if status.State != move.Running {
		switch request.Action {
		case move.Discard:
			e.Type = "messages.deleted"
		case move.Rewind:
			e.Type = "messages.rewound"
		default:
			e.Type = "messages.moved"
		}
		e.Messages = &status.Moved
		e.Note("state", string(status.State))
	}
	s.broker.Record(e)
}
