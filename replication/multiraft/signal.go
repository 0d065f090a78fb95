package multiraft

import "sync/atomic"

// signal wakes all who wait for something to happen. The zero value is ready, and
// it is safe for concurrent use. While nobody waits, notify costs one load.
type signal struct {
	waiting atomic.Pointer[chan struct{}]
}

// next returns a channel that the next notify closes. A waiter takes it before
// it looks at what it waits for, so that it misses no change.
func (s *signal) next() <-chan struct{} {
	for {
		if waiting := s.waiting.Load(); waiting != nil {
			return *waiting
		}
		s.waiting.CompareAndSwap(nil, new(make(chan struct{})))
	}
}

func (s *signal) notify() {
	if s.waiting.Load() == nil {
		return
	}
	if waiting := s.waiting.Swap(nil); waiting != nil {
		close(*waiting)
	}
}
