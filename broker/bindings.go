package broker

import (
	"cmp"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

// Bind adds a binding in the session's vhost.
func (s *Session) Bind(def meta.Binding) error {
	def.VHost = s.vhostName
	if err := s.vetBinding(def, true); err != nil {
		return err
	}
	_, err := s.broker.submit(s.actor, meta.Put(def))
	return err
}

// Unbind removes a binding. One that is missing is no error.
func (s *Session) Unbind(def meta.Binding) error {
	def.VHost = s.vhostName
	if err := s.vetBinding(def, false); err != nil {
		return err
	}
	_, err := s.broker.submit(s.actor, meta.Delete(def))
	return err
}

func (s *Session) vetBinding(def meta.Binding, adding bool) error {
	// This may wait for a large change of the definitions, so it must not hold Broker.mu.
	changes := s.broker.changesBindings(def, adding)
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	to := queueIn(def.VHost, def.Destination)
	if def.ToExchange {
		to.kind = meta.KindExchange
	}
	if err := s.permit(access.Write, to); err != nil {
		return err
	}
	if def.Source == "" || def.ToExchange && def.Destination == "" {
		return errDefaultExchange
	}
	if err := s.permit(access.Read, exchangeIn(def.VHost, def.Source)); err != nil {
		return err
	}
	if q := s.vhost.queues[def.Destination]; q != nil && !def.ToExchange {
		if err := cmp.Or(s.permitExclusive(q), q.refuseIfDelayQueue()); err != nil {
			return err
		}
	}
	source := s.vhost.exchanges[def.Source]
	if source == nil {
		return nil // the log has the last word on what exists
	}
	if err := s.permitTopic(access.Read, source, def.Key); err != nil {
		return err
	}
	if err := source.checkBindingsMayChange(); err != nil && changes {
		return err
	}
	err := route.CheckBinding(source.kind, def.Key, def.Arguments)
	if err == nil {
		err = route.CheckRoom(source.matcher, def.Key, s.vhost.destinationOf(def))
	}
	if err != nil && adding {
		return withKind(Invalid, err)
	}
	return nil
}
