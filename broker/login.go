package broker

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Login checks a password, and takes as long for an unknown user as for a known
// one. loopback says that the client is on this machine.
func (b *Broker) Login(name, secret string, loopback bool) (meta.User, error) {
	b.mu.RLock()
	user := b.users[name]
	b.mu.RUnlock()
	if !password.Matches(user.Algorithm, user.PasswordHash, secret) {
		return meta.User{}, errorf(Refused, "user '%s' gave invalid credentials", name)
	}
	return b.Identify(name, loopback)
}

// Identify is Login for a user who has proved their name another way.
func (b *Broker) Identify(name string, loopback bool) (meta.User, error) {
	b.mu.RLock()
	user, ok := b.users[name]
	b.mu.RUnlock()
	switch {
	case !ok:
		return meta.User{}, errorf(Refused, "user '%s' does not exist", name)
	case !loopback && slices.Contains(b.config.LoopbackUsers, name):
		return meta.User{}, errorf(Refused, "user '%s' can only connect via localhost", name)
	}
	return user, nil
}
