package broker

import (
	"cmp"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/route"
)

func (b *Broker) equivalentQueue(current, received meta.Queue) error {
	it := queueIn(current.VHost, current.Name)
	err := cmp.Or(
		sameField(it, "durable", current.Durable, received.Durable),
		sameField(it, "auto_delete", current.AutoDelete, received.AutoDelete),
		sameField(it, policy.ArgQueueType, current.Type, received.Type),
	)
	if err != nil {
		return err
	}
	for name := range b.types.Compared(current.Type) {
		if err := sameArgument(it, name, current.Arguments, received.Arguments); err != nil {
			return err
		}
	}
	return nil
}

func equivalentExchange(current, received meta.Exchange) error {
	it := exchangeIn(current.VHost, current.Name)
	return cmp.Or(
		sameField(it, "type", current.Type, received.Type),
		sameField(it, "durable", current.Durable, received.Durable),
		sameField(it, "auto_delete", current.AutoDelete, received.AutoDelete),
		sameField(it, "internal", current.Internal, received.Internal),
		sameArgument(it, policy.AlternateExchange, current.Arguments, received.Arguments),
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
