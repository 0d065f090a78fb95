package budget

import (
	"errors"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// The reasons why a Spill has no room just now. Their words go to clients.
var (
	ErrNoDisk       = errors.New("low on disk")
	ErrNoDescriptor = errors.New("low on file descriptors")
)

// Spill hands out nameless files for what does not fit in memory, and charges
// them to the budgets for disk and descriptors.
//
// What a file holds must still be written to the log before the file can go. So
// a file grows only if that leaves room for a copy of the largest one, which can
// then finish and make room for the next.
type Spill struct {
	FS  disk.FS
	Dir string
	// Descriptors and TakeRoom, which is the store's, may be nil for no limit.
	Descriptors *Share
	TakeRoom    func(n int64) (release func(), ok bool)

	bytes atomic.Int64
	// mu is held while a file grows, and while a message is admitted.
	mu sync.Mutex
	// largest is the greatest size of a file since there was none.
	largest int64
	// storing is the size of the messages between BeginStore and its end.
	storing atomic.Int64
}

// BeginStore reports whether the log may take a message of that size, beside those
// that have begun, without going below the disk's limit. A spilled message needs no
// room of its own, since its file frees as much. The room is checked and not
// reserved, since a reservation would keep the log itself from using it.
func (s *Spill) BeginStore(size int64, spilled bool) (end func(), ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	need := s.storing.Load()
	if !spilled {
		need += size
	}
	if s.TakeRoom != nil {
		release, ok := s.TakeRoom(need)
		if !ok {
			return nil, false
		}
		release()
	}
	s.storing.Add(size)
	return func() { s.storing.Add(-size) }, true
}

// Bytes returns the size of all files.
func (s *Spill) Bytes() int64 { return s.bytes.Load() }

// SpillFile is one of a Spill's files. It belongs to one goroutine.
type SpillFile struct {
	disk.File
	spill *Spill
	size  int64
}

// Create returns a file of size bytes. One for new work leaves as much room as
// all files take, so that work that has begun can go on.
func (s *Spill) Create(size int64, begun bool) (*SpillFile, error) {
	if !s.Descriptors.TryAcquire() {
		return nil, ErrNoDescriptor
	}
	file, err := s.FS.Scratch(s.Dir)
	if err != nil {
		s.Descriptors.Release()
		return nil, explainFull(err)
	}
	f := &SpillFile{File: file, spill: s}
	if err := f.grow(size, begun); err != nil {
		f.Discard()
		return nil, err
	}
	return f, nil
}

// Extend makes the file at least size bytes long.
func (f *SpillFile) Extend(size int64) error { return f.grow(size, true) }

func (f *SpillFile) grow(size int64, begun bool) error {
	s := f.spill
	more := size - f.size
	if more <= 0 {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes.Load() == 0 {
		s.largest = 0
	}
	spare := max(s.largest, size)
	if !begun {
		spare = max(spare, s.bytes.Load()+more)
	}
	if s.TakeRoom != nil {
		release, ok := s.TakeRoom(more + spare + s.storing.Load())
		if !ok {
			return ErrNoDisk
		}
		defer release()
	}
	s.bytes.Add(more) // first, so that the disk's gauge never counts it against publishers
	if err := f.Allocate(size); err != nil {
		s.bytes.Add(-more)
		return explainFull(err)
	}
	f.size = size
	s.largest = max(s.largest, size)
	return nil
}

// Discard closes the file, and gives back its room and its descriptor.
func (f *SpillFile) Discard() {
	_ = f.Close() // it has no name, so nothing is left
	f.spill.bytes.Add(-f.size)
	f.spill.Descriptors.Release()
}

func explainFull(err error) error {
	if disk.IsFull(err) {
		return ErrNoDisk
	}
	return err
}
