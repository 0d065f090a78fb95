package mgmt

import (
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) policyRoutes() []route {
	return append(policyRoutesAt("/api/policies", false, policymaker), policyRoutesAt("/api/operator-policies", true, administrator)...)
}

func policyRoutesAt(path string, operator bool, changer role) []route {
	list := func(c *call) (any, error) {
		return listedIn(c, (*meta.State).Policies, definitions.PolicyOf, func(p meta.Policy) bool { return p.Operator == operator })
	}
	named := func(c *call) func(*meta.State) (meta.Policy, bool) {
		return func(s *meta.State) (meta.Policy, bool) { return s.Policy(c.names["vhost"], c.names["name"], operator) }
	}
	return []route{
		on("GET "+path, management, list),
		on("GET "+path+"/{vhost}", management, list),
		on("GET "+path+"/{vhost}/{name}", management, func(c *call) (any, error) { return shown(c, named(c), definitions.PolicyOf) }),
		on("PUT "+path+"/{vhost}/{name}", changer, func(c *call) (any, error) {
			policy, err := c.decodePolicy(operator)
			if err != nil {
				return nil, err
			}
			_, existed := lookup(c, named(c))
			return c.put(policy, existed)
		}),
		on("DELETE "+path+"/{vhost}/{name}", changer, func(c *call) (any, error) {
			return c.remove(meta.Policy{VHost: c.names["vhost"], Name: c.names["name"], Operator: operator})
		}),
		on("POST "+path+"/{vhost}/{name}/preview", changer, func(c *call) (any, error) {
			policy, err := c.decodePolicy(operator)
			if err != nil {
				return nil, err
			}
			return c.server.previewPolicies(meta.Change{Object: policy}), nil
		}),
		on("GET "+path+"/{vhost}/{name}/deletion-preview", changer, func(c *call) (any, error) {
			return shown(c, named(c), func(p meta.Policy) policyEffect {
				return c.server.previewPolicies(meta.Change{Object: p, Deleted: true})
			})
		}),
	}
}

// decodePolicy reads the policy that the path names from the body.
func (c *call) decodePolicy(operator bool) (meta.Policy, error) {
	var body definitions.Policy
	if err := c.decode(&body); err != nil {
		return meta.Policy{}, err
	}
	body.VHost = c.names["vhost"]
	body.Name = c.names["name"]
	policy, err := body.Object(operator)
	if err != nil {
		return policy, badRequest("%v", err)
	}
	return policy, nil
}
