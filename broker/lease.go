package broker

import (
	"errors"
	"time"

	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

// replicatedLog is a meta.Log that other nodes change too, so that this node's
// tables may be out of date. They are not while it holds a lease: then they have
// every change that was answered on any node. So whatever is routed, declared or
// deleted by the tables waits for a lease first.
type replicatedLog interface {
	HoldsLease() bool
	// AwaitLease gives up when cancel is closed or limit has passed.
	AwaitLease(cancel <-chan struct{}, limit time.Duration) bool
	// AwaitSpread waits until every node with a lease has all that this one has.
	AwaitSpread() error
	// AwaitDeclared comes before AwaitSpread for a queue, whose declaration may bypass the log.
	AwaitDeclared(def meta.Queue) error
	// Conditional reports whether every node honours marks.
	Conditional() bool
	// Left is closed when the node stops following the log, which is before its clients are gone.
	Left() <-chan struct{}
}

// undecided is the error of a change that may still take effect.
type undecided interface {
	error
	// Decided is closed once the change has been applied, or never will be.
	Decided() <-chan struct{}
}

const (
	outOfTouch = "out of touch with a majority of its cluster"
	// leaseTimeout is how long a request waits for a lease.
	leaseTimeout = 10 * time.Second
)

var errNoLease = errors.New("this node is " + outOfTouch)

func (b *Broker) holdsLease() bool { return b.replicated == nil || b.replicated.HoldsLease() }

func (b *Broker) awaitLease(cancel <-chan struct{}) error {
	if b.replicated == nil || b.replicated.AwaitLease(cancel, leaseTimeout) {
		return nil
	}
	select {
	case <-cancel:
		return queue.ErrCancelled
	default:
		return errNoLease
	}
}

func (b *Broker) awaitSpread() error {
	if b.replicated == nil {
		return nil
	}
	return b.replicated.AwaitSpread()
}

// whenDecided runs then once the change that ended with err can have no further
// effect. If that takes a wait, it runs in the background, unless the Broker has closed.
func (b *Broker) whenDecided(err error, then func()) {
	change, isUndecided := errors.AsType[undecided](err)
	if !isUndecided {
		then()
		return
	}
	select {
	case <-change.Decided():
		then()
		return
	default:
	}
	go func() {
		select {
		case <-change.Decided():
			b.unlessClosed(then)
		case <-b.closed:
		}
	}()
}
