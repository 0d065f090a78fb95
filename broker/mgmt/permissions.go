package mgmt

import (
	"iter"

	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) permissionRoutes() []route {
	permissions := func(c *call) (any, error) {
		return listedIn(c, (*meta.State).Permissions, definitions.PermissionOf, nil)
	}
	topics := func(c *call) (any, error) {
		return listedIn(c, (*meta.State).TopicPermissions, definitions.TopicPermissionOf, nil)
	}
	return []route{
		on("GET /api/permissions", administrator, permissions),
		on("GET /api/vhosts/{vhost}/permissions", administrator, permissions),
		on("GET /api/users/{user}/permissions", administrator, listedOfUser((*meta.State).PermissionsOf, definitions.PermissionOf)),
		on("GET /api/permissions/{vhost}/{user}", administrator, func(c *call) (any, error) { return shown(c, c.namedPermission, definitions.PermissionOf) }),
		on("PUT /api/permissions/{vhost}/{user}", administrator, putPermission),
		on("DELETE /api/permissions/{vhost}/{user}", administrator, func(c *call) (any, error) {
			return c.remove(meta.Permission{User: c.names["user"], VHost: c.names["vhost"]})
		}),

		on("GET /api/topic-permissions", administrator, topics),
		on("GET /api/vhosts/{vhost}/topic-permissions", administrator, topics),
		on("GET /api/users/{user}/topic-permissions", administrator, listedOfUser((*meta.State).TopicPermissionsOf, definitions.TopicPermissionOf)),
		on("GET /api/topic-permissions/{vhost}/{user}", administrator, func(c *call) (any, error) {
			if items := namedTopicPermissions(c); items != nil {
				return items, nil
			}
			return nil, errNotFound
		}),
		on("PUT /api/topic-permissions/{vhost}/{user}", administrator, putTopicPermission),
		on("DELETE /api/topic-permissions/{vhost}/{user}", administrator, deleteTopicPermissions),
		on("DELETE /api/topic-permissions/{vhost}/{user}/{exchange}", administrator, deleteTopicPermissions),
	}
}

func listedOfUser[T, J any](each func(*meta.State, string) iter.Seq[T], show func(T) J) handler {
	return func(c *call) (any, error) {
		if _, found := lookup(c, c.namedUser); !found {
			return nil, errNotFound
		}
		return listedByName(c, view(c, func(s *meta.State) []J { return appendShown(nil, each(s, c.names["user"]), show, nil) }))
	}
}

func (c *call) namedPermission(s *meta.State) (meta.Permission, bool) {
	return s.Permission(c.names["user"], c.names["vhost"])
}

func putPermission(c *call) (any, error) {
	var body struct{ Configure, Write, Read *string }
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	if body.Configure == nil || body.Write == nil || body.Read == nil {
		return nil, badRequest("a permission needs configure, write and read")
	}
	_, existed := lookup(c, c.namedPermission)
	return c.put(meta.Permission{User: c.names["user"], VHost: c.names["vhost"], Configure: *body.Configure, Write: *body.Write, Read: *body.Read}, existed)
}

func namedTopicPermissions(c *call) []definitions.TopicPermission {
	exchange, one := c.names["exchange"]
	return view(c, func(s *meta.State) []definitions.TopicPermission {
		return appendShown(nil, s.TopicPermissionsOf(c.names["user"]), definitions.TopicPermissionOf, func(p meta.TopicPermission) bool {
			return p.VHost == c.names["vhost"] && (!one || p.Exchange == exchange)
		})
	})
}

func putTopicPermission(c *call) (any, error) {
	var body struct{ Exchange, Write, Read *string }
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	if body.Exchange == nil || body.Write == nil || body.Read == nil {
		return nil, badRequest("a topic permission needs exchange, write and read")
	}
	p := meta.TopicPermission{User: c.names["user"], VHost: c.names["vhost"], Exchange: *body.Exchange, Write: *body.Write, Read: *body.Read}
	_, existed := lookup(c, func(s *meta.State) (meta.TopicPermission, bool) {
		return s.TopicPermission(p.User, p.VHost, p.Exchange)
	})
	return c.put(p, existed)
}

func deleteTopicPermissions(c *call) (answer any, err error) {
	err = errNotFound
	for _, p := range namedTopicPermissions(c) {
		answer, err = c.remove(meta.TopicPermission(p))
		if err != nil {
			break
		}
	}
	return answer, err
}
