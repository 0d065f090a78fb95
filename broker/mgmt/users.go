package mgmt

import (
	"encoding/base64"
	"slices"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

func (s *Server) userRoutes() []route {
	listUsers := func(keep func(*meta.State, meta.User) bool) handler {
		return func(c *call) (any, error) {
			return listedByName(c, view(c, func(s *meta.State) []userJSON {
				return appendShown(nil, s.Users(), showUser, func(u meta.User) bool { return keep(s, u) })
			}))
		}
	}
	return []route{
		on("GET /api/users", administrator, listUsers(func(*meta.State, meta.User) bool { return true })),
		on("GET /api/users/without-permissions", administrator, listUsers(func(s *meta.State, u meta.User) bool {
			return len(slices.Collect(s.PermissionsOf(u.Name))) == 0
		})),
		on("POST /api/users/bulk-delete", administrator, s.deleteUsers),
		on("GET /api/users/{user}", administrator, func(c *call) (any, error) { return shown(c, c.namedUser, showUser) }),
		on("PUT /api/users/{user}", administrator, putUser),
		on("DELETE /api/users/{user}", administrator, func(c *call) (any, error) {
			s.editing.Lock() // or a change that has read the user would bring it back
			defer s.editing.Unlock()
			return c.remove(meta.User{Name: c.names["user"]})
		}),
	}
}

func (c *call) namedUser(s *meta.State) (meta.User, bool) { return s.User(c.names["user"]) }

type userJSON struct {
	Name         string         `json:"name"`
	PasswordHash string         `json:"password_hash"`
	Algorithm    string         `json:"hashing_algorithm"`
	Tags         tags           `json:"tags"`
	Limits       map[string]int `json:"limits"`
}

func showUser(u meta.User) userJSON {
	if u.Limits == nil {
		u.Limits = map[string]int{}
	}
	return userJSON{
		Name:         u.Name,
		PasswordHash: base64.StdEncoding.EncodeToString(u.PasswordHash),
		Algorithm:    u.Algorithm,
		Tags:         u.Tags,
		Limits:       u.Limits,
	}
}

// userRequest is a user as requests and definitions files have it. What it
// leaves out stays as it was.
type userRequest struct {
	Name         string         `json:"name"`
	Password     string         `json:"password"`
	PasswordHash *string        `json:"password_hash"`
	Algorithm    string         `json:"hashing_algorithm"`
	Tags         *tags          `json:"tags"`
	Limits       map[string]int `json:"limits"`
}

func (r *userRequest) define(user meta.User) (_ meta.User, err error) {
	user.Name = r.Name
	if r.Tags != nil {
		user.Tags = *r.Tags
	}
	if r.Limits != nil {
		user.Limits = r.Limits
	}
	switch {
	case r.Password != "" && r.PasswordHash != nil && *r.PasswordHash != "":
		return user, badRequest("give a password or a password_hash, not both")
	case r.Password != "":
		user.PasswordHash = password.Hash(r.Password)
		user.Algorithm = password.SHA256
	case r.PasswordHash != nil:
		user.PasswordHash, err = base64.StdEncoding.DecodeString(*r.PasswordHash)
		if err != nil {
			return user, badRequest("password_hash is not base64")
		}
		user.Algorithm = r.Algorithm
	}
	user.Algorithm, err = password.NormalizeAlgorithm(user.Algorithm)
	if err != nil {
		return user, badRequest("%v", err)
	}
	return user, nil
}

func putUser(c *call) (any, error) {
	var body userRequest
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	body.Name = c.names["user"]
	c.server.editing.Lock()
	defer c.server.editing.Unlock()
	user, existed := lookup(c, c.namedUser)
	user, err := body.define(user)
	if err != nil {
		return nil, err
	}
	return c.put(user, existed)
}

func (s *Server) deleteUsers(c *call) (any, error) {
	var body struct{ Users []string }
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	s.editing.Lock()
	defer s.editing.Unlock()
	for _, name := range body.Users {
		if _, err := s.broker.Remove(meta.User{Name: name}); err != nil {
			return nil, err
		}
	}
	return noContent, nil
}
