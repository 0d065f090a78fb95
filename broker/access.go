package broker

import (
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// The checks here need Broker.mu or a publisher's pass, so that they see an update's
// permissions and names change together.

// permit checks one right of the session's principal.
func (s *Session) permit(right access.Right, on resource) error {
	if on.kind == meta.KindExchange && on.name == "" {
		on.name = "amq.default"
	}
	if s.principal.May(right, s.vhostName, on.name) {
		return nil
	}
	return errorf(Refused, "%v access to %v refused for user '%s'", right, on, s.User())
}

// topicRule returns what limits the principal's keys on x, if anything does.
func (s *Session) topicRule(right access.Right, x *exchange) *access.Rule {
	if x.kind != "topic" {
		return nil
	}
	return s.principal.TopicRule(right, s.vhostName, x.def.Name)
}

func (s *Session) permitTopic(right access.Right, x *exchange, key string) error {
	if rule := s.topicRule(right, x); rule == nil || rule.Allows(key) {
		return nil
	}
	return s.topicRefusal(right, x, key)
}

func (s *Session) topicRefusal(right access.Right, x *exchange, key string) error {
	return errorf(Refused, "%v access to topic '%s' in %v refused for user '%s'", right, key, exchangeIn(x.def.VHost, x.def.Name), s.User())
}

// may is permit for a caller that does not hold Broker.mu.
func (s *Session) may(right access.Right, on resource) error {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	return s.permit(right, on)
}
