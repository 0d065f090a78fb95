// Package route matches messages against the bindings of one exchange. A
// delayed exchange only matches here, by its [MatchingKind]: the core makes its
// messages wait.
//
// # Invariants
//
//  1. Match only reads the matcher. Any number of calls may run at once, but none
//     beside Bind or Unbind: the caller's lock sees to that.
//  2. Match allocates nothing once its Message and result slice have warmed up.
//  3. Bindings that do not match cost Match nothing, except on a local random
//     exchange, for the wildcard prefixes that a key does match, and for headers
//     bindings of which a message meets the rarest condition.
//  4. Unbind frees all that Bind allocated.
//
// The package has no goroutines and no locks.
package route

import (
	"errors"
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/wire"
)

// ErrUnknownKind reports an exchange type that has no matcher.
var ErrUnknownKind = errors.New("unknown exchange type")

// Matcher holds an exchange's bindings to destinations of type D.
type Matcher[D comparable] interface {
	// Bind adds a binding that CheckBinding accepts and that is not there yet.
	// It may keep arguments, which must not change afterwards.
	Bind(key string, arguments wire.Table, to D)
	// Unbind removes a binding that Bind added.
	Unbind(key string, arguments wire.Table, to D)
	// Match appends m's destinations to into, in no set order, some perhaps more
	// than once.
	Match(m *Message, into []D) []D
	// KeyOnly reports whether the result depends on the routing key alone.
	KeyOnly() bool
}

// Message is what routing sees of a message. It holds scratch space too, so keep
// one for each goroutine, and set its fields rather than overwriting it whole.
type Message struct {
	Key        []byte
	Properties *wire.Properties // nil means none

	entered map[uint64]struct{} // the parts of a matcher that one Match must visit only once
}

// enter reports whether this is the first visit to a part.
func (m *Message) enter(id uint64) bool {
	if _, again := m.entered[id]; again {
		return false
	}
	if m.entered == nil {
		m.entered = map[uint64]struct{}{}
	}
	m.entered[id] = struct{}{}
	return true
}

// Kinds lists the exchange types that New knows and that are meant for users.
func Kinds() []string {
	return []string{"direct", "fanout", "headers", "topic", RingKind, localRandomKind, modulusKind, randomKind, DelayedKind}
}

// DelayedKind is the type of exchange whose messages may wait before they are matched.
const DelayedKind = "x-delayed-message"

// OwnsQueue reports whether each exchange of a type keeps a queue for its own use.
func OwnsQueue(kind string) bool { return kind == DelayedKind }

// MatchingKind returns the type by which an exchange matches.
func MatchingKind(kind string, arguments wire.Table) string {
	if kind == DelayedKind {
		kind, _ = arguments["x-delayed-type"].(string)
	}
	return kind
}

// PicksOne reports whether exchanges of a type send a message to one
// destination, and so ignore all of its keys but the first.
func PicksOne(kind string) bool {
	return kind == RingKind || kind == localRandomKind || kind == modulusKind || kind == randomKind
}

// New returns an empty matcher for an exchange of the given type and arguments.
// Types that take no arguments ignore them.
func New[D comparable](kind string, arguments wire.Table) (Matcher[D], error) {
	switch kind {
	case "direct":
		return direct[D]{}, nil
	case "fanout":
		return &fanout[D]{}, nil
	case FederationKind:
		downstream, err := parseDownstream(arguments)
		if err != nil {
			return nil, err
		}
		return &federation[D]{downstream: downstream}, nil
	case RingKind:
		r, err := newRing[D](arguments)
		if err != nil {
			return nil, err
		}
		return r, nil
	case modulusKind:
		return &modulus[D]{}, nil
	case randomKind:
		return &random[D]{}, nil
	case localRandomKind:
		return &localRandom[D]{}, nil
	case DelayedKind:
		inner := MatchingKind(kind, arguments)
		if inner == DelayedKind || !slices.Contains(Kinds(), inner) {
			return nil, errors.New("'x-delayed-type' must be an existing exchange type")
		}
		return New[D](inner, arguments)
	case "topic":
		return &topic[D]{}, nil
	case "headers":
		return &headers[D]{index: map[headersSlot[D]][]*headersBinding[D]{}}, nil
	}
	return nil, fmt.Errorf("%w %q", ErrUnknownKind, kind)
}

// CheckBinding reports why an exchange of the given type cannot take a binding
// with the given key and arguments.
func CheckBinding(kind, key string, arguments wire.Table) (err error) {
	switch kind {
	case "headers":
		_, err = parseMode(arguments)
	case RingKind:
		_, err = parseWeight(key)
	case localRandomKind:
		if key != "" {
			err = fmt.Errorf("the binding key must be empty for an exchange of type %s, not %q", kind, key)
		}
	}
	return err
}
