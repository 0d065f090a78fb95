package broker

import (
	"math"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// defaultDeliveryLimit is RabbitMQ's, for quorum queues.
const defaultDeliveryLimit = 20

// queueSettings is a queue's arguments and policies, resolved.
type queueSettings struct {
	queue.Settings
	matched matchedPolicies
	policy  AppliedPolicy

	deadLetterExchange string
	// deadLetterKey replaces the message's keys, unless it is nil.
	deadLetterKey []byte
	// atLeastOnce keeps a dead letter until a queue has taken it.
	atLeastOnce bool
	// Zero or less means never.
	expires, consumerTimeout time.Duration
}

// sharedSettingsKey is all that the settings of a queue without arguments depend on.
type sharedSettingsKey struct {
	matched   matchedPolicies
	queueType string
}

// settingsFor is for an update. What it returns must not be modified.
func (b *Broker) settingsFor(v *vhost, def *meta.Queue, matched matchedPolicies) *queueSettings {
	for name := range def.Arguments {
		if name != "x-queue-type" {
			return b.resolveSettings(def, matched)
		}
	}
	key := sharedSettingsKey{matched: matched, queueType: def.Type}
	if v.policies.shared == nil {
		v.policies.shared = map[sharedSettingsKey]*queueSettings{}
	}
	if v.policies.shared[key] == nil {
		v.policies.shared[key] = b.resolveSettings(def, matched)
	}
	return v.policies.shared[key]
}

// resolveSettings follows RabbitMQ: of two limits the lower counts, and otherwise an
// argument beats a policy.
func (b *Broker) resolveSettings(def *meta.Queue, matched matchedPolicies) *queueSettings {
	s := &queueSettings{matched: matched, policy: matched.merge()}
	limit := func(key string) int64 {
		lowest := int64(queue.Unlimited)
		if n, ok := wire.Int(def.Arguments["x-"+key]); ok && n >= 0 {
			lowest = n
		}
		if n, ok := s.policy.Definition[key].(float64); ok && n >= 0 && n < math.MaxInt64 && uint64(n) < uint64(lowest) {
			lowest = int64(n)
		}
		return lowest
	}
	text := func(key string) (string, bool) {
		if value, ok := def.Arguments["x-"+key].(string); ok {
			return value, true
		}
		value, ok := s.policy.Definition[key].(string)
		return value, ok
	}

	s.MessageTTL, s.MaxLength, s.MaxBytes = min(limit("message-ttl"), maxTTL), limit("max-length"), limit("max-length-bytes")
	s.expires = milliseconds(limit("expires"))
	s.consumerTimeout = milliseconds(limit("consumer-timeout"))
	if s.consumerTimeout <= 0 {
		s.consumerTimeout = b.config.Limits.ConsumerTimeout
	}
	overflow, _ := text("overflow")
	s.Overflow = queue.OverflowMode(max(slices.Index(overflowModes, overflow), 0))
	s.deadLetterExchange, s.DeadLetters = text("dead-letter-exchange")
	if key, ok := text("dead-letter-routing-key"); ok {
		s.deadLetterKey = append([]byte{}, key...)
	}
	strategy, _ := text("dead-letter-strategy")
	s.atLeastOnce = def.Type == QuorumType && strategy == "at-least-once" && s.Overflow != queue.DropHead
	_, limitSet := def.Arguments["x-delivery-limit"]
	s.DeliveryLimit = limit("delivery-limit")
	if !limitSet && s.policy.Definition["delivery-limit"] == nil {
		s.DeliveryLimit = defaultDeliveryLimit
	}
	priority, _ := wire.Int(def.Arguments[argMaxPriority])
	s.MaxPriority = uint8(priority)
	s.SingleActiveConsumer, _ = def.Arguments[argSingleActive].(bool)
	return s
}

func milliseconds(n int64) time.Duration { return time.Duration(min(n, maxTTL)) * time.Millisecond }
