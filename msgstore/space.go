package msgstore

import (
	"io/fs"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// The disk has one budget. Its free space goes, in this order, to:
//
//  1. the reserve, as far as that is short of its size (see reserve.go);
//  2. what has been promised and does not yet show on the disk;
//  3. a margin for the small files of others, such as the index's;
//  4. new segments, which Writer.Reserve starts while any is left;
//  5. TakeKeptRoom, which leaves the log one segment more;
//  6. TakeRoom, and a broker's publishers, which also leave Options.KeepFree.
//
// The reserve is the part of KeepFree that the store has really allocated, so
// having one does not make the disk count as full any sooner.

// marginShare is how many margins go into a segment.
const marginShare = 8

type diskBudget struct {
	// copiesOnWrite says that overwriting a file takes free space.
	copiesOnWrite atomic.Bool

	// mu is held from measuring the disk to charging it, so that two writers
	// cannot both count on the same free bytes, and while the reserve changes.
	mu       sync.Mutex
	promised int64
	reserve  reserve
}

// Space is the budget of the store's disk at one moment, in bytes.
type Space struct {
	// Free is what the file system reports, and Promised the part of that which
	// has been set aside and not yet written.
	Free, Promised int64
	// Reserve is allocated for the work that gives space back. It is below
	// ReserveTarget while some is in use and the disk has no room to replace it.
	Reserve, ReserveTarget int64
	// Limit is the least that Unused should be: Options.KeepFree, or what the
	// store needs to start a segment if that is more.
	Limit int64

	margin, segment int64
}

// Unused is the space that holds no data and is promised to nobody.
func (p Space) Unused() int64 { return p.Free - p.Promised + p.Reserve }

// Headroom is negative when those who add data should wait.
func (p Space) Headroom() int64 { return p.Unused() - p.Limit }

// ForLog is negative when the log cannot start a segment. It is never below Headroom.
func (p Space) ForLog() int64 { return p.available() - p.segment }

// available may be taken without harm to the reserve.
func (p Space) available() int64 { return p.Unused() - p.ReserveTarget - p.margin }

// Space measures the disk. It may be called with or without the Writer.
func (s *Store) Space() (Space, error) {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.space()
}

// space needs the budget's lock.
func (s *Store) space() (p Space, err error) {
	b := &s.budget
	p.Promised = b.promised
	p.segment = s.options.SegmentSize
	p.margin = p.segment / marginShare
	p.Reserve, p.ReserveTarget = b.reserve.totals()
	p.Limit = max(s.options.KeepFree, p.ReserveTarget+p.margin+p.segment)
	p.Free, err = s.fs.Free(s.files.dir)
	return p, err
}

// Free returns the room that is left for the log, counting one segment of what
// it keeps back. So Reserve needs two segments' worth to start one.
func (s *Store) Free() (int64, error) {
	p, err := s.Space()
	return max(p.available()+p.segment, 0), err
}

// TakeRoom sets n bytes of the store's disk aside for a file of the caller's,
// if that leaves Options.KeepFree and the store's reserve untouched. Neither the
// log nor another caller gets them until release is called, which may be done
// more than once. Call it as soon as the bytes are allocated, since they count
// twice from then on, or when they are no longer wanted. TakeRoom never waits
// for room, costs a system call, and may be called with or without the Writer.
func (s *Store) TakeRoom(n int64) (release func(), ok bool) { return s.promise(n, Space.Headroom) }

// TakeKeptRoom is TakeRoom for a file of bounded size that matters most when the disk
// is nearly full. It may draw on Options.KeepFree, but leaves the reserve and the log's next segment.
func (s *Store) TakeKeptRoom(n int64) (release func(), ok bool) { return s.promise(n, Space.ForLog) }

// promise sets n bytes aside, if room has as many.
func (s *Store) promise(n int64, room func(Space) int64) (release func(), ok bool) {
	b := &s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	// If the disk cannot be measured, the caller's write will tell.
	if p, err := s.space(); err == nil && room(p) < n {
		return nil, false
	}
	b.promised += n
	return sync.OnceFunc(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.promised -= n
	}), true
}

// mayWrite reports whether n bytes can be written inside a segment. Only a file
// system that copies on write can refuse, and only there is the disk measured.
func (s *Store) mayWrite(n int64, vital bool) bool {
	if !s.budget.copiesOnWrite.Load() {
		return true
	}
	p, err := s.Space()
	return err != nil || n <= p.available() || vital && n <= p.Unused()/2
}

func errNoRoom(path string) error {
	return &fs.PathError{Op: "allocate", Path: path, Err: disk.ErrFull}
}
