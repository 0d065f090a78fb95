package mgmt

import (
	"cmp"
	"encoding/json"

	"github.com/siltmq/siltmq/internal/core/meta"
)

type policyJSON struct {
	VHost      string          `json:"vhost,omitempty"`
	Name       string          `json:"name"`
	Pattern    *string         `json:"pattern"`
	ApplyTo    string          `json:"apply-to"`
	Definition json.RawMessage `json:"definition"`
	Priority   integer         `json:"priority"`
}

func showPolicy(p meta.Policy) policyJSON {
	return policyJSON{
		VHost:      p.VHost,
		Name:       p.Name,
		Pattern:    &p.Pattern,
		ApplyTo:    p.ApplyTo,
		Definition: p.Definition,
		Priority:   integer(p.Priority),
	}
}

func (p *policyJSON) define(operator bool) (meta.Policy, error) {
	if p.Pattern == nil {
		return meta.Policy{}, badRequest("a policy needs a pattern")
	}
	return meta.Policy{
		VHost: p.VHost, Name: p.Name, Operator: operator, Pattern: *p.Pattern, ApplyTo: cmp.Or(p.ApplyTo, "all"),
		Priority: int(p.Priority), Definition: p.Definition,
	}, nil
}

func (s *Server) policyRoutes() []route {
	return append(policyRoutesAt("/api/policies", false, policymaker), policyRoutesAt("/api/operator-policies", true, administrator)...)
}

func policyRoutesAt(path string, operator bool, changer role) []route {
	list := func(c *call) (any, error) {
		return listedIn(c, (*meta.State).Policies, showPolicy, func(p meta.Policy) bool { return p.Operator == operator })
	}
	named := func(c *call) func(*meta.State) (meta.Policy, bool) {
		return func(s *meta.State) (meta.Policy, bool) { return s.Policy(c.names["vhost"], c.names["name"], operator) }
	}
	return []route{
		on("GET "+path, management, list),
		on("GET "+path+"/{vhost}", management, list),
		on("GET "+path+"/{vhost}/{name}", management, func(c *call) (any, error) { return shown(c, named(c), showPolicy) }),
		on("PUT "+path+"/{vhost}/{name}", changer, func(c *call) (any, error) {
			var body policyJSON
			if err := c.decode(&body); err != nil {
				return nil, err
			}
			body.VHost = c.names["vhost"]
			body.Name = c.names["name"]
			policy, err := body.define(operator)
			if err != nil {
				return nil, err
			}
			_, existed := lookup(c, named(c))
			return c.put(policy, existed)
		}),
		on("DELETE "+path+"/{vhost}/{name}", changer, func(c *call) (any, error) {
			return c.remove(meta.Policy{VHost: c.names["vhost"], Name: c.names["name"], Operator: operator})
		}),
	}
}
