package broker

import (
	"fmt"
	"strings"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/policy"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// typeOf returns the type that a declaration names, or else its vhost's default.
// That is not used for a short-lived queue, which it might have to refuse.
func (b *Broker) typeOf(def *meta.Queue, vhostDefault string) string {
	if named, _ := def.Arguments[policy.ArgQueueType].(string); named != "" {
		return named
	}
	if b.config.Types[vhostDefault] != nil && shortLivedProperty(def) == "" {
		return vhostDefault
	}
	return meta.FallbackQueueType
}

// shortLivedProperty names what keeps a queue from being of a type that is DurableOnly, if anything does.
func shortLivedProperty(def *meta.Queue) string {
	switch {
	case def.AutoDelete:
		return "auto-delete"
	case def.Owner != 0:
		return "exclusive-owner"
	case !def.Durable:
		return "non-durable"
	case strings.HasPrefix(def.Name, generatedPrefix):
		return "server-named"
	}
	return ""
}

// checkQueue reports why a queue's type would not take its properties or its arguments.
func (b *Broker) checkQueue(def *meta.Queue) error {
	it := queueIn(def.VHost, def.Name)
	if value, set := def.Arguments[policy.ArgQueueType]; set {
		if err := policy.ShortString(value); err != nil {
			return it.invalidArgument(policy.ArgQueueType, err)
		}
	}
	traits := b.types.Traits(def.Type)
	if traits == nil {
		return it.invalidArgument(policy.ArgQueueType, fmt.Errorf("unsupported queue type '%s'", def.Type))
	}
	if property := shortLivedProperty(def); traits.DurableOnly && property != "" {
		return errorf(Invalid, "invalid property '%s' for %v", property, it)
	}
	if argument, err := b.types.CheckArguments(def); err != nil {
		return it.invalidArgument(argument, err)
	}
	return nil
}

// replicatedType returns the first type by name whose queues outlive a node, if there is one.
func (b *Broker) replicatedType() (name string, found bool) {
	names := b.types.With(func(t *queue.Traits) bool { return t.Replicated })
	if len(names) == 0 {
		return "", false
	}
	return names[0], true
}

// place has the queue's type choose its nodes.
func (b *Broker) place(def meta.Queue) meta.Queue {
	if placer, ok := b.config.Types[def.Type].(queue.Placer); ok {
		placer.Place(&def)
	}
	return def
}
