package budget

import (
	"context"
	"math"
	"sync/atomic"
)

// Allowance is a part of a budget that nobody queues for, because clients may
// keep it for as long as they like. Whoever finds it used up does without: takes
// a smaller buffer, spills to disk, or refuses. A nil Allowance has no limit.
type Allowance struct {
	limit int64
	used  atomic.Int64
	// released is closed by the next Release. It is nil while nobody is in AwaitRoom.
	released atomic.Pointer[chan struct{}]
}

// NewAllowance returns an Allowance.
func NewAllowance(limit int64) *Allowance { return &Allowance{limit: limit} }

// TryCharge charges n if the total stays within ceiling. That is Limit, or less
// for those who must leave some to others.
func (a *Allowance) TryCharge(n, ceiling int64) bool {
	if a == nil {
		return true
	}
	for used := a.used.Load(); used+n <= ceiling; used = a.used.Load() {
		if a.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
	return false
}

// Charge charges n even past the limit.
func (a *Allowance) Charge(n int64) {
	if a != nil {
		a.used.Add(n)
	}
}

// Release gives a charge back.
func (a *Allowance) Release(n int64) {
	if a == nil {
		return
	}
	a.used.Add(-n)
	if released := a.released.Load(); released != nil && a.released.CompareAndSwap(released, nil) {
		close(*released)
	}
}

// AwaitRoom waits until the Allowance is not spent, or until ctx ends. It
// reserves nothing. Clients may never release what they hold, so ctx needs a deadline.
func (a *Allowance) AwaitRoom(ctx context.Context) error {
	for a.Spent() {
		released := a.released.Load()
		if released == nil {
			signal := make(chan struct{})
			a.released.CompareAndSwap(nil, &signal)
			continue
		}
		if !a.Spent() { // A Release came before the signal was in place.
			break
		}
		select {
		case <-*released:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Limit returns how much should be charged at most.
func (a *Allowance) Limit() int64 {
	if a == nil {
		return math.MaxInt64
	}
	return a.limit
}

// Used returns what is charged now.
func (a *Allowance) Used() int64 {
	if a == nil {
		return 0
	}
	return a.used.Load()
}

// Spent reports whether the limit is reached.
func (a *Allowance) Spent() bool { return a.Used() >= a.Limit() }
