package msgstore

import (
	"errors"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// packRoom is the room on the disk for GC's output, in live bytes.
type packRoom struct {
	// ordinary leaves the reserve alone.
	ordinary int64
	// borrowed may be written for sparse neighbours, and utmost for one sparse file.
	borrowed, utmost int64
}

// packSize allows for the addresses and the table that a pack adds, unless its records are tiny.
func packSize(live int64) int64 { return live + live/16 }

// roomForPacks measures the disk, and allows no run more than most live bytes.
func (s *Store) roomForPacks(most int64) packRoom {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	p, err := s.space()
	if err != nil { // the write will tell
		return packRoom{ordinary: most, borrowed: most, utmost: most}
	}
	liveIn := func(size int64) int64 { return min(max(size-size/17, 0), most) } // undoes packSize
	room := packRoom{ordinary: liveIn(p.available()), utmost: liveIn(p.Unused())}
	room.borrowed = max(room.ordinary, liveIn(s.budget.reserve.pieces[largePiece].size))
	return room
}

// leastLiveIn returns the fewest bytes that a pack of run would keep.
func (s *Store) leastLiveIn(run []*segment) (live int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range run {
		live += g.leastLive(g.checkpointed.weight)
	}
	return live
}

// packFile is a pack that is being written from its start to its end.
type packFile struct {
	disk.File
	store *Store
	// size is what the file had before, if it was a piece of the reserve.
	size, written int64
	// borrows is set if the disk was short when the pack began. One that is surprised
	// by a full disk fails instead, and is then written into the large piece.
	borrows bool
}

// createPack returns a file for the pack of run, from the reserve if need be.
func (s *Store) createPack(path string, run []*segment) (_ disk.File, err error) {
	need := packSize(s.leastLiveIn(run))
	f := &packFile{store: s}
	if p, err := s.Space(); err == nil && (p.available() < need || p.Headroom() < 0) {
		f.borrows = true
		f.size = s.takePiece(path, func(pieces []piece) int {
			if pieces[largePiece].size == 0 {
				return -1
			}
			return largePiece
		})
	}
	open := s.fs.Create
	if f.size > 0 {
		open = s.fs.Edit
	}
	err = f.retry(func() error {
		f.File, err = open(path)
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (f *packFile) retry(op func() error) error {
	if f.borrows {
		return f.store.WithReserve(op)
	}
	return op()
}

func (f *packFile) WriteAt(p []byte, offset int64) (n int, err error) {
	err = f.retry(func() error {
		n, err = f.File.WriteAt(p, offset)
		return err
	})
	f.written = offset + int64(n)
	return n, err
}

// Close cuts off what is left of a piece, since a pack's table is found from its end.
func (f *packFile) Close() (err error) {
	if f.size > f.written {
		err = f.Truncate(f.written)
		if err == nil {
			err = f.Sync()
		}
	}
	return errors.Join(err, f.File.Close())
}

// retireActive ends the segment that is being written, if it is mostly dead and
// its room would end a shortage or go to the reserve. GC cannot free that one,
// and writers who wait for room would never fill it.
func (s *Store) retireActive() error {
	p, err := s.Space()
	if err != nil || p.Headroom() >= 0 {
		return nil //nolint:nilerr // without a measure there is no shortage to end
	}
	s.lockAlone()
	w := &s.writer
	retire := false
	if g := w.active; g != nil {
		mostlyDead := g.refs == 0 || s.sparse(g, g.likelyLive())
		endsShortage := p.Headroom()+g.size.Load()-g.likelyLive() >= 0
		refillsReserve := p.Reserve < p.ReserveTarget && !w.vital
		retire = mostlyDead && (endsShortage || refillsReserve)
	}
	if retire {
		w.active = nil
		w.file = nil
		w.dirty = true
		s.syncer.endActive()
	}
	s.unlockAlone()
	if !retire {
		return nil
	}
	return s.syncFiles() // which closes the file, or else removing it would free nothing
}
