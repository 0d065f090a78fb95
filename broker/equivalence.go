package broker

import (
	"cmp"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/route"
)

func equivalentQueue(current, received meta.Queue) error {
	it := queueIn(current.VHost, current.Name)
	err := cmp.Or(
		sameField(it, "durable", current.Durable, received.Durable),
		sameField(it, "auto_delete", current.AutoDelete, received.AutoDelete),
		sameField(it, argQueueType, current.Type, received.Type),
	)
	for _, argument := range queueArguments {
		if err == nil && cmp.Or(argument.only, current.Type) == current.Type {
			err = sameArgument(it, argument.name, current.Arguments, received.Arguments)
		}
	}
	return err
}

func equivalentExchange(current, received meta.Exchange) error {
	it := exchangeIn(current.VHost, current.Name)
	return cmp.Or(
		sameField(it, "type", current.Type, received.Type),
		sameField(it, "durable", current.Durable, received.Durable),
		sameField(it, "auto_delete", current.AutoDelete, received.AutoDelete),
		sameField(it, "internal", current.Internal, received.Internal),
		sameArgument(it, alternateExchange, current.Arguments, received.Arguments),
		sameField(it, "x-delayed-type", route.MatchingKind(current.Type, current.Arguments), route.MatchingKind(received.Type, received.Arguments)),
	)
}

func sameField[T comparable](it resource, name string, current, received T) error {
	if current == received {
		return nil
	}
	return errorf(Invalid, "inequivalent arg '%s' for %v: received '%v' but current is '%v'", name, it, received, current)
}

func sameArgument(it resource, name string, current, received wire.Table) error {
	if wire.Equal(current[name], received[name]) {
		return nil
	}
	describe := func(value, other any) string {
		switch {
		case value == nil:
			return "none"
		case other == nil || wire.TypeName(value) != wire.TypeName(other):
			return fmt.Sprintf("the value '%v' of type '%s'", value, wire.TypeName(value))
		}
		return fmt.Sprintf("'%v'", value)
	}
	return errorf(Invalid, "inequivalent arg '%s' for %v: received %s but current is %s",
		name, it, describe(received[name], current[name]), describe(current[name], received[name]))
}
