package forward

import (
	"context"
	"errors"

	"github.com/siltmq/siltmq/internal/base/budget"
	"github.com/siltmq/siltmq/internal/base/invariant"
)

// ErrUnpaid asks the caller to give its Charge back, wait for the Round's Cost, and try again.
var ErrUnpaid = errors.New("the memory for messages on their way between queues is in use")

// Charge is one goroutine's share of a Pool. Work that is larger than the Pool
// pays with all of it, and so goes alone.
type Charge struct {
	Pool *budget.Pool
	held int64
}

// Cover raises the charge to cost, if that needs no wait.
func (c *Charge) Cover(cost int64) bool {
	more := min(cost, c.Pool.Limit()) - c.held
	if more <= 0 {
		return true
	}
	if !c.Pool.TryAcquire(more) {
		return false
	}
	c.held += more
	return true
}

// Await waits for cost, behind those who asked earlier. Nothing may be held, here or by any caller.
func (c *Charge) Await(ctx context.Context, cost int64) error {
	if invariant.Enabled && c.held != 0 {
		invariant.Failf("waiting for memory while holding %d bytes", c.held)
	}
	cost = min(cost, c.Pool.Limit())
	if err := c.Pool.Acquire(ctx, cost); err != nil {
		return err
	}
	c.held = cost
	return nil
}

// Lower gives back what is held beyond cost.
func (c *Charge) Lower(cost int64) {
	if c.held > cost {
		c.Pool.Release(c.held - cost)
		c.held = cost
	}
}

// Release gives all back.
func (c *Charge) Release() { c.Lower(0) }
