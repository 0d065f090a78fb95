package broker

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// A target is what a policy is matched for: a queue's type, or this.
const exchangeTarget = "exchanges"

type policy struct {
	meta.Policy
	pattern *match.Pattern
	// Every name that the pattern matches begins with prefix, and contains infix.
	prefix, infix string
	definition    map[string]any
	// gone is set once it is deleted or replaced.
	gone bool
}

// compareRanks puts the better policy first.
func compareRanks(a, b *policy) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return strings.Compare(a.Name, b.Name)
}

func (p *policy) covers(target string) bool {
	switch p.ApplyTo {
	case "", "all":
		return true
	case "exchanges":
		return target == exchangeTarget
	case "queues":
		return target != exchangeTarget
	}
	queueType, ok := strings.CutSuffix(p.ApplyTo, "_queues")
	return ok && queueType == target
}

func (p *policy) matches(name, target string) bool {
	return strings.Contains(name, p.infix) && p.covers(target) && p.pattern.Match(name)
}

// policySet is a vhost's policies, or its operator policies.
type policySet struct {
	byName map[string]*policy
	// added holds those of all that the update under way has brought.
	all, added policyIndex
}

func (s *policySet) apply(def meta.Policy, deleted bool) {
	if old := s.byName[def.Name]; old != nil {
		old.gone = true
		delete(s.byName, def.Name)
		s.all.remove(old)
		s.added.remove(old)
	}
	if deleted {
		return
	}
	p := &policy{Policy: def}
	p.pattern, _ = match.Compile(def.Pattern)
	if p.pattern == nil || json.Unmarshal(def.Definition, &p.definition) != nil {
		return
	}
	p.prefix, p.infix = literalsOf(def.Pattern)
	if s.byName == nil {
		s.byName = map[string]*policy{}
	}
	s.byName[def.Name] = p
	s.all.add(p)
	s.added.add(p)
}

// rematch returns the best policy for a name, given the best before the update.
// The old policies that rank above that one are known not to match.
func (s *policySet) rematch(was *policy, name, target string) *policy {
	if was == nil || !was.gone {
		return s.added.best(name, target, nil, was)
	}
	return s.all.best(name, target, was, s.added.best(name, target, nil, nil))
}

// policies belongs to the updates. Nobody else reads it, so it needs no lock.
type policies struct {
	ordinary, operator policySet
	// shared holds the settings of the queues that have no arguments.
	shared map[sharedSettingsKey]*queueSettings
}

// matchedPolicies are the best for one queue or exchange. Either may be nil.
type matchedPolicies struct{ ordinary, operator *policy }

func (ps *policies) apply(def meta.Policy, deleted bool) {
	ps.shared = nil
	if def.Operator {
		ps.operator.apply(def, deleted)
	} else {
		ps.ordinary.apply(def, deleted)
	}
}

func (ps *policies) match(name, target string) matchedPolicies {
	return matchedPolicies{
		ordinary: ps.ordinary.all.best(name, target, nil, nil),
		operator: ps.operator.all.best(name, target, nil, nil),
	}
}

// rematch is match for what was there before the update.
func (ps *policies) rematch(was matchedPolicies, name, target string) matchedPolicies {
	return matchedPolicies{
		ordinary: ps.ordinary.rematch(was.ordinary, name, target),
		operator: ps.operator.rematch(was.operator, name, target),
	}
}

// settle ends an update, once everything has been matched again.
func (ps *policies) settle() {
	ps.ordinary.added = policyIndex{}
	ps.operator.added = policyIndex{}
}

// AppliedPolicy is what the policies make of one queue or exchange.
type AppliedPolicy struct {
	// Policy and OperatorPolicy are names, or empty.
	Policy, OperatorPolicy string
	// Definition is the two merged. It must not be modified.
	Definition map[string]any
}

func (m matchedPolicies) merge() (applied AppliedPolicy) {
	if p := m.ordinary; p != nil {
		applied.Policy = p.Name
		applied.Definition = p.definition
	}
	if p := m.operator; p != nil {
		merged := maps.Clone(p.definition)
		for key, value := range applied.Definition {
			own, isNumber := value.(float64)
			limit, capped := merged[key].(float64)
			if _, set := merged[key]; !set || isNumber && capped && own >= 0 && (own < limit || limit < 0) {
				merged[key] = value
			}
		}
		applied.OperatorPolicy = p.Name
		applied.Definition = merged
	}
	return applied
}

// configure needs Broker.mu, unless x is not in the tables yet.
func (x *exchange) configure(matched matchedPolicies) {
	x.matched, x.policy = matched, matched.merge()
	x.alternate, x.hasAlternate = x.def.Arguments[alternateExchange].(string)
	if !x.hasAlternate {
		x.alternate, x.hasAlternate = x.policy.Definition[alternateExchange].(string)
	}
}
