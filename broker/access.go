package broker

import (
	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

type right int

const (
	configure right = iota
	write
	read
)

func (r right) String() string { return [...]string{"configure", "write", "read"}[r] }

// access is one user's rights in one vhost.
type access struct {
	granted bool // the user has a Permission here
	names   [3]rule
	topics  map[string]*[3]rule // by exchange
}

// rule matches names. The zero rule matches none.
type rule struct {
	all     bool
	pattern *match.Pattern
}

func compileRule(expr string) rule {
	pattern, _ := match.CompilePermission(expr) // one that does not compile grants nothing
	return rule{all: expr == ".*", pattern: pattern}
}

func (r *rule) allows(name string) bool { return r.all || r.pattern != nil && r.pattern.Match(name) }

func (v *vhost) accessOf(user string) *access {
	if v.access[user] == nil {
		v.access[user] = &access{topics: map[string]*[3]rule{}}
	}
	return v.access[user]
}

func (v *vhost) forgetUnusedAccess(user string) {
	if a := v.access[user]; !a.granted && len(a.topics) == 0 {
		delete(v.access, user)
	}
}

// preparePermission compiles a change, and returns what makes it under Broker.mu.
func (v *vhost) preparePermission(p meta.Permission, deleted bool) (install func()) {
	var names [3]rule
	if !deleted {
		names = [3]rule{compileRule(p.Configure), compileRule(p.Write), compileRule(p.Read)}
	}
	return func() {
		a := v.accessOf(p.User)
		a.granted = !deleted
		a.names = names
		v.forgetUnusedAccess(p.User)
	}
}

// prepareTopicPermission is preparePermission for a topic exchange.
func (v *vhost) prepareTopicPermission(p meta.TopicPermission, deleted bool) (install func()) {
	if deleted {
		return func() {
			delete(v.accessOf(p.User).topics, p.Exchange)
			v.forgetUnusedAccess(p.User)
		}
	}
	rules := &[3]rule{
		write: compileRule(match.ExpandTopic(p.Write, p.User, p.VHost)),
		read:  compileRule(match.ExpandTopic(p.Read, p.User, p.VHost)),
	}
	return func() { v.accessOf(p.User).topics[p.Exchange] = rules }
}

// permit checks one right of the session's user. It needs Broker.mu.
func (s *Session) permit(r right, on resource) error {
	if on.kind == meta.KindExchange && on.name == "" {
		on.name = "amq.default"
	}
	if a := s.vhost.access[s.user]; s.trusted || a != nil && a.names[r].allows(on.name) {
		return nil
	}
	return errorf(Refused, "%v access to %v refused for user '%s'", r, on, s.user)
}

// topicRule returns what limits the user's keys on x, if anything does. It
// needs Broker.mu.
func (s *Session) topicRule(r right, x *exchange) *rule {
	if a := s.vhost.access[s.user]; a != nil && x.kind == "topic" {
		if rules := a.topics[x.def.Name]; rules != nil && !rules[r].all {
			return &rules[r]
		}
	}
	return nil
}

func (s *Session) permitTopic(r right, x *exchange, key string) error {
	if rule := s.topicRule(r, x); rule == nil || rule.allows(key) {
		return nil
	}
	return errorf(Refused, "%v access to topic '%s' in %v refused for user '%s'", r, key, exchangeIn(x.def.VHost, x.def.Name), s.user)
}

// may is permit for a caller that does not hold Broker.mu.
func (s *Session) may(r right, it resource) error {
	s.broker.mu.RLock()
	defer s.broker.mu.RUnlock()
	return s.permit(r, it)
}
