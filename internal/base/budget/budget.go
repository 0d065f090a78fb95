// Package budget rations a resource that the whole node shares.
//
// Work is charged at its true size before it begins, and gives the charge back
// when it ends. Work that can never fit is refused at once, with the limit named.
//
// There are three kinds. Work waits for a Pool, and does without an Allowance that
// is spent. A Share is one use's part of the node's Descriptors.
//
// # Invariants
//
//  1. The charges of a Pool never add up to more than its limit.
//  2. Those who wait are served in order, so a large charge is not starved.
//  3. Nobody waits for a Pool while holding a charge on it, or two could wait
//     for each other.
//  4. An Allowance makes nobody wait without a deadline, and is exceeded only by a
//     bounded amount for each connection.
//  5. Each Share can always have its own descriptors, whatever the others hold.
//
// The package has no goroutines, and its locks are leaves, except that Spill.mu
// comes before the lock of the store's disk budget.
package budget

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/invariant"
	"golang.org/x/sync/semaphore"
)

// Pool is so much of one resource. A nil Pool has no limit.
type Pool struct {
	name  string
	limit int64
	// largest is the most that Admit lets one piece of work take.
	largest int64
	free    *semaphore.Weighted
	used    atomic.Int64
}

// NewPool returns a Pool. name completes the phrase "the limit of ... for".
func NewPool(name string, limit int64) *Pool {
	return &Pool{name: name, limit: limit, largest: limit, free: semaphore.NewWeighted(limit)}
}

// TooLargeError reports work that needs more than a whole Pool.
type TooLargeError struct {
	Name        string
	Need, Limit int64
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("it needs %d bytes, which is more than the limit of %d for %s", e.Need, e.Limit, e.Name)
}

// Acquire waits until n can be charged, or until ctx ends.
func (p *Pool) Acquire(ctx context.Context, n int64) error {
	if p == nil {
		return nil
	}
	if n > p.limit {
		return &TooLargeError{Name: p.name, Need: n, Limit: p.limit}
	}
	if err := p.free.Acquire(ctx, n); err != nil {
		return err
	}
	p.charge(n)
	return nil
}

// Check returns the error with which Admit would refuse n.
func (p *Pool) Check(n int64) error {
	if n > p.Largest() {
		return &TooLargeError{Name: p.name, Need: n, Limit: p.largest}
	}
	return nil
}

// Largest returns the most that Admit takes.
func (p *Pool) Largest() int64 {
	if p == nil {
		return math.MaxInt64
	}
	return p.largest
}

// Admit is Acquire for work that may be larger than the Pool. That takes all of
// the Pool, and so runs alone.
func (p *Pool) Admit(ctx context.Context, n int64) (release func(), err error) {
	if err := p.Check(n); err != nil {
		return nil, err
	}
	n = min(n, p.Limit())
	if err := p.Acquire(ctx, n); err != nil {
		return nil, err
	}
	return func() { p.Release(n) }, nil
}

// TryAcquire charges n if that needs no wait.
func (p *Pool) TryAcquire(n int64) bool {
	if p == nil {
		return true
	}
	if !p.free.TryAcquire(n) {
		return false
	}
	p.charge(n)
	return true
}

// charge counts what the semaphore has granted.
func (p *Pool) charge(n int64) {
	used := p.used.Add(n)
	if invariant.Enabled && used > p.limit {
		invariant.Failf("%d is charged to the pool for %s, whose limit is %d", used, p.name, p.limit)
	}
}

// Release gives a charge back.
func (p *Pool) Release(n int64) {
	if p == nil {
		return
	}
	p.used.Add(-n)
	p.free.Release(n)
}

// Limit returns the most that can be charged.
func (p *Pool) Limit() int64 {
	if p == nil {
		return math.MaxInt64
	}
	return p.limit
}

// Used returns what is charged now.
func (p *Pool) Used() int64 {
	if p == nil {
		return 0
	}
	return p.used.Load()
}
