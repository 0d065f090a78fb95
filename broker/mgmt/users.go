package mgmt

import (
	"slices"

	"github.com/siltmq/siltmq/internal/core/definitions"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) userRoutes() []route {
	listUsers := func(keep func(*meta.State, meta.User) bool) handler {
		return func(c *call) (any, error) {
			return listedByName(c, view(c, func(s *meta.State) []definitions.User {
				return appendShown(nil, s.Users(), definitions.UserOf, func(u meta.User) bool { return keep(s, u) })
			}))
		}
	}
	return []route{
		on("GET /api/users", administrator, listUsers(func(*meta.State, meta.User) bool { return true })),
		on("GET /api/users/without-permissions", administrator, listUsers(func(s *meta.State, u meta.User) bool {
			return len(slices.Collect(s.PermissionsOf(u.Name))) == 0
		})),
		on("POST /api/users/bulk-delete", administrator, s.deleteUsers),
		on("GET /api/users/{user}", administrator, func(c *call) (any, error) { return shown(c, c.namedUser, definitions.UserOf) }),
		on("PUT /api/users/{user}", administrator, putUser),
		on("DELETE /api/users/{user}", administrator, func(c *call) (any, error) {
			s.editing.Lock() // or a change that has read the user would bring it back
			defer s.editing.Unlock()
			return c.remove(meta.User{Name: c.names["user"]})
		}),
	}
}

func (c *call) namedUser(s *meta.State) (meta.User, bool) { return s.User(c.names["user"]) }

func putUser(c *call) (any, error) {
	var body definitions.UserChange
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	body.Name = c.names["user"]
	c.server.editing.Lock()
	defer c.server.editing.Unlock()
	user, existed := lookup(c, c.namedUser)
	if err := c.checkCondition(describe(meta.User{Name: body.Name}).String(), existed); err != nil {
		return nil, err
	}
	user, err := body.AppliedTo(user)
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return c.store(user, existed)
}

func (s *Server) deleteUsers(c *call) (any, error) {
	var body struct{ Users []string }
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	s.editing.Lock()
	defer s.editing.Unlock()
	for _, name := range body.Users {
		if _, err := c.editor().Remove(meta.User{Name: name}); err != nil {
			return nil, err
		}
	}
	return noContent, nil
}
