package msgstore

import (
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"path/filepath"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// Giving space back takes space: a record of the acknowledgements, a checkpoint,
// a pack of the survivors. Leaving room free does not secure it, since another
// program may fill the disk. So the store keeps that room allocated, in files
// that hold nothing, and gives it up only for such work.
//
// The reserve has one large piece, for GC's output, and a few small ones. There
// are two ways to use a piece:
//
//   - Rename it and write over it. The space is never free, so nobody can take
//     it meanwhile, and the file that GC frees becomes a piece in the same way.
//   - Remove it, and repeat the write that failed. That is the only way to make
//     an existing file longer, or to write where the file system copies on write.
//
// What the reserve lacks is charged to the budget, so no publisher gets space
// before it is whole again. The pieces outlast a stop, so that the store starts
// on a full disk. Release 0.1 takes them for unfinished files, and removes them.

const (
	largePiece  = 0
	smallPieces = 4
	// leastReserve is wanted with even the smallest segments, since a file
	// system's own bookkeeping takes room too.
	leastReserve = 1 << 20
)

// reserve is guarded by the budget's lock.
type reserve struct {
	pieces [1 + smallPieces]piece
	// freed is GC's count of freed bytes at the last refill.
	freed int64
	// open is false before Recover, after Close and in a read-only store.
	open bool
}

// piece is a file of the reserve, which is missing if its size is zero.
type piece struct{ size, wanted int64 }

func pieceName(i int) string { return fmt.Sprint("reserve-", i, unfinishedSuffix) }

func (s *Store) piecePath(i int) string { return filepath.Join(s.files.dir, pieceName(i)) }

func (r *reserve) totals() (allocated, target int64) {
	for _, p := range r.pieces {
		allocated += min(p.size, p.wanted)
		target += p.wanted
	}
	return allocated, target
}

// inherit reports whether entry is a piece that an earlier run left, and counts it.
func (r *reserve) inherit(entry disk.Entry) bool {
	if filepath.Ext(entry.Name) != unfinishedSuffix {
		return false
	}
	for i := range r.pieces {
		if entry.Name == pieceName(i) {
			r.pieces[i].size = entry.Size
			return true
		}
	}
	return false
}

// sizeReserve aims for two segments, as far as KeepFree covers them beside the
// log's next one. The small pieces must also hold two copies of a checkpoint.
func (s *Store) sizeReserve(checkpointSize int64) {
	segment := s.options.SegmentSize
	covered := max(s.options.KeepFree-segment, segment) - segment/marginShare
	total := min(max(2*segment, leastReserve), covered)
	large := max(min(segment, total/2), MinSegmentSize)
	// A power of two, so that the pieces seldom change.
	forCheckpoints := int64(1) << bits.Len64(uint64(2*checkpointSize))
	rest := max(total-large, forCheckpoints, MinSegmentSize)
	count := min(rest/MinSegmentSize, smallPieces)

	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	pieces := &s.budget.reserve.pieces
	for i := range pieces {
		switch {
		case i == largePiece:
			pieces[i].wanted = large
		case int64(i) <= count:
			pieces[i].wanted = rest / count
		default:
			pieces[i].wanted = 0
		}
	}
}

// openReserve takes over the pieces that load found.
func (s *Store) openReserve() {
	s.budget.copiesOnWrite.Store(s.fs.CopiesOnWrite(s.files.dir))
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	r := &s.budget.reserve
	r.open = true
	for i, p := range r.pieces {
		if p.size > 0 {
			_ = s.resizePiece(i, p.size) // a copy of the directory may have made it sparse
		}
	}
}

func (s *Store) closeReserve() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	s.budget.reserve.open = false
}

