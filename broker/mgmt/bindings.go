package mgmt

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) bindingRoutes() []route {
	routes := []route{
		on("GET /api/bindings", management, listAllBindings),
		on("GET /api/bindings/{vhost}", management, listAllBindings),
		on("GET /api/queues/{vhost}/{queue}/bindings", management, listBindings),
		on("GET /api/exchanges/{vhost}/{source}/bindings/source", management, listBindings),
		on("GET /api/exchanges/{vhost}/{destination}/bindings/destination", management, listBindings),
	}
	for _, between := range []string{"/api/bindings/{vhost}/e/{source}/q/{queue}", "/api/bindings/{vhost}/e/{source}/e/{destination}"} {
		routes = append(routes,
			on("GET "+between, management, listBindings),
			on("POST "+between, management, inSession(postBinding)),
			on("GET "+between+"/{properties}", management, func(c *call) (any, error) {
				items, _ := namedBindings(c)
				return only(items)
			}),
			on("DELETE "+between+"/{properties}", management, inSession(func(c *call, session *broker.Session) (any, error) {
				items, _ := namedBindings(c)
				if len(items) == 0 {
					return nil, errNotFound
				}
				return noContent, session.Unbind(items[0].Object())
			})),
		)
	}
	return routes
}

type bindingJSON struct {
	definitions.Binding
	// PropertiesKey tells apart the bindings between the same two ends.
	PropertiesKey string `json:"properties_key"`
}

func showBinding(b meta.Binding) bindingJSON {
	key := strings.ReplaceAll(url.QueryEscape(b.Key), "~", "%7E")
	if len(b.Arguments) > 0 {
		sum := sha256.Sum256(wire.AppendTable(nil, b.Arguments))
		key += "~" + base64.RawURLEncoding.EncodeToString(sum[:9])
	}
	return bindingJSON{Binding: definitions.BindingOf(b), PropertiesKey: cmp.Or(key, "~")}
}

// impliedBinding is the binding that every queue has to the default exchange.
func impliedBinding(q meta.Queue) bindingJSON {
	return showBinding(meta.Binding{VHost: q.VHost, Destination: q.Name, Key: q.Name})
}

func listAllBindings(c *call) (any, error) {
	vhosts := c.vhosts()
	var queues []meta.Queue
	var bindings []meta.Binding
	c.server.broker.View(func(s *meta.State) {
		for _, vhost := range vhosts {
			queues = slices.AppendSeq(queues, s.Queues(vhost))
			bindings = slices.AppendSeq(bindings, s.Bindings(vhost))
		}
	})
	items := appendShown(nil, slices.Values(queues), impliedBinding, nil)
	items = appendShown(items, slices.Values(bindings), showBinding, nil)
	return listed(c, items)
}

// namedBindings returns the bindings with the ends that the path names, and
// whether those exist.
func namedBindings(c *call) (items []bindingJSON, exist bool) {
	vhost := c.names["vhost"]
	source := c.exchange("source")
	_, fromExchange := c.names["source"]
	_, toExchange := c.names["destination"]
	queue, toQueue := c.names["queue"]
	c.server.broker.View(func(s *meta.State) {
		var bindings iter.Seq[meta.Binding]
		_, exist = s.Exchange(vhost, source)
		switch {
		case toQueue:
			q, found := s.Queue(vhost, queue)
			exist = exist && found
			bindings = s.BindingsTo(vhost, queue, false)
			if found {
				items = append(items, impliedBinding(q))
			}
		case toExchange:
			_, found := s.Exchange(vhost, c.exchange("destination"))
			exist = exist && found
			bindings = s.BindingsTo(vhost, c.exchange("destination"), true)
		default:
			bindings = s.BindingsFrom(vhost, source)
			if source == "" {
				items = appendShown(items, s.Queues(vhost), impliedBinding, nil)
			}
		}
		items = appendShown(items, bindings, showBinding, nil)
	})
	key, one := c.names["properties"]
	return slices.DeleteFunc(items, func(b bindingJSON) bool {
		otherSource := fromExchange && b.Source != source
		otherKey := one && b.PropertiesKey != key
		return otherSource || otherKey
	}), exist
}

func listBindings(c *call) (any, error) {
	items, exist := namedBindings(c)
	if !exist {
		return nil, errNotFound
	}
	return listed(c, items)
}

func postBinding(c *call, session *broker.Session) (any, error) {
	var body definitions.Binding
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	queue, toQueue := c.names["queue"]
	binding := body.Object()
	binding.Source = c.exchange("source")
	binding.Destination = cmp.Or(queue, c.exchange("destination"))
	binding.ToExchange = !toQueue
	if err := session.Bind(binding); err != nil {
		return nil, err
	}
	c.response.Header().Set("Location", url.PathEscape(binding.Destination)+"/"+url.PathEscape(showBinding(binding).PropertiesKey))
	return status(http.StatusCreated), nil
}
