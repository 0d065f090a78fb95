package cluster

import (
	"math"
	"sync"
	"time"
)

// forever is a time limit that is never reached.
const forever = time.Duration(math.MaxInt64)

// notifier wakes any number of goroutines. Its zero value is ready for use.
type notifier struct {
	mu sync.Mutex
	// next is nil while nobody waits.
	next chan struct{}
}

// subscribe returns a channel that the next notify closes. A waiter must
// subscribe before it checks its condition, or it could miss a change.
func (n *notifier) subscribe() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.next == nil {
		n.next = make(chan struct{})
	}
	return n.next
}

func (n *notifier) notify() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.next != nil {
		close(n.next)
		n.next = nil
	}
}

// await waits for a condition on the leases, the definitions or the connections.
// It returns false if cancel is closed, limit passes or the cluster closes first.
func (c *Cluster) await(condition func() bool, cancel <-chan struct{}, limit time.Duration) bool {
	if condition() {
		return true
	}
	timeout := time.NewTimer(limit)
	defer timeout.Stop()
	// Leases and grants end by themselves, and nothing announces that.
	expiry := time.NewTimer(forever)
	defer expiry.Stop()
	for {
		changed := c.changes.subscribe()
		expiry.Reset(c.leases.untilNextExpiry())
		if condition() {
			return true
		}
		select {
		case <-changed:
		case <-expiry.C:
		case <-cancel:
			return false
		case <-timeout.C:
			return false
		case <-c.life.Done():
			return false
		}
	}
}

// pause reports whether the cluster is still open after a while.
func (c *Cluster) pause(d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-c.life.Done():
		return false
	}
}

// repeat runs step on a goroutine of its own, with a pause before each round, until the cluster closes.
func (c *Cluster) repeat(period time.Duration, step func()) {
	c.running.Go(func() {
		for c.pause(period) {
			step()
		}
	})
}
