package mgmt

import (
	"encoding/json"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// ClusterIDParameter is the global parameter that marks a data directory as
// set up. The API does not change it.
const ClusterIDParameter = "internal_cluster_id"

type parameterJSON struct {
	VHost     string          `json:"vhost,omitempty"`
	Component string          `json:"component,omitempty"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

func showParameter(p meta.Parameter) parameterJSON {
	return parameterJSON{VHost: p.VHost, Component: p.Component, Name: p.Name, Value: p.Value}
}

func (s *Server) parameterRoutes() []route {
	list := func(c *call) (any, error) {
		component, one := c.names["component"]
		return listedIn(c, (*meta.State).Parameters, showParameter, func(p meta.Parameter) bool {
			return !isInternal(p) && (!one || p.Component == component)
		})
	}
	routes := []route{
		on("GET /api/parameters", policymaker, list),
		on("GET /api/parameters/{component}", policymaker, list),
		on("GET /api/parameters/{component}/{vhost}", policymaker, list),
		on("GET /api/global-parameters", policymaker, func(c *call) (any, error) {
			return listedByName(c, view(c, func(s *meta.State) []parameterJSON {
				return appendShown(nil, s.Parameters(""), showParameter, func(p meta.Parameter) bool { return !isInternal(p) })
			}))
		}),
	}
	for path, needs := range map[string]role{"/api/parameters/{component}/{vhost}/{name}": policymaker, "/api/global-parameters/{name}": administrator} {
		routes = append(routes,
			on("GET "+path, policymaker, func(c *call) (any, error) { return shown(c, c.namedParameter, showParameter) }),
			on("PUT "+path, needs, changingParameter(putParameter)),
			on("DELETE "+path, needs, changingParameter((*call).removeParameter)),
		)
	}
	return routes
}

func (c *call) namedParameter(s *meta.State) (meta.Parameter, bool) {
	p, found := s.Parameter(c.names["vhost"], c.names["component"], c.names["name"])
	return p, found && !isInternal(p)
}

// isInternal tells the cluster's list of members and the state of handovers and deletions, which the API never shows.
func isInternal(p meta.Parameter) bool {
	return strings.HasPrefix(p.Component, "internal-") || p.Component == "" && p.Name == broker.MembersParameter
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
	var body parameterJSON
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
