package mgmt

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/internal/metrics"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// shovelComponent holds the parameters that define dynamic shovels.
const shovelComponent = "shovel"

func (s *Server) linkRoutes() []route {
	list := func(kind string) handler {
		return func(c *call) (any, error) { return listed(c, c.links(kind)) }
	}
	const shovel = "/api/shovels/vhost/{vhost}/{name}"
	return []route{
		on("GET /api/shovels", linkWatcher, list(broker.Shovels)),
		on("GET /api/shovels/{vhost}", linkWatcher, list(broker.Shovels)),
		on("GET "+shovel, linkWatcher, getShovel),
		on("DELETE "+shovel, policymaker, func(c *call) (any, error) {
			return c.remove(meta.Parameter{VHost: c.names["vhost"], Component: shovelComponent, Name: c.names["name"]})
		}),
		on("DELETE "+shovel+"/restart", policymaker, audited("shovel.restarted", restartLink(broker.Shovels))),
		on("GET /api/federation-links", linkWatcher, list(broker.FederationLinks)),
		on("GET /api/federation-links/{vhost}", linkWatcher, list(broker.FederationLinks)),
		on("DELETE /api/federation-links/vhost/{vhost}/{name}/{node}/restart", policymaker, audited("federation.link.restarted", restartLink(broker.FederationLinks))),
	}
}

func getShovel(c *call) (any, error) {
	for _, shovel := range c.links(broker.Shovels) {
		if shovel["name"] == c.names["name"] {
			return shovel, nil
		}
	}
	return nil, errNotFound
}

// linkKind is the key in call.names that carries the kind of link to the other nodes.
const linkKind = "kind"

func (c *call) restartOwnLink() bool {
	kind := c.names[linkKind]
	name := c.names["name"]
	links := c.server.broker.Links(kind)
	if links == nil {
		return false
	}
	if links.Restart(c.names["vhost"], name) {
		return true
	}
	// A static shovel is in no vhost, so the path may name any.
	mayBeStatic := kind == broker.Shovels && c.is(administrator)
	return mayBeStatic && links.Restart("", name)
}

func restartLink(kind string) handler {
	return func(c *call) (any, error) {
		c.names[linkKind] = kind
		switch found, silent := gather(c, restartTopic); {
		case slices.Contains(found, true):
			return noContent, nil
		case silent != nil:
			return nil, unanswered(silent)
		}
		return nil, errNotFound
	}
}

// links returns those of the path's vhost, or all if it names none.
func (c *call) links(kind string) []object {
	c.names[linkKind] = kind
	links := withWholeNumbers(gatherAll(c, linksTopic))
	if !c.is(monitoring) { // static shovels are in nobody's vhost
		links = slices.DeleteFunc(links, func(l object) bool { return l["vhost"] == nil })
	}
	if kind == broker.Shovels && c.flag("include_absent") {
		links = append(links, c.absentShovels(links)...)
	}
	slices.SortStableFunc(links, func(a, b object) (order int) {
		for _, field := range []string{"vhost", "name", "id"} {
			x, _ := a[field].(string)
			y, _ := b[field].(string)
			order = cmp.Or(order, cmp.Compare(x, y))
		}
		return order
	})
	return links
}

// absentShovels returns those that are defined, but that no node has reported.
// A node without a majority runs none.
func (c *call) absentShovels(reported []object) (absent []object) {
	seen := map[[2]any]bool{}
	for _, shovel := range reported {
		seen[[2]any{shovel["vhost"], shovel["name"]}] = true
	}
	vhosts := c.watchedVHosts()
	c.server.broker.View(func(s *meta.State) {
		for _, vhost := range vhosts {
			for p := range s.Parameters(vhost) {
				if p.Component == shovelComponent && !seen[[2]any{vhost, p.Name}] {
					absent = append(absent, object{"vhost": vhost, "name": p.Name, "type": "dynamic", "state": "absent"})
				}
			}
		}
	})
	return absent
}

func (c *call) ownLinks() (shown []object) {
	kind := c.names[linkKind]
	vhosts := c.watchedVHosts()
	if _, named := c.names["vhost"]; !named {
		vhosts = append(vhosts, "") // static shovels
	}
	for _, l := range metrics.LinkStatuses(c.server.broker, kind) {
		if slices.Contains(vhosts, l.VHost) {
			shown = append(shown, c.server.showLink(kind, l))
		}
	}
	return shown
}

func (s *Server) showLink(kind string, l broker.LinkStatus) object {
	o := object{
		"node": s.config.NodeName, "timestamp": l.Since.UTC().Format(time.DateTime),
		"forwarded": l.Forwarded, "refused": l.Refused, "pending": l.InFlight, "backlog": l.Backlog,
		// A link asks its source only while it is connected.
		"backlog_known": l.State == broker.LinkRunning || l.State == broker.LinkBlocked,
	}
	maps.Copy(o, l.Details)
	if kind == broker.Shovels {
		o["name"] = l.Name
		o["state"] = string(l.State)
	} else {
		o["id"] = l.Name
		o["status"] = string(l.State)
	}
	if l.VHost != "" {
		o["vhost"] = l.VHost
	}
	if l.LastError != "" {
		o["last_error"] = l.LastError
	}
	// Tools take the presence of these for a fault. RabbitMQ's shovels say "reason".
	if l.State == broker.LinkFailed || l.State == broker.LinkBlocked {
		o["error"] = l.LastError
		o["reason"] = l.LastError
	}
	if !l.LastMessage.IsZero() {
		o["last_message"] = l.LastMessage.UTC().Format(time.DateTime)
	}
	return o
}
