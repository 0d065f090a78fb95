package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/core/match"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// Types is what a node's queue types accept.
type Types struct {
	// names is sorted, so that no answer depends on the order of a map.
	names  []string
	traits map[string]*queue.Traits
	// arguments holds each type's rules in the order in which they are checked.
	arguments map[string][]argumentRule
	// applyTo lists the values that a policy's apply-to may have, beside none.
	applyTo []string
}

// argumentRule is how one queue type treats one argument.
type argumentRule struct {
	name string
	// check is nil if the type refuses the argument.
	check func(value any) error
}

// NewTypes asks each type for its traits.
func NewTypes(types map[string]queue.Type) *Types {
	t := &Types{
		names:     slices.Sorted(maps.Keys(types)),
		traits:    map[string]*queue.Traits{},
		arguments: map[string][]argumentRule{},
		applyTo:   []string{applyToAll, applyToExchanges, applyToQueues},
	}
	for _, known := range rabbitTypes {
		t.applyTo = append(t.applyTo, known.applyTo)
	}
	t.names = slices.DeleteFunc(t.names, func(name string) bool { return types[name] == nil })

	var listed []queue.Argument
	for _, name := range t.names {
		var traits queue.Traits
		if describer, ok := types[name].(queue.Describer); ok {
			traits = describer.Traits()
		}
		t.traits[name] = &traits
		listed = append(listed, traits.Arguments...)
		if applyTo := applyToOf(name); !slices.Contains(t.applyTo, applyTo) {
			t.applyTo = append(t.applyTo, applyTo)
		}
	}
	for _, name := range t.names {
		if _, describes := types[name].(queue.Describer); describes {
			t.arguments[name] = rulesFor(t.traits[name].Arguments, listed)
		} else {
			t.arguments[name] = tableRules(allTypes, listingTypes)
		}
	}
	return t
}

// tableRules returns a rule for each argument of the table that is checked.
// Those outside the given scopes are refused.
func tableRules(taken ...argumentScope) (rules []argumentRule) {
	for _, s := range table {
		if s.argument != allTypes && s.argument != listingTypes {
			continue
		}
		rule := argumentRule{name: s.argumentName()}
		if slices.Contains(taken, s.argument) {
			rule.check = s.check
		}
		rules = append(rules, rule)
	}
	return rules
}

// rulesFor returns the rules of a type that lists own, on a node whose types together list all.
func rulesFor(own, all []queue.Argument) []argumentRule {
	rules := tableRules(allTypes)
	for _, argument := range all {
		if indexOf(rules, argument.Name) < 0 {
			rules = append(rules, argumentRule{name: argument.Name})
		}
	}
	known := tableRules(allTypes, listingTypes)
	for _, argument := range own {
		rule := &rules[indexOf(rules, argument.Name)]
		switch at := indexOf(known, argument.Name); {
		case argument.Check != nil:
			rule.check = argument.Check
		case at >= 0:
			rule.check = known[at].check
		default:
			rule.check = anything
		}
	}
	return rules
}

func indexOf(rules []argumentRule, name string) int {
	return slices.IndexFunc(rules, func(rule argumentRule) bool { return rule.name == name })
}

// Traits returns those of a type, or nil if the node lacks it.
func (t *Types) Traits(queueType string) *queue.Traits { return t.traits[queueType] }

// With returns the sorted names of the types that have a trait.
func (t *Types) With(has func(*queue.Traits) bool) []string {
	return slices.DeleteFunc(slices.Clone(t.names), func(name string) bool { return !has(t.traits[name]) })
}

// CheckArguments returns the first of a queue's arguments that is wrong, and why.
// One that neither the table nor any type knows is kept and ignored.
func (t *Types) CheckArguments(def *meta.Queue) (argument string, err error) {
	for _, rule := range t.arguments[def.Type] {
		value, set := def.Arguments[rule.name]
		if !set {
			continue
		}
		if rule.check == nil {
			return rule.name, fmt.Errorf("%s queues do not take it", def.Type)
		}
		if err := rule.check(value); err != nil {
			return rule.name, err
		}
	}
	if def.Arguments[argDeadLetterKey] != nil && def.Arguments[ArgDeadLetterExchange] == nil {
		return argDeadLetterKey, errors.New("routing_key_but_no_dlx_defined")
	}
	return "", nil
}

// Compared yields the arguments that must be the same when a queue is declared again.
func (t *Types) Compared(queueType string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, rule := range t.arguments[queueType] {
			if rule.check != nil && !yield(rule.name) {
				return
			}
		}
	}
}

// CheckDefault checks a vhost's default queue type. One of RabbitMQ's that this
// node lacks is kept for export, and means meta.FallbackQueueType.
func (t *Types) CheckDefault(queueType string) error {
	if queueType == "" || t.traits[queueType] != nil {
		return nil
	}
	for _, known := range rabbitTypes {
		if known.name == queueType {
			return nil
		}
	}
	return fmt.Errorf("unknown default queue type '%s'", queueType)
}

// CheckPolicy reports why a policy cannot be stored.
func (t *Types) CheckPolicy(def meta.Policy) error {
	if _, err := match.Compile(def.Pattern); err != nil {
		return err
	}
	if def.ApplyTo != "" && !slices.Contains(t.applyTo, def.ApplyTo) {
		return fmt.Errorf("apply-to '%s' is not one of %v", def.ApplyTo, t.applyTo)
	}
	var definition map[string]any
	if json.Unmarshal(def.Definition, &definition) != nil || len(definition) == 0 {
		return errors.New("the policy's definition must be an object with at least one key")
	}
	for _, key := range slices.Sorted(maps.Keys(definition)) {
		if err := checkKey(key, definition[key], def.Operator); err != nil {
			return err
		}
	}
	if definition["federation-upstream"] != nil && definition["federation-upstream-set"] != nil {
		return errors.New("cannot specify federation-upstream and federation-upstream-set together")
	}
	return nil
}

func checkKey(key string, value any, operator bool) error {
	s := policySetting(key)
	if s == nil {
		return fmt.Errorf("'%s' is not a policy setting", key)
	}
	if operator && s.policy != anyPolicy {
		return fmt.Errorf("'%s' is not an operator policy setting", key)
	}
	// JSON has one kind of number, and the checks are written for arguments.
	if n, isNumber := value.(float64); isNumber && n == math.Trunc(n) && math.Abs(n) < math.MaxInt64 {
		value = int64(n)
	}
	check := s.check
	if s.policyCheck != nil {
		check = s.policyCheck
	}
	if err := check(value); err != nil {
		return fmt.Errorf("invalid '%s': %w", key, err)
	}
	return nil
}
