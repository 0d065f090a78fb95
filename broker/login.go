package broker

import (
	"github.com/siltmq/siltmq/internal/core/access"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// Authenticate is how every front end logs a client in. It asks the built-in
// users and then Config.Sources. It is no part of the stable API.
func (b *Broker) Authenticate(c access.Credentials) (access.Principal, error) {
	p, err := b.logins.Authenticate(c)
	return p, withKind(Refused, err)
}

// Reauthenticate reports why a principal that a front end has kept between
// requests must log in again. It is no part of the stable API.
func (b *Broker) Reauthenticate(p access.Principal, loopback bool) error {
	return withKind(Refused, b.logins.Recheck(p, loopback))
}

// Login checks a password, and takes as long for an unknown user as for a known
// one. loopback says that the client is on this machine.
func (b *Broker) Login(name, secret string, loopback bool) (meta.User, error) {
	return b.userFor(access.Credentials{Name: name, Secret: secret, Loopback: loopback})
}

// Identify is Login for a user who has proved their name another way.
func (b *Broker) Identify(name string, loopback bool) (meta.User, error) {
	return b.userFor(access.Credentials{Name: name, Verified: true, Loopback: loopback})
}

func (b *Broker) userFor(c access.Credentials) (meta.User, error) {
	p, err := b.Authenticate(c)
	if err != nil {
		return meta.User{}, err
	}
	if user, builtIn := b.users.User(p.Name); builtIn {
		return user, nil
	}
	return meta.User{Name: p.Name, Tags: p.Tags(), Limits: p.Limits()}, nil
}
