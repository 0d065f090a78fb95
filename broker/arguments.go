package broker

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
)

const (
	alternateExchange = "alternate-exchange"

	argQueueType          = "x-queue-type"
	argDeadLetterExchange = "x-dead-letter-exchange"
	argDeadLetterKey      = "x-dead-letter-routing-key"
	argMaxPriority        = "x-max-priority"
	argSingleActive       = "x-single-active-consumer"
	argConsumerTimeout    = "x-consumer-timeout"

	// maxTTL is ten years in milliseconds, as in RabbitMQ.
	maxTTL = 10 * 365 * 24 * 60 * 60 * 1000
)

var overflowModes = []string{"drop-head", "reject-publish", "reject-publish-dlx"}

// queueArguments are the arguments that are checked, and compared when a queue
// is declared again. Any other is kept and ignored.
var queueArguments = []struct {
	name  string
	check func(value any) error
	// only names the one type of queue that takes it, if not all do.
	only string
}{
	{name: "x-expires", check: integerIn(1, maxTTL)},
	{name: "x-message-ttl", check: integerIn(0, maxTTL)},
	{name: argDeadLetterExchange, check: checkString},
	{name: argDeadLetterKey, check: checkString},
	{name: "x-max-length", check: integerIn(0, math.MaxInt64)},
	{name: "x-max-length-bytes", check: integerIn(0, math.MaxInt64)},
	{argMaxPriority, integerIn(0, math.MaxUint8), ClassicType},
	{name: "x-overflow", check: oneOf(overflowModes...)},
	{"x-queue-mode", oneOf("default", "lazy"), ClassicType},
	{"x-queue-version", integerIn(1, 2), ClassicType},
	{name: argSingleActive, check: checkBool},
	{name: "x-queue-leader-locator", check: oneOf("client-local", "balanced", "random", "least-leaders")},
	{"x-dead-letter-strategy", oneOf("at-most-once", "at-least-once"), QuorumType},
	{"x-delivery-limit", integerIn(math.MinInt64, math.MaxInt64), QuorumType},
	{"x-max-in-memory-length", integerIn(0, math.MaxInt64), QuorumType},
	{"x-max-in-memory-bytes", integerIn(0, math.MaxInt64), QuorumType},
	{"x-quorum-initial-group-size", integerIn(1, math.MaxInt32), QuorumType},
	{name: "x-max-age", only: "stream"},
	{name: "x-stream-max-segment-size-bytes", only: "stream"},
	{name: "x-initial-cluster-size", only: "stream"},
}

func wrongType(want string, value any) error {
	return fmt.Errorf("expected %s, got %s", want, wire.TypeName(value))
}

func integerIn(least, most int64) func(any) error {
	return func(value any) error {
		n, ok := wire.Int(value)
		switch {
		case !ok:
			return wrongType("integer", value)
		case n < least:
			return fmt.Errorf("%d is less than %d", n, least)
		case n > most:
			return fmt.Errorf("%d is more than %d", n, most)
		}
		return nil
	}
}

func checkString(value any) error {
	s, ok := value.(string)
	if !ok {
		return wrongType("longstr", value)
	}
	if len(s) > wire.MaxShortString {
		return errors.New("longer than 255 bytes")
	}
	return nil
}

func checkBool(value any) error {
	if _, ok := value.(bool); !ok {
		return wrongType("bool", value)
	}
	return nil
}

func oneOf(allowed ...string) func(any) error {
	return func(value any) error {
		if err := checkString(value); err != nil {
			return err
		}
		if !slices.Contains(allowed, value.(string)) {
			return fmt.Errorf("'%s' is not one of %v", value, allowed)
		}
		return nil
	}
}

func (b *Broker) checkQueueArguments(def meta.Queue) error {
	it := queueIn(def.VHost, def.Name)
	if value, set := def.Arguments[argQueueType]; set {
		if err := checkString(value); err != nil {
			return it.invalidArgument(argQueueType, err)
		}
	}
	if b.config.Types[def.Type] == nil {
		return it.invalidArgument(argQueueType, fmt.Errorf("unsupported queue type '%s'", def.Type))
	}
	if def.Type == QuorumType {
		if err := checkReplicable(def); err != nil {
			return err
		}
	}
	for _, argument := range queueArguments {
		value, set := def.Arguments[argument.name]
		switch {
		case !set:
		case argument.only != "" && argument.only != def.Type:
			return it.invalidArgument(argument.name, fmt.Errorf("%s queues do not take it", def.Type))
		default:
			if err := argument.check(value); err != nil {
				return it.invalidArgument(argument.name, err)
			}
		}
	}
	if def.Arguments[argDeadLetterKey] != nil && def.Arguments[argDeadLetterExchange] == nil {
		return it.invalidArgument(argDeadLetterKey, errors.New("routing_key_but_no_dlx_defined"))
	}
	return nil
}

func checkReplicable(def meta.Queue) error {
	var property string
	switch {
	case def.AutoDelete:
		property = "auto-delete"
	case def.Owner != 0:
		property = "exclusive-owner"
	case !def.Durable:
		property = "non-durable"
	case strings.HasPrefix(def.Name, generatedPrefix):
		property = "server-named"
	default:
		return nil
	}
	return errorf(Invalid, "invalid property '%s' for %v", property, queueIn(def.VHost, def.Name))
}
