package policy

import (
	"cmp"
	"encoding/json"
	"maps"
	"strings"

	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Exchange is the target by which an exchange is matched. A queue's target is its type.
const Exchange = ""

// The values of apply-to that select no single queue type.
const (
	applyToAll       = "all"
	applyToExchanges = "exchanges"
	applyToQueues    = "queues"
)

// policy is a meta.Policy that is ready for matching.
type policy struct {
	meta.Policy
	pattern *match.Pattern
	// Every name that the pattern matches begins with prefix, and contains infix.
	prefix, infix string
	// queueType is the one type that ApplyTo selects, if it does.
	queueType  string
	definition map[string]any
	// removed is set once it is deleted or replaced.
	removed bool
}

// compile returns nil for a policy that cannot be read, which then matches nothing.
func compile(def meta.Policy) *policy {
	pattern, err := match.Compile(def.Pattern)
	if err != nil {
		return nil
	}
	p := &policy{Policy: def, pattern: pattern}
	if json.Unmarshal(def.Definition, &p.definition) != nil {
		return nil
	}
	p.prefix, p.infix = literalsOf(def.Pattern)
	if queueType, found := typeSelectedBy(def.ApplyTo); found {
		p.queueType = queueType
	}
	return p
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
	case "", applyToAll:
		return true
	case applyToExchanges:
		return target == Exchange
	case applyToQueues:
		return target != Exchange
	}
	return target != Exchange && target == p.queueType
}

func (p *policy) matches(name, target string) bool {
	return strings.Contains(name, p.infix) && p.covers(target) && p.pattern.Match(name)
}

// ranking holds policies that compete with each other: the ordinary ones, or the operator's.
type ranking struct {
	byName map[string]*policy
	all    index
	// added holds those of all that the update under way has brought.
	added index
}

func (r *ranking) apply(def meta.Policy, deleted bool) {
	if old := r.byName[def.Name]; old != nil {
		old.removed = true
		delete(r.byName, def.Name)
		r.all.remove(old)
		r.added.remove(old)
	}
	if deleted {
		return
	}
	p := compile(def)
	if p == nil {
		return
	}
	if r.byName == nil {
		r.byName = map[string]*policy{}
	}
	r.byName[def.Name] = p
	r.all.add(p)
	r.added.add(p)
}

// rematch returns the best policy for a name, given the best before the update.
// The old policies that rank above that one are known not to match.
func (r *ranking) rematch(was *policy, name, target string) *policy {
	if was == nil || !was.removed {
		return r.added.best(name, target, nil, was)
	}
	bestAdded := r.added.best(name, target, nil, nil)
	return r.all.best(name, target, was, bestAdded)
}

// Set is one vhost's policies and operator policies. The zero value is empty.
//
// It changes in updates: any number of calls of Apply, then a Rematch of every
// name that was matched before, and then EndUpdate.
type Set struct {
	ordinary, operator ranking
	// shared holds the settings of the queues that have no arguments.
	shared map[sharingKey]*Resolved
}

// Matched is the best policy and the best operator policy for one queue or
// exchange. Either may be missing. Equal values mean the same policies.
type Matched struct{ ordinary, operator *policy }

// Apply adds, replaces or deletes a policy.
func (s *Set) Apply(def meta.Policy, deleted bool) {
	s.shared = nil
	if def.Operator {
		s.operator.apply(def, deleted)
	} else {
		s.ordinary.apply(def, deleted)
	}
}

// Match returns the best policies for a name. The target is a queue's type, or Exchange.
func (s *Set) Match(name, target string) Matched {
	return Matched{
		ordinary: s.ordinary.all.best(name, target, nil, nil),
		operator: s.operator.all.best(name, target, nil, nil),
	}
}

// Rematch is Match for a name whose policies before the update are known.
func (s *Set) Rematch(was Matched, name, target string) Matched {
	return Matched{
		ordinary: s.ordinary.rematch(was.ordinary, name, target),
		operator: s.operator.rematch(was.operator, name, target),
	}
}

// EndUpdate says that every name has been matched again.
func (s *Set) EndUpdate() {
	s.ordinary.added = index{}
	s.operator.added = index{}
}

// Applied is what the policies make of one queue or exchange.
type Applied struct {
	// Policy and OperatorPolicy are names, or empty.
	Policy, OperatorPolicy string
	// Definition is the two merged. It must not be modified.
	Definition map[string]any
}

// Merge joins the two definitions. Where both have a key the operator's value
// wins, unless the other is a stricter limit.
func (m Matched) Merge() (applied Applied) {
	if p := m.ordinary; p != nil {
		applied.Policy = p.Name
		applied.Definition = p.definition
	}
	if p := m.operator; p != nil {
		merged := maps.Clone(p.definition)
		for key, value := range applied.Definition {
			if imposed, set := merged[key]; !set || isStricter(value, imposed) {
				merged[key] = value
			}
		}
		applied.OperatorPolicy = p.Name
		applied.Definition = merged
	}
	return applied
}

// isStricter reports whether both are limits and a is the lower. A negative one is no limit.
func isStricter(a, b any) bool {
	limitA, isNumberA := a.(float64)
	limitB, isNumberB := b.(float64)
	if !isNumberA || !isNumberB || limitA < 0 {
		return false
	}
	return limitB < 0 || limitA < limitB
}
