package access

import (
	"fmt"
	"slices"
	"time"
)

// Credentials are what a client offers at a login.
type Credentials struct {
	// Secret is a password or a token.
	Name, Secret string
	// Verified says that the client has proved Name another way, such as by a
	// certificate. Secret is then unused.
	Verified bool
	// Loopback says that the client is on this machine.
	Loopback bool
}

// Source is a place that knows users, such as a directory or an issuer of tokens.
type Source interface {
	// Authenticate returns whom the credentials prove the client to be, which need
	// not be their Name. Its error is for the log, and must hold no secret. It is
	// called with no lock held, and may wait for a server if it bounds that wait.
	Authenticate(Credentials) (Principal, error)
}

// Authenticator is the one way to log in.
type Authenticator struct {
	Users *Users
	// Sources are asked in order if Users refuses.
	Sources []Source
	// LoopbackUsers may log in only from this machine.
	LoopbackUsers []string
}

// Authenticate returns the Principal from the first Source that accepts the
// credentials. If none does, the error has the reasons of all.
func (a *Authenticator) Authenticate(c Credentials) (Principal, error) {
	p, refusals := a.Users.Authenticate(c)
	if refusals == nil {
		return a.admit(p, c.Loopback)
	}
	for _, source := range a.Sources {
		p, err := source.Authenticate(c)
		if err == nil {
			return a.admit(p, c.Loopback)
		}
		refusals = fmt.Errorf("%w; %w", refusals, err)
	}
	return Principal{}, refusals
}

func (a *Authenticator) admit(p Principal, loopback bool) (Principal, error) {
	if err := a.Recheck(p, loopback); err != nil {
		return Principal{}, err
	}
	return p, nil
}

// Recheck reports why a login that was kept, as for a browser, no longer holds.
// That of a built-in user ends when the password changes.
func (a *Authenticator) Recheck(p Principal, loopback bool) error {
	builtIn, isBuiltIn := p.Grants.(*account)
	_, nameIsTaken := a.Users.User(p.Name)
	switch {
	case isBuiltIn && !builtIn.isCurrent():
		return fmt.Errorf("user '%s' was deleted, or has another password", p.Name)
	case !isBuiltIn && (nameIsTaken || p.Name == ""):
		return fmt.Errorf("the name '%s' is reserved for the built-in users", p.Name)
	case p.HasExpired(time.Now()):
		return ExpiredError(p.Name)
	case !loopback && slices.Contains(a.LoopbackUsers, p.Name):
		return fmt.Errorf("user '%s' can only connect via localhost", p.Name)
	}
	return nil
}

// ExpiredError says that a user's login has ended.
func ExpiredError(user string) error {
	return fmt.Errorf("the credentials of user '%s' have expired", user)
}
