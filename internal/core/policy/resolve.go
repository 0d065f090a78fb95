package policy

import (
	"math"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// defaultDeliveryLimit is RabbitMQ's. Only a type that counts returns acts on it.
const defaultDeliveryLimit = 20

// Resolved is what a queue's arguments and policies come to.
type Resolved struct {
	// Settings are for the queue's type. The other fields are for the core.
	queue.Settings
	Matched Matched
	Applied Applied

	DeadLetterExchange string
	// DeadLetterKey replaces the message's keys, unless it is nil.
	DeadLetterKey []byte
	// AtLeastOnce keeps a dead letter until a queue has taken it.
	AtLeastOnce bool
	// Expires is how long the queue may be unused. Zero or less means for ever.
	Expires time.Duration
	// ConsumerTimeout is zero if the node's own applies.
	ConsumerTimeout time.Duration
}

// resolver combines an argument's value with a policy's, and stores the result.
// A value that is not set is nil. It is not called if both are.
type resolver func(r *Resolved, argument, policy any)

// lower takes the lower of two limits. A negative one is no limit, and if
// neither is a limit the result is queue.Unlimited.
func lower(store func(*Resolved, int64)) resolver {
	return func(r *Resolved, argument, policy any) {
		limit := int64(queue.Unlimited)
		if n, isInteger := wire.Int(argument); isInteger && n >= 0 {
			limit = n
		}
		n, isNumber := policy.(float64)
		isLimit := isNumber && n >= 0 && n < math.MaxInt64
		if isLimit && (limit == queue.Unlimited || int64(n) < limit) {
			limit = int64(n)
		}
		store(r, limit)
	}
}

// argumentFirst takes the policy's value only if the queue has none of its own.
func argumentFirst[T any](store func(*Resolved, T)) resolver {
	return func(r *Resolved, argument, policy any) {
		if value, set := argument.(T); set {
			store(r, value)
		} else if value, set := policy.(T); set {
			store(r, value)
		}
	}
}

// sharingKey is all that the settings of a queue without arguments depend on.
type sharingKey struct {
	matched   Matched
	queueType string
}

// Resolve returns the settings of a queue whose type has the given traits.
// Queues without arguments share theirs, since there may be very many.
func (s *Set) Resolve(def *meta.Queue, traits *queue.Traits, matched Matched) *Resolved {
	for name := range def.Arguments {
		if name != ArgQueueType {
			return resolve(def.Arguments, traits, matched)
		}
	}
	key := sharingKey{matched: matched, queueType: def.Type}
	if s.shared == nil {
		s.shared = map[sharingKey]*Resolved{}
	}
	if s.shared[key] == nil {
		s.shared[key] = resolve(nil, traits, matched)
	}
	return s.shared[key]
}

func resolve(arguments wire.Table, traits *queue.Traits, matched Matched) *Resolved {
	r := &Resolved{Settings: queue.NoLimits(), Matched: matched, Applied: matched.Merge()}
	r.DeliveryLimit = defaultDeliveryLimit
	for i := range table {
		s := &table[i]
		if s.resolve == nil {
			continue
		}
		var argument, policy any
		if s.argument != noArgument {
			argument = arguments[s.argumentName()]
		}
		if s.policy != noPolicy {
			policy = r.Applied.Definition[s.name]
		}
		if argument != nil || policy != nil {
			s.resolve(r, argument, policy)
		}
	}
	// Letters that wait would fill a queue that drops its head without bound.
	if !traits.KeepsDeadLetters || r.Overflow == queue.DropHead {
		r.AtLeastOnce = false
	}
	return r
}

// Milliseconds converts a time as clients give it, up to MaxTTL.
func Milliseconds(n int64) time.Duration { return time.Duration(min(n, MaxTTL)) * time.Millisecond }
