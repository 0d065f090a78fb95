package msgstore

import "sync"

// diskBudget holds what has been promised and does not yet show on the disk.
type diskBudget struct {
	// mu is held from measuring the disk to charging it, so that two writers
	// cannot both count on the same free bytes.
	mu      sync.Mutex
	charged int64
}

// TakeRoom sets n bytes of the store's disk aside for a file of the caller's,
// if that leaves Options.KeepFree and the store's reserve untouched. Neither the
// log nor another caller gets them until release is called, which may be done
// more than once. Call it as soon as the bytes are allocated, since they count
// twice from then on, or when they are no longer wanted. TakeRoom never waits
// for room, costs a system call, and may be called with or without the Writer.
func (s *Store) TakeRoom(n int64) (release func(), ok bool) {
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	// If the disk cannot be measured, the caller's write will tell.
	free, err := s.fs.Free(s.files.dir)
	if err == nil && free-b.charged-n < max(s.options.KeepFree, 2*s.options.SegmentSize) {
		return nil, false
	}
	b.charged += n
	return sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.charged -= n
	}), true
}

// Free returns the bytes that are left on the store's disk, less those that
// TakeRoom has set aside. Reserve needs two segments' worth to start one.
func (s *Store) Free() (int64, error) {
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	free, err := s.fs.Free(s.files.dir)
	return max(free-b.charged, 0), err
}
