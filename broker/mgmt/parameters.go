package mgmt

import (
	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// ClusterIDParameter is the global parameter that marks a data directory as
// set up. The API does not change it.
const ClusterIDParameter = definitions.ClusterIDParameter

func (s *Server) parameterRoutes() []route {
	list := func(c *call) (any, error) {
		component, one := c.names["component"]
		return listedIn(c, (*meta.State).Parameters, definitions.ParameterOf, func(p meta.Parameter) bool {
			return !definitions.IsInternal(p) && (!one || p.Component == component)
		})
	}
	routes := []route{
		on("GET /api/parameters", policymaker, list),
		on("GET /api/parameters/{component}", policymaker, list),
		on("GET /api/parameters/{component}/{vhost}", policymaker, list),
		on("GET /api/global-parameters", policymaker, func(c *call) (any, error) {
			return listedByName(c, view(c, func(s *meta.State) []definitions.Parameter {
				return appendShown(nil, s.Parameters(""), definitions.ParameterOf, func(p meta.Parameter) bool { return !definitions.IsInternal(p) })
			}))
		}),
	}
	for path, needs := range map[string]role{"/api/parameters/{component}/{vhost}/{name}": policymaker, "/api/global-parameters/{name}": administrator} {
		routes = append(routes,
			on("GET "+path, policymaker, func(c *call) (any, error) { return shown(c, c.namedParameter, definitions.ParameterOf) }),
			on("PUT "+path, needs, changingParameter(putParameter)),
			on("DELETE "+path, needs, changingParameter((*call).removeParameter)),
		)
	}
	return routes
}

func (c *call) namedParameter(s *meta.State) (meta.Parameter, bool) {
	p, found := s.Parameter(c.names["vhost"], c.names["component"], c.names["name"])
	return p, found && !definitions.IsInternal(p)
}

func changingParameter(change func(*call, meta.Parameter) (any, error)) handler {
	return func(c *call) (any, error) {
		p := meta.Parameter{VHost: c.names["vhost"], Component: c.names["component"], Name: c.names["name"], Author: c.user.Name}
		switch {
		case p.Component == broker.VHostLimitsComponent && !c.is(administrator):
			return nil, unauthorized("Not administrator user")
		case p.Component == "" && p.VHost != "":
			return nil, errNotFound
		case p.Component == "" && p.Name == ClusterIDParameter:
			return nil, badRequest("%s belongs to the node and cannot be changed", p.Name)
		}
		return change(c, p)
	}
}

func (c *call) removeParameter(p meta.Parameter) (any, error) { return c.remove(p) }

func putParameter(c *call, p meta.Parameter) (any, error) {
	var body definitions.Parameter
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	p.Value = body.Value
	if p.Value == nil {
		return nil, badRequest("a parameter needs a value")
	}
	_, existed := lookup(c, c.namedParameter)
	return c.put(p, existed)
}
