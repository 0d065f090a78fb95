package access

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Users is the built-in Source: the users and permissions in the definitions.
// The zero value is empty.
type Users struct {
	users  table[string, meta.User]
	names  table[scope, Rules]
	topics table[scope, Rules]
}

// scope is what a permission is for. Only a topic permission has an exchange.
type scope struct{ user, vhost, exchange string }

// table is a map whose readers take no lock. Its values never change.
type table[K comparable, V any] struct{ entries sync.Map }

func (t *table[K, V]) get(key K) *V {
	entry, _ := t.entries.Load(key)
	value, _ := entry.(*V)
	return value
}

// prepare returns what gives a key its value, or deletes it.
func (t *table[K, V]) prepare(key K, deleted bool, build func() *V) (install func()) {
	if deleted {
		return func() { t.entries.Delete(key) }
	}
	value := build()
	return func() { t.entries.Store(key, value) }
}

// Prepare returns what makes a change to a user, a permission or a topic
// permission take effect. It compiles the patterns first, so that install is
// quick enough to run under a lock that publishers need.
func (u *Users) Prepare(change meta.Change) (install func()) {
	switch def := change.Object.(type) {
	case meta.User:
		return u.users.prepare(def.Name, change.Deleted, func() *meta.User { return &def })
	case meta.Permission:
		key := scope{user: def.User, vhost: def.VHost}
		return u.names.prepare(key, change.Deleted, func() *Rules { return NameRules(def) })
	case meta.TopicPermission:
		key := scope{user: def.User, vhost: def.VHost, exchange: def.Exchange}
		return u.topics.prepare(key, change.Deleted, func() *Rules { return TopicRules(def) })
	}
	return func() {}
}

// User returns a user's definition, if there is one.
func (u *Users) User(name string) (def meta.User, found bool) {
	if user := u.users.get(name); user != nil {
		return *user, true
	}
	return meta.User{}, false
}

// Count returns the number of users. It visits them all.
func (u *Users) Count() (n int) {
	for range u.users.entries.Range {
		n++
	}
	return n
}

// Authenticate implements Source. It takes as long for an unknown user as for a known one.
func (u *Users) Authenticate(c Credentials) (Principal, error) {
	user, found := u.User(c.Name)
	if !c.Verified && !password.Matches(user.Algorithm, user.PasswordHash, c.Secret) {
		return Principal{}, fmt.Errorf("user '%s' gave invalid credentials", c.Name)
	}
	if !found {
		return Principal{}, fmt.Errorf("user '%s' does not exist", c.Name)
	}
	return u.principal(c.Name, user.PasswordHash), nil
}

// Principal returns that of a user who need not prove anything, such as the
// author of a shovel. If there is no such user, it may do nothing.
func (u *Users) Principal(name string) Principal {
	user, _ := u.User(name)
	return u.principal(name, user.PasswordHash)
}

func (u *Users) principal(name string, passwordHash []byte) Principal {
	return Principal{Name: name, Grants: &account{users: u, name: name, passwordHash: passwordHash}}
}

// account is the Grants of a built-in user, as they stand at each call.
type account struct {
	users *Users
	name  string
	// passwordHash is the one that the user had at the login.
	passwordHash []byte
}

func (a *account) Tags() []string {
	user, _ := a.users.User(a.name)
	return user.Tags
}

func (a *account) Limits() map[string]int {
	user, _ := a.users.User(a.name)
	return user.Limits
}

func (a *account) Names(vhost string) *Rules {
	return a.users.names.get(scope{user: a.name, vhost: vhost})
}

func (a *account) Topics(vhost, exchange string) *Rules {
	return a.users.topics.get(scope{user: a.name, vhost: vhost, exchange: exchange})
}

// isCurrent reports whether the user is still there, with the same password.
func (a *account) isCurrent() bool {
	user, found := a.users.User(a.name)
	return found && bytes.Equal(user.PasswordHash, a.passwordHash)
}
