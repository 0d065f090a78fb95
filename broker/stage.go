package broker

import (
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/core/route"
)

// A stage is what an exchange does beyond matching. It may divert a message before
// that is matched, as a delayed exchange does (delay.go), or choose how the message
// enters its queues and hold its confirm, as a sharded queue's does (sharding.go).
// The router and the updates know only this interface. Its methods need
// Broker.mu, or a pass if they take a router.
type stage interface {
	// divert reports whether the router's message is not to be matched. It may add targets instead.
	divert(r *router, x *exchange) bool
	// entrance returns the way into a queue that the message has matched, or nil for the usual one.
	entrance(r *router, to *Queue) *entrance
	// fixedBindings returns why clients cannot change the bindings, or nil. If they
	// cannot, publishers see each list of changes to them at once.
	fixedBindings(x *exchange) error
	// hasState reports whether follow changes what the router reads, so that publishers must wait for it.
	hasState() bool
	// follow is called after an update has changed x, its bindings or its parameter,
	// or has deleted it. It returns the confirms that need not be held any more.
	follow(b *Broker, x *exchange) (confirms []func())
}

// stageFor returns nil for an exchange that only matches.
func stageFor(def meta.Exchange) stage {
	switch {
	case def.Type == route.DelayedKind:
		return delayStage{}
	case IsSharded(def):
		return new(shardStage)
	}
	return nil
}

// target is a queue that a message reaches, and the way in that it takes.
type target struct {
	*Queue
	// via is nil unless a stage has chosen it.
	via *entrance
}

// entrance is a way into a queue that belongs to one epoch. It never changes.
type entrance struct {
	// queue stands for the queue in a Message.
	queue queue.Queue
	epoch *epoch
	// holdsConfirm says that the confirm waits while the epoch is holding.
	holdsConfirm bool
}

// strictness ranks the ways by which one message reaches one queue.
func (e *entrance) strictness() int {
	switch {
	case e == nil:
		return 0
	case e.holdsConfirm:
		return 2
	}
	return 1
}

// checkBindingsMayChange returns an error if a stage has fixed them.
func (x *exchange) checkBindingsMayChange() error {
	if x.stage == nil {
		return nil
	}
	return x.stage.fixedBindings(x)
}
