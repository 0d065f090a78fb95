// Package access says who a client is and what it may do.
//
// An [Authenticator] turns [Credentials] into a [Principal] by asking each
// [Source] in order. The first is always the built-in table, [Users]. Every
// front end logs in this way, and every check of a right or a tag asks the Principal.
//
// # Invariants
//
//  1. Whatever is not granted is refused. The zero Principal may do nothing, and
//     a pattern that does not compile matches nothing.
//  2. A built-in user's Principal holds no copy of its grants, so it sees a
//     change of tags, limits or permissions at once.
//  3. No other Source can give out a built-in user's name, or the empty name that
//     stands for the node itself. Connections and links belong to a user by name.
//  4. A check takes no lock, reads no clock and allocates nothing. So it is for
//     the holder of a Principal to act on its expiry.
//
// The package has no goroutines and does no I/O. All of it is safe for concurrent use.
package access

import (
	"slices"
	"time"
)

// Principal is someone who has logged in.
type Principal struct {
	Name string
	// Expires is when the login ends, or zero if it does not.
	Expires time.Time
	Grants  Grants

	trusted bool
}

// Grants are a Principal's tags, limits and rules. They are asked at every
// check, by any goroutine, and must answer from memory. Publishers remember the
// exchanges that they may write to until the definitions next change, so a
// Source that takes rights away must do it by expiry.
type Grants interface {
	Tags() []string
	// Limits has the bounds on the user's connections and channels, by name.
	Limits() map[string]int
	// Names returns the rules for a vhost's queues and exchanges, or nil if the vhost is closed to the user.
	Names(vhost string) *Rules
	// Topics returns the rules for the keys of a topic exchange, or nil if any key will do.
	Topics(vhost, exchange string) *Rules
}

// Trusted returns the Principal of the node itself, which has no name and may do anything.
func Trusted() Principal { return Principal{trusted: true} }

// IsTrusted reports whether p came from Trusted.
func (p *Principal) IsTrusted() bool { return p.trusted }

// IsBuiltIn reports whether p came from Users.
func (p *Principal) IsBuiltIn() bool {
	_, is := p.Grants.(*account)
	return is
}

// HasExpired reports whether the login has ended by now.
func (p *Principal) HasExpired(now time.Time) bool {
	return !p.Expires.IsZero() && !now.Before(p.Expires)
}

// Tags returns p's tags, which must not be modified.
func (p *Principal) Tags() []string {
	if p.Grants == nil {
		return nil
	}
	return p.Grants.Tags()
}

// Limits returns p's limits, which must not be modified.
func (p *Principal) Limits() map[string]int {
	if p.Grants == nil {
		return nil
	}
	return p.Grants.Limits()
}

// MayEnter reports whether p may connect to a vhost.
func (p *Principal) MayEnter(vhost string) bool {
	return p.trusted || p.Grants != nil && p.Grants.Names(vhost) != nil
}

// May reports whether p has a right on the queue or exchange of that name.
func (p *Principal) May(right Right, vhost, name string) bool {
	if p.Grants == nil {
		return p.trusted
	}
	rules := p.Grants.Names(vhost)
	return rules != nil && rules[right].Allows(name)
}

// TopicRule returns what limits p's routing keys on a topic exchange, or nil if
// nothing does. It comes on top of the right on the exchange itself.
func (p *Principal) TopicRule(right Right, vhost, exchange string) *Rule {
	if p.Grants == nil {
		return nil
	}
	rules := p.Grants.Topics(vhost, exchange)
	if rules == nil || rules[right].all {
		return nil
	}
	return &rules[right]
}

// MayImpersonate reports whether p may publish under another's name. Being an
// administrator is not enough.
func (p *Principal) MayImpersonate() bool {
	return p.trusted || slices.Contains(p.Tags(), "impersonator")
}

// Role is a tag that opens a part of the management interface.
type Role string

// The roles.
const (
	Management    Role = "management"
	Policymaker   Role = "policymaker"
	Monitoring    Role = "monitoring"
	Administrator Role = "administrator"
)

// includes reports whether whoever has r has other too.
func (r Role) includes(other Role) bool {
	switch r {
	case other, Administrator:
		return true
	case Policymaker, Monitoring:
		return other == Management
	}
	return false
}

// Is reports whether p has a role. Administrators have all, and each of the
// others includes Management.
func (p *Principal) Is(role Role) bool {
	return p.trusted || slices.ContainsFunc(p.Tags(), func(tag string) bool { return Role(tag).includes(role) })
}
