package mgmt

import (
	"fmt"
	"net/http"

	"github.com/siltmq/siltmq/internal/core/meta"
)

// A plain PUT creates or replaces, as in RabbitMQ. With "If-None-Match: *" it
// only creates, and with "If-Match: *" it only replaces (RFC 9110, section 13.1).
// One node judges such requests one at a time, by its own definitions. Any other
// change that is under way in the same moment can still slip in between.

// put stores o, if the request's condition holds. A caller that has Server.editing
// uses checkCondition and store.
func (c *call) put(o meta.Object, existed bool) (any, error) {
	if c.Header.Get("If-Match") == "" && c.Header.Get("If-None-Match") == "" {
		return c.store(o, existed)
	}
	c.server.editing.Lock()
	defer c.server.editing.Unlock()
	_, exists := lookup(c, func(s *meta.State) (meta.Object, bool) { return s.Current(o) })
	if err := c.checkCondition(describe(o).String(), exists); err != nil {
		return nil, err
	}
	return c.store(o, exists)
}

// checkCondition is told whether what the request would store exists.
func (c *call) checkCondition(what string, exists bool) error {
	var reason string
	switch match := c.Header.Get("If-Match"); {
	case exists && c.Header.Get("If-None-Match") == "*":
		reason = "The " + what + " exists already. Nothing was changed."
	case match != "" && !exists:
		reason = "The " + what + " does not exist any more. Nothing was changed."
	case match != "" && match != "*":
		reason = "Objects have no entity tags, so If-Match can only be *."
	default:
		return nil
	}
	return &failure{status: http.StatusPreconditionFailed, Code: "precondition_failed", Reason: reason}
}

// objectName is what a user calls a definition.
type objectName struct {
	Kind  string `json:"kind"`
	VHost string `json:"vhost"`
	Name  string `json:"name"`
}

func (n objectName) String() string {
	if n.VHost == "" {
		return fmt.Sprintf("%s '%s'", n.Kind, n.Name)
	}
	return fmt.Sprintf("%s '%s' in vhost '%s'", n.Kind, n.Name, n.VHost)
}

// describe names the kinds of definition that a PUT or an import replaces.
func describe(o meta.Object) objectName {
	switch o := o.(type) {
	case meta.VHost:
		return objectName{Kind: "vhost", Name: o.Name}
	case meta.User:
		return objectName{Kind: "user", Name: o.Name}
	case meta.Permission:
		return objectName{Kind: "permission of user", VHost: o.VHost, Name: o.User}
	case meta.TopicPermission:
		return objectName{Kind: "topic permission", VHost: o.VHost, Name: o.User + " on " + o.Exchange}
	case meta.Policy:
		if o.Operator {
			return objectName{Kind: "operator policy", VHost: o.VHost, Name: o.Name}
		}
		return objectName{Kind: "policy", VHost: o.VHost, Name: o.Name}
	case meta.Parameter:
		if o.Component == "" {
			return objectName{Kind: "global parameter", Name: o.Name}
		}
		return objectName{Kind: o.Component, VHost: o.VHost, Name: o.Name}
	}
	return objectName{Kind: "object"}
}