// refillReserve brings the pieces to their sizes, as far as there is room.
func (s *Store) refillReserve() {
	b := &s.budget
	r := &s.budget.reserve
	b.mu.Lock()
	defer b.mu.Unlock()
	// btrfs reports freed space only after its next commit, which asking for it brings about.
	freed := s.counters.freed.Load()
	unreported := b.copiesOnWrite.Load() && freed != r.freed
	r.freed = freed
	for i := len(r.pieces) - 1; i >= 0 && r.open; i-- {
		p := r.pieces[i]
		if p.size == p.wanted {
			continue
		}
		if p.size > p.wanted || unreported {
			if err := s.resizePiece(i, p.wanted); err == nil {
				continue
			}
		}
		free, err := s.fs.Free(s.files.dir)
		size := min(p.size+free-b.promised, p.wanted)
		if err == nil && size > p.size && size >= MinSegmentSize {
			_ = s.resizePiece(i, size) // the next refill tries again
		}
	}
}

// resizePiece needs the budget's lock.
func (s *Store) resizePiece(i int, size int64) error {
	if size == 0 {
		return s.removePiece(i)
	}
	// Not s.fs, which would wait for a descriptor under the lock.
	f, err := s.options.FS.Edit(s.piecePath(i))
	if err != nil {
		return err
	}
	p := &s.budget.reserve.pieces[i]
	if size < p.size {
		err = f.Truncate(size)
	} else {
		err = disk.Occupy(f, size)
		if err != nil {
			_ = f.Truncate(p.size) // it may have got a part, which nobody would count
		}
	}
	if err == nil {
		p.size = size
	}
	return errors.Join(err, f.Close())
}

// removePiece needs the budget's lock.
func (s *Store) removePiece(i int) error {
	err := s.fs.Remove(s.piecePath(i))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.budget.reserve.pieces[i].size = 0
	return nil
}

// WithReserve runs op, and again after giving up each piece of the store's
// reserve for as long as op finds the disk full. It is for a write on the same
// disk without which no space could be given back, and which is safe to repeat.
// It may be called with or without the Writer.
func (s *Store) WithReserve(op func() error) error {
	for {
		err := op()
		if !disk.IsFull(err) || s.Err() != nil {
			return err
		}
		if !s.releasePiece() {
			return err
		}
	}
}

// releasePiece removes a piece, the large one last, and reports whether there was one.
func (s *Store) releasePiece() bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	r := &s.budget.reserve
	for i := len(r.pieces) - 1; i >= 0 && r.open; i-- {
		if r.pieces[i].size == 0 {
			continue
		}
		if err := s.removePiece(i); err == nil {
			return true
		}
	}
	return false
}

// takePiece renames the piece that choose picks to path, and returns its size.
// That is zero if choose returns -1, or if writing over a file would not help.
func (s *Store) takePiece(path string, choose func([]piece) int) int64 {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	r := &s.budget.reserve
	i := choose(r.pieces[:])
	if i < 0 || s.budget.copiesOnWrite.Load() {
		return 0
	}
	if err := s.fs.Rename(s.piecePath(i), path); err != nil {
		return 0
	}
	size := r.pieces[i].size
	r.pieces[i].size = 0
	return size
}

// neediestPiece returns the piece that gains most from being replaced by a dead
// file of that size, or -1. It needs the budget's lock.
func (s *Store) neediestPiece(size int64) int {
	neediest := -1
	var most int64
	for i, p := range s.budget.reserve.pieces {
		if gain := min(size, p.wanted) - p.size; gain > most {
			neediest = i
			most = gain
		}
	}
	if size < MinSegmentSize || s.budget.copiesOnWrite.Load() {
		return -1
	}
	return neediest
}

func (s *Store) reserveWants(size int64) bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	return s.neediestPiece(size) >= 0
}

// addToReserve makes a piece of the dead file at path, if the reserve gains by that.
func (s *Store) addToReserve(path string, size int64) bool {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	i := s.neediestPiece(size)
	if i < 0 {
		return false
	}
	if err := s.fs.Rename(path, s.piecePath(i)); err != nil {
		return false
	}
	s.budget.reserve.pieces[i].size = size
	return true
}
