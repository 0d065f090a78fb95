package mgmt

import (
	"encoding/json"
	"maps"
	"net/http"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) limitRoutes() []route {
	return []route{
		on("GET /api/vhost-limits", management, listVHostLimits),
		on("GET /api/vhost-limits/{vhost}", management, listVHostLimits),
		on("PUT /api/vhost-limits/{vhost}/{limit}", administrator, changingLimit(changeVHostLimit)),
		on("DELETE /api/vhost-limits/{vhost}/{limit}", administrator, changingLimit(changeVHostLimit)),
		on("GET /api/user-limits", administrator, listUserLimits),
		on("GET /api/user-limits/{user}", administrator, listUserLimits),
		on("PUT /api/user-limits/{user}/{limit}", administrator, changingLimit(changeUserLimit)),
		on("DELETE /api/user-limits/{user}/{limit}", administrator, changingLimit(changeUserLimit)),
	}
}

// limitChange sets the limit of a name or, with no value, clears it.
type limitChange struct {
	name  string
	Value *integer
}

func (l limitChange) appliedTo(limits map[string]int) map[string]int {
	changed := map[string]int{}
	maps.Copy(changed, limits)
	delete(changed, l.name)
	if l.Value != nil {
		changed[l.name] = int(*l.Value)
	}
	return changed
}

// checkCondition applies the request's condition to the one limit, not to the object that holds it.
func (l limitChange) checkCondition(c *call, limits map[string]int) error {
	_, exists := limits[l.name]
	return c.checkCondition(objectName{Kind: "limit", Name: l.name}.String(), exists)
}

func changingLimit(apply func(*call, limitChange) (any, error)) handler {
	return func(c *call) (any, error) {
		change := limitChange{name: c.names["limit"]}
		if c.Method == http.MethodPut {
			if err := c.decode(&change); err != nil {
				return nil, err
			} else if change.Value == nil {
				return nil, badRequest("a limit needs a value")
			}
		}
		c.server.editing.Lock()
		defer c.server.editing.Unlock()
		return apply(c, change)
	}
}

func listVHostLimits(c *call) (any, error) {
	return listedIn(c, (*meta.State).Parameters,
		func(p meta.Parameter) object { return object{"vhost": p.VHost, "value": p.Value} },
		func(p meta.Parameter) bool { return p.Component == broker.VHostLimitsComponent })
}

func changeVHostLimit(c *call, change limitChange) (any, error) {
	p := meta.Parameter{VHost: c.names["vhost"], Component: broker.VHostLimitsComponent, Name: definitions.VHostLimitsName}
	var limits map[string]int
	if old, found := lookup(c, func(s *meta.State) (meta.Parameter, bool) { return s.Parameter(p.VHost, p.Component, p.Name) }); found {
		_ = json.Unmarshal(old.Value, &limits) // it was checked when it was set
	}
	if err := change.checkCondition(c, limits); err != nil {
		return nil, err
	}
	limits = change.appliedTo(limits)
	if len(limits) == 0 {
		_, err := c.editor().Remove(p)
		return noContent, err
	}
	p.Value, _ = json.Marshal(limits)
	return c.store(p, true)
}

func listUserLimits(c *call) (any, error) {
	name, one := c.names["user"]
	if _, found := lookup(c, c.namedUser); one && !found {
		return nil, errNotFound
	}
	return listedByName(c, view(c, func(s *meta.State) []object {
		return appendShown(nil, s.Users(),
			func(u meta.User) object { return object{"user": u.Name, "value": u.Limits} },
			func(u meta.User) bool { return len(u.Limits) > 0 && (!one || u.Name == name) })
	}))
}

func changeUserLimit(c *call, change limitChange) (any, error) {
	user, found := lookup(c, c.namedUser)
	if !found {
		return nil, errNotFound
	}
	if err := change.checkCondition(c, user.Limits); err != nil {
		return nil, err
	}
	user.Limits = change.appliedTo(user.Limits)
	return c.store(user, true)
}
