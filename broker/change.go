package broker

import (
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Change makes commands take effect as one, if the user may make each: it
// declares and deletes queues and exchanges, and binds and unbinds. Other
// commands are the caller's responsibility. A queue is placed unless it has Members.
func (s *Session) Change(commands ...meta.Command) error {
	if s.limitsQueues() {
		s.vhost.declaring.Lock()
		defer s.vhost.declaring.Unlock()
	}
	added := 0
	for i, c := range commands {
		if err := s.vetChange(c, &added); err != nil {
			return err
		}
		if def, isQueue := c.Object.(meta.Queue); isQueue && !c.Delete && def.Members == nil {
			commands[i].Object = s.broker.place(def)
		}
	}
	results, err := s.broker.change(s.actor, "", commands...)
	if err != nil {
		return err
	}
	for _, result := range results {
		if result.Err != nil {
			return refusal(result.Err)
		}
	}
	return nil
}

// vetChange counts in added the queues that would be new.
func (s *Session) vetChange(c meta.Command, added *int) error {
	switch def := c.Object.(type) {
	case meta.Queue:
		if c.Delete {
			return s.may(access.Configure, queueIn(def.VHost, def.Name))
		}
		existing, err := s.vetQueue(&def, *added, false)
		if existing == nil {
			*added++
		}
		return err
	case meta.Exchange:
		if c.Delete {
			return s.may(access.Configure, exchangeIn(def.VHost, def.Name))
		}
		_, err := s.vetExchange(def)
		return err
	case meta.Binding:
		if err := s.may(access.Write, queueIn(def.VHost, def.Destination)); err != nil {
			return err
		}
		if c.Delete { // it goes on to delete the queue
			if err := s.may(access.Configure, queueIn(def.VHost, def.Destination)); err != nil {
				return err
			}
		}
		return s.may(access.Read, exchangeIn(def.VHost, def.Source))
	}
	return nil
}
