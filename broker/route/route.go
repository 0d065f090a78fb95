// Package route matches messages against the bindings of an exchange.
// It holds the public names of internal/core/route, where they are documented.
package route

import (
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/route"
)

// The types.
type (
	Downstream            = route.Downstream
	Matcher[D comparable] = route.Matcher[D]
	Message               = route.Message
)

// The constants.
const (
	DelayedKind    = route.DelayedKind
	FederationKind = route.FederationKind
	MaxWeight      = route.MaxWeight
	ReceivedFrom   = route.ReceivedFrom
	RingKind       = route.RingKind
)

// The errors.
var (
	ErrUnknownKind = route.ErrUnknownKind
)

// HashArguments returns a hash on which tables that are wire.Equal agree, for
// finding one binding among many that differ only in their arguments. It is zero
// for an empty table, and otherwise differs from one process to the next.
func HashArguments(arguments wire.Table) uint64 {
	return route.HashArguments(arguments)
}

// HasText reports whether an encoded table has a string field with that value.
func HasText(fields []byte, name, value string) bool {
	return route.HasText(fields, name, value)
}

// CheckRoom reports why a matcher is too full for a binding that CheckBinding
// accepts. Only a ring can be. Bind does not enforce this, since a binding that
// is stored must be served. Like Match, it only reads.
func CheckRoom[D comparable](m Matcher[D], key string, to D) error {
	return route.CheckRoom(m, key, to)
}

// Shares returns the part of all hashes, from 0 to 1, that each destination of a
// ring receives, and nil for any other matcher. Like Match, it only reads,
// but it visits every point.
func Shares[D comparable](m Matcher[D]) map[D]float64 {
	return route.Shares(m)
}

// Kinds lists the exchange types that New knows and that are meant for users.
func Kinds() []string {
	return route.Kinds()
}

// MatchingKind returns the type by which an exchange matches.
func MatchingKind(kind string, arguments wire.Table) string {
	return route.MatchingKind(kind, arguments)
}

// PicksOne reports whether exchanges of a type send a message to one
// destination, and so heed no key of it but the first.
func PicksOne(kind string) bool {
	return route.PicksOne(kind)
}

// New returns an empty matcher for an exchange of the given type and arguments.
// Types that take no arguments ignore them.
func New[D comparable](kind string, arguments wire.Table) (Matcher[D], error) {
	return route.New[D](kind, arguments)
}

// CheckBinding reports why an exchange of the given type cannot take a binding
// with the given key and arguments.
func CheckBinding(kind, key string, arguments wire.Table) (err error) {
	return route.CheckBinding(kind, key, arguments)
}
