package policy

import (
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/core/queue"
)

// The names that are also needed outside the table.
const (
	// AlternateExchange is both an exchange's argument and a policy's key.
	AlternateExchange = "alternate-exchange"

	ArgQueueType          = "x-queue-type"
	ArgDeadLetterExchange = "x-dead-letter-exchange"
	argDeadLetterKey      = "x-dead-letter-routing-key"
)

// MaxTTL is ten years in milliseconds, as in RabbitMQ.
const MaxTTL = 10 * 365 * 24 * 60 * 60 * 1000

// setting is something that a queue's argument or a policy can set.
type setting struct {
	// name is the key in a policy. The argument's name is "x-" and this.
	name  string
	check func(value any) error
	// policyCheck, if set, replaces check for a policy's value.
	policyCheck func(value any) error
	argument    argumentScope
	policy      policyScope
	// resolve combines the two values and stores the result. It is nil for a
	// setting that the core does not act on.
	resolve resolver
}

func (s *setting) argumentName() string { return "x-" + s.name }

// argumentScope says which queues take a setting as an argument.
type argumentScope uint8

const (
	// noArgument is treated like any unknown argument: it is kept and ignored.
	noArgument argumentScope = iota
	allTypes
	// listingTypes are those that name the argument in their queue.Traits.
	listingTypes
	// unchecked is read on all types, but is neither checked nor compared. It
	// cannot become stricter, since stored queues may have any value.
	unchecked
)

// policyScope says which policies may have a setting.
type policyScope uint8

const (
	noPolicy policyScope = iota
	ordinaryPolicy
	// anyPolicy includes operator policies, which may only set limits.
	anyPolicy
)

// overflowModes are in the order of the values of queue.OverflowMode.
var overflowModes = []string{"drop-head", "reject-publish", "reject-publish-dlx"}

var nonNegative = IntegerIn(0, math.MaxInt64)

// table holds every setting. Of a declaration's bad arguments, the first in this order is reported.
var table = slices.Concat([]setting{
	{
		name: "expires", check: IntegerIn(1, MaxTTL), argument: allTypes, policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.Expires = Milliseconds(n) }),
	},
	{
		name: "message-ttl", check: IntegerIn(0, MaxTTL), argument: allTypes, policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.MessageTTL = min(n, MaxTTL) }),
	},
	{
		name: "dead-letter-exchange", check: ShortString, argument: allTypes, policy: ordinaryPolicy,
		resolve: argumentFirst(func(r *Resolved, name string) {
			r.DeadLetters = true
			r.DeadLetterExchange = name
		}),
	},
	{
		name: "dead-letter-routing-key", check: ShortString, argument: allTypes, policy: ordinaryPolicy,
		resolve: argumentFirst(func(r *Resolved, key string) { r.DeadLetterKey = append([]byte{}, key...) }),
	},
	{
		name: "max-length", check: nonNegative, argument: allTypes, policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.MaxLength = n }),
	},
	{
		name: "max-length-bytes", check: nonNegative, argument: allTypes, policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.MaxBytes = n }),
	},
	{
		name: "max-priority", check: IntegerIn(0, math.MaxUint8), argument: listingTypes,
		resolve: lower(func(r *Resolved, n int64) { r.MaxPriority = uint8(max(n, 0)) }),
	},
	{
		name: "overflow", check: oneOf(overflowModes...), argument: allTypes, policy: anyPolicy,
		resolve: argumentFirst(func(r *Resolved, mode string) {
			r.Overflow = queue.OverflowMode(max(slices.Index(overflowModes, mode), 0))
		}),
	},
	{name: "queue-mode", check: oneOf("default", "lazy"), argument: listingTypes, policy: ordinaryPolicy},
	{name: "queue-version", check: IntegerIn(1, 2), argument: listingTypes, policy: anyPolicy},
	{
		name: "single-active-consumer", check: boolean, argument: allTypes,
		resolve: argumentFirst(func(r *Resolved, on bool) { r.SingleActiveConsumer = on }),
	},
	{
		name: "queue-leader-locator", check: oneOf("client-local", "balanced", "random", "least-leaders"),
		policyCheck: ShortString, argument: allTypes, policy: ordinaryPolicy,
	},
	{
		name: "dead-letter-strategy", check: oneOf("at-most-once", "at-least-once"), argument: listingTypes, policy: ordinaryPolicy,
		resolve: argumentFirst(func(r *Resolved, strategy string) { r.AtLeastOnce = strategy == "at-least-once" }),
	},
	{
		name: "delivery-limit", check: IntegerIn(math.MinInt64, math.MaxInt64), argument: listingTypes, policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.DeliveryLimit = n }),
	},
	{name: "max-in-memory-length", check: nonNegative, argument: listingTypes, policy: anyPolicy},
	{name: "max-in-memory-bytes", check: nonNegative, argument: listingTypes, policy: anyPolicy},
	{name: "quorum-initial-group-size", check: IntegerIn(1, math.MaxInt32), argument: listingTypes},
	{
		name: "consumer-timeout", check: IntegerIn(0, MaxTTL), argument: unchecked, policy: ordinaryPolicy,
		resolve: lower(func(r *Resolved, n int64) {
			if n > 0 {
				r.ConsumerTimeout = Milliseconds(n)
			}
		}),
	},
	{
		name: "rewind-window", check: IntegerIn(0, MaxTTL), policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.RewindWindow = max(min(n, MaxTTL), 0) }),
	},
	{
		name: "rewind-max-bytes", check: IntegerIn(1, math.MaxInt64), policy: anyPolicy,
		resolve: lower(func(r *Resolved, n int64) { r.RewindBytes = max(n, 0) }),
	},

	// Exchanges and federation read these from the applied policy.
	{name: AlternateExchange, check: ShortString, policy: ordinaryPolicy},
	{name: "federation-upstream", check: ShortString, policy: ordinaryPolicy},
	{name: "federation-upstream-set", check: ShortString, policy: ordinaryPolicy},
}, rabbitSettings)

// policySetting returns the setting that a policy's key names, or nil.
func policySetting(key string) *setting {
	for i := range table {
		if s := &table[i]; s.name == key && s.policy != noPolicy {
			return s
		}
	}
	return nil
}
