package federation

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

// purposeArgument marks the queues and exchanges that federation itself makes.
const purposeArgument = "x-internal-purpose"

// resource is a local exchange or queue.
type resource struct {
	kind        meta.Kind
	vhost, name string
}

// identity is what a link keeps through changes of its settings.
type identity struct {
	resource
	upstreamName string
	// remote is the exchange or queue at the upstream.
	remote string
	// problem says why there is no upstream to connect to.
	problem string
}

func (id identity) digest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{string(id.kind), id.vhost, id.name, id.upstreamName, id.remote}))
	return hex.EncodeToString(sum[:8])
}

// plan is all that a link depends on. When it changes, the link is replaced.
type plan struct {
	identity
	upstream
	// queueID tells apart the local queues that have had one name.
	queueID uint64
	// clusterName is ours, and is set for exchanges.
	clusterName string
	// redirectedBy is the author of a set that names the exchange or queue at
	// the upstream, unless that is the upstream's author too.
	redirectedBy string
	rights       rights
}

// plans returns the links that r should have now.
func plans(b *broker.Broker, r resource) map[identity]plan {
	base := plan{identity: identity{resource: r}}
	var policy broker.AppliedPolicy
	var arguments wire.Table
	topic := false
	if r.kind == meta.KindQueue {
		if q := b.Queue(r.vhost, r.name); q != nil {
			policy = q.Policy()
			arguments = q.Definition().Arguments
			base.queueID = q.Definition().ID
		}
	} else if x, ok := b.Exchange(r.vhost, r.name); ok && x.Type != route.FederationKind {
		policy = x.Policy
		arguments = x.Arguments
		topic = route.MatchingKind(x.Type, x.Arguments) == "topic"
	}
	if !federates(policy) || arguments[purposeArgument] != nil {
		return nil
	}
	if r.kind == meta.KindExchange {
		base.clusterName = b.ClusterName()
	}
	wanted := map[identity]plan{}
	b.View(func(s *meta.State) {
		members, noun := membersOf(s, r.vhost, policy)
		for _, m := range members {
			p := base
			p.upstreamName = m.name
			if parameter, ok := s.Parameter(r.vhost, upstreamKey, m.name); !ok {
				p.problem = fmt.Sprintf("there is no %s %q in vhost %q", noun, m.name, r.vhost)
			} else if err := p.adopt(parameter, m.overrides); err != nil {
				p.problem = fmt.Sprintf("upstream %q is invalid: %v", m.name, err)
			}
			if _, named := m.overrides[string(r.kind)]; named && m.own.author != p.author {
				p.redirectedBy = m.own.author
			}
			p.remote = cmp.Or(p.exchange, r.name)
			if r.kind == meta.KindQueue {
				p.remote = cmp.Or(p.queue, r.name)
			}
			p.rights = rightsOf(s, p.author, r, topic)
			wanted[p.identity] = p
		}
	})
	return wanted
}

func (p *plan) adopt(parameter meta.Parameter, overrides fields) (err error) {
	p.upstream, err = parseUpstream(parameter)
	if err != nil {
		return err
	}
	return p.override(overrides)
}

func federates(policy broker.AppliedPolicy) bool {
	return policy.Definition[upstreamKey] != nil || policy.Definition[setKey] != nil
}

// membersOf returns the upstreams that a policy names, and what to call one that is missing.
func membersOf(s *meta.State, vhost string, policy broker.AppliedPolicy) (members []member, noun string) {
	if name, ok := policy.Definition[upstreamKey].(string); ok {
		return []member{{name: name}}, "upstream"
	}
	name, _ := policy.Definition[setKey].(string)
	if name == everyUpstream {
		for p := range s.Parameters(vhost) {
			if p.Component == upstreamKey {
				members = append(members, member{name: p.Name})
			}
		}
		return members, "upstream"
	}
	if p, ok := s.Parameter(vhost, setKey, name); ok {
		members, _ = parseSet(p) // it was checked when it was set
		return members, "upstream"
	}
	return []member{{name: name}}, "upstream or upstream set"
}
