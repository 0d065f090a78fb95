package mgmt

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
)

// maxExamples is how many of a group's queues a preview names.
const maxExamples = 5

// limitKeys are the settings by which a queue drops or refuses messages, or is deleted.
var limitKeys = []string{"delivery-limit", "expires", "max-length", "max-length-bytes", "message-ttl"}

// policyEffect is what a change of policies would do to what exists now.
type policyEffect struct {
	// Changed are the queues whose effective definition would differ.
	Changed   queueGroup `json:"changed"`
	Exchanges int        `json:"exchanges"`
	// Tightened holds, by key, the queues that would get a new or a lower limit.
	Tightened map[string]queueGroup `json:"tightened"`
	// Unprotected are those that would lose their dead-letter exchange, or begin to drop messages when full.
	Unprotected queueGroup `json:"unprotected,omitzero"`
	// Forgetting are those whose rewind window would shrink or end, with the messages that they keep now.
	Forgetting queueGroup `json:"forgetting,omitzero"`
	// Unfederated counts the exchanges that would lose or change their upstreams, and so their buffers there.
	Unfederated int `json:"unfederated"`
}

type queueGroup struct {
	Queues   int      `json:"queues"`
	Messages int64    `json:"messages"`
	Examples []string `json:"examples,omitempty"`
	// Uncounted are the queues whose messages are unknown, and missing from Messages.
	Uncounted int `json:"uncounted_queues,omitempty"`
}

func (g queueGroup) with(q *broker.Queue) queueGroup {
	status := q.Status()
	return g.withCount(q, status.Ready+status.Unacked, status.Unknown)
}

func (g queueGroup) withCount(q *broker.Queue, messages int64, unknown bool) queueGroup {
	g.Queues++
	g.Messages += messages
	if unknown {
		g.Uncounted++
	}
	if len(g.Examples) < maxExamples {
		g.Examples = append(g.Examples, q.Definition().Name)
	}
	return g
}

// previewPolicies works out the effect of changes, each of a meta.Policy, without making them.
func (s *Server) previewPolicies(changes ...meta.Change) policyEffect {
	after := map[string]*policy.Set{}
	var vhosts []string
	s.broker.View(func(state *meta.State) {
		for _, change := range changes {
			p := change.Object.(meta.Policy)
			if after[p.VHost] == nil {
				after[p.VHost] = new(policy.Set)
				vhosts = append(vhosts, p.VHost)
				for present := range state.Policies(p.VHost) {
					after[p.VHost].Apply(present, false)
				}
			}
			after[p.VHost].Apply(p, change.Deleted)
		}
	})
	effect := policyEffect{Tightened: map[string]queueGroup{}}
	for _, vhost := range vhosts {
		effect.addQueues(s.broker.Queues(vhost), after[vhost])
		effect.addExchanges(s.broker.Exchanges(vhost), after[vhost])
	}
	return effect
}

func (e *policyEffect) addQueues(queues []*broker.Queue, after *policy.Set) {
	slices.SortFunc(queues, func(a, b *broker.Queue) int { return cmp.Compare(a.Definition().Name, b.Definition().Name) })
	for _, q := range queues {
		def := q.Definition()
		if _, outOfReach := def.Delays(); outOfReach {
			continue
		}
		was := q.Policy().Definition
		next := after.Match(def.Name, def.Type).Merge().Definition
		if reflect.DeepEqual(was, next) {
			continue
		}
		e.Changed = e.Changed.with(q)
		if losesProtection(next, was) {
			e.Unprotected = e.Unprotected.with(q)
		}
		if status := q.Status(); keepsLess(next, was) && (status.Kept.Messages > 0 || status.Unknown) {
			e.Forgetting = e.Forgetting.withCount(q, status.Kept.Messages, status.Unknown)
		}
		for _, key := range limitKeys {
			if isTighter(next[key], was[key]) {
				e.Tightened[key] = e.Tightened[key].with(q)
			}
		}
	}
}

func losesProtection(next, was map[string]any) bool {
	refuses := func(definition map[string]any) bool {
		return definition["overflow"] != nil && definition["overflow"] != "drop-head"
	}
	return was["dead-letter-exchange"] != nil && next["dead-letter-exchange"] == nil || refuses(was) && !refuses(next)
}

func keepsLess(next, was map[string]any) bool {
	window, _ := next["rewind-window"].(float64)
	old, _ := was["rewind-window"].(float64)
	return window < old || old > 0 && isTighter(next["rewind-max-bytes"], was["rewind-max-bytes"])
}

// isTighter compares two values of a limit. One that is absent or negative is no limit.
func isTighter(next, was any) bool {
	limit, isSet := next.(float64)
	old, wasSet := was.(float64)
	return isSet && limit >= 0 && (!wasSet || old < 0 || limit < old)
}

func (e *policyEffect) addExchanges(exchanges []broker.ExchangeInfo, after *policy.Set) {
	for i := range exchanges {
		x := &exchanges[i]
		was := x.Policy.Definition
		next := after.Match(x.Name, policy.Exchange).Merge().Definition
		if x.Name == "" || reflect.DeepEqual(was, next) {
			continue
		}
		e.Exchanges++
		loses := func(key string) bool { return was[key] != nil && !reflect.DeepEqual(was[key], next[key]) }
		if loses("federation-upstream") || loses("federation-upstream-set") {
			e.Unfederated++
		}
	}
}
