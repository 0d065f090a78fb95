package broker

import (
	"errors"
	"strings"

	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/route"
)

const reservedPrefix = "amq."

var errDefaultExchange = errorf(Refused, "operation not permitted on the default exchange")

// CheckExchange reports whether an exchange exists.
func (s *Session) CheckExchange(name string) error {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	if name == "" {
		return errDefaultExchange
	}
	if s.vhost.exchanges[name] == nil {
		return exchangeIn(s.vhostName, name).missing()
	}
	return nil
}

// DeclareExchange creates an exchange in the session's vhost, or checks that
// the existing one is equivalent. It reports whether it was created.
func (s *Session) DeclareExchange(def meta.Exchange) (created bool, err error) {
	def.VHost = s.vhostName
	if err := s.broker.awaitLease(nil); err != nil {
		return false, err
	}
	existing, err := s.vetExchange(def)
	if err != nil {
		return false, err
	}
	if existing == nil {
		result, err := s.broker.submit(s.actor, meta.Put(def), s.broker.delayQueueOf(def)...)
		if err != nil || result.Changed {
			return result.Changed, err
		}
		return false, equivalentExchange(result.Object.(meta.Exchange), def)
	}
	if err := equivalentExchange(existing.def, def); err != nil {
		return false, err
	}
	// Its first declaration may not have reached every node yet.
	return false, s.broker.awaitSpread()
}

func (s *Session) vetExchange(def meta.Exchange) (existing *exchange, err error) {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	it := exchangeIn(def.VHost, def.Name)
	if err := checkExchange(def); err != nil {
		return nil, err
	}
	if err := s.permit(access.Configure, it); err != nil {
		return nil, err
	}
	existing = s.vhost.exchanges[def.Name]
	if existing != nil {
		return existing, nil
	}
	if strings.HasPrefix(def.Name, reservedPrefix) {
		return nil, errorf(Refused, "exchange name '%s' contains reserved prefix 'amq.*'", def.Name)
	}
	if limit, full := limitReached(s.vhost.limits, maxQueuesLimit, len(s.vhost.queues)); full && route.OwnsQueue(def.Type) {
		return nil, errorf(Invalid, "cannot declare %v: its delayed messages need a queue, and the queue limit (%d) is reached", it, limit)
	}
	if alternate, set := def.Arguments[policy.AlternateExchange].(string); set {
		return nil, s.permitForwarding(it, alternate)
	}
	return nil, nil
}

func checkExchange(def meta.Exchange) error {
	it := exchangeIn(def.VHost, def.Name)
	_, err := route.New[destination](def.Type, def.Arguments)
	switch {
	case errors.Is(err, route.ErrUnknownKind):
		return errorf(Invalid, "unknown exchange type '%s'", def.Type)
	case err != nil:
		return errorf(Invalid, "invalid arguments for %v: %v", it, err)
	case def.Name == "":
		return errDefaultExchange
	}
	if value, set := def.Arguments[policy.AlternateExchange]; set {
		if err := policy.ShortString(value); err != nil {
			return it.invalidArgument(policy.AlternateExchange, err)
		}
	}
	return nil
}

// permitForwarding checks that the user may have from pass its messages to an exchange.
func (s *Session) permitForwarding(from resource, exchange string) error {
	if err := s.permit(access.Read, from); err != nil {
		return err
	}
	return s.permit(access.Write, exchangeIn(from.vhost, exchange))
}

// DeleteExchange deletes an exchange and its bindings. One that is missing is no error.
func (s *Session) DeleteExchange(name string, ifUnused bool) error {
	it := exchangeIn(s.vhostName, name)
	if name == "" {
		return errDefaultExchange
	}
	if strings.HasPrefix(name, reservedPrefix) {
		return errorf(Refused, "deletion of system %v not allowed", it)
	}
	if err := s.may(access.Configure, it); err != nil {
		return err
	}
	bindings := 0
	s.broker.View(func(state *meta.State) { bindings = state.CountBindingsFrom(it.vhost, name) })
	if ifUnused && bindings > 0 {
		return errorf(Invalid, "%v in use", it)
	}
	def := meta.Exchange{VHost: it.vhost, Name: name}
	deletion := meta.Delete(def)
	if ifUnused { // a binding may come first
		deletion = meta.DeleteUnused(def)
	}
	_, err := s.broker.submit(s.actor, deletion)
	if errors.Is(err, meta.ErrInUse) {
		return errorf(Invalid, "%v in use", it)
	}
	return err
}
