package queue

import (
	"cmp"
	"slices"
	"sync"
)

// Join merges the outcomes of the parts of a batch that went different ways.
type Join struct {
	mu      sync.Mutex
	waiting int
	refused []int
	err     error
	done    func(refused []int, err error)
}

// NewJoin returns one that calls done when so many parts have finished. done gets
// the messages that any part refused, in order, and the first error.
func NewJoin(parts int, done func(refused []int, err error)) *Join {
	return &Join{waiting: parts, done: done}
}

// Add expects one more part. Some other must not have finished yet.
func (j *Join) Add() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting++
}

// Finish takes the outcome of one part.
func (j *Join) Finish(refused []int, err error) {
	j.mu.Lock()
	j.waiting--
	j.refused = append(j.refused, refused...)
	j.err = cmp.Or(j.err, err)
	last := j.waiting == 0
	j.mu.Unlock()
	if last {
		slices.Sort(j.refused)
		j.done(slices.Compact(j.refused), j.err)
	}
}
