package msgstore

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// A spare is the file of a dead segment, kept to be written again. That spares
// the kernel new pages and extents, and the disk a discard, which can hold up
// every sync for milliseconds. Its old records never pass at their new addresses.

const (
	// maxSpareBytes covers what dies between two checkpoints at full speed.
	maxSpareBytes = 3 * checkpointEvery
	maxSpares     = 16
	// Those beyond Options.Spares go when the log has been still for spareIdle, or after spareAge.
	spareIdle = 2 * time.Second
	spareAge  = 5 * time.Second
	// spareRecency leaves out older segments, whose pages would have to be read
	// back before they are written in part.
	spareRecency = 64
)

type spare struct {
	path  string
	since time.Time
}

// spares is guarded by the Writer.
type spares struct {
	files []spare // oldest first
	// end is where GC last saw the log end, and movedAt when that was new.
	end     Address
	movedAt time.Time
}

func (s *Store) sparePath(name string) string {
	return filepath.Join(s.files.dir, "spare-"+name+unfinishedSuffix)
}

func (s *Store) affordsSpares() bool {
	free, err := s.fs.Free(s.files.dir)
	return err == nil && free >= s.options.KeepFree+maxSpares*s.options.SegmentSize
}

// makeSpares fills the first ones with zeros, so that syncs are quick from the
// start. The log does without any that fail.
func (s *Store) makeSpares() {
	for i := 0; i < s.options.Spares && s.affordsSpares(); i++ {
		path := s.sparePath(fmt.Sprint("new-", i))
		if err := s.fillWithZeros(path); err != nil {
			_ = s.fs.Remove(path) // or else start-up does
			return
		}
		s.mu.Lock()
		s.spares.files = append(s.spares.files, spare{path: path, since: time.Now()})
		s.mu.Unlock()
	}
}

func (s *Store) fillWithZeros(path string) (err error) {
	f, err := s.fs.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	// Small writes make small pages in the cache, and small syncs let the log's own pass.
	zeros := make([]byte, 64<<10)
	size := s.options.SegmentSize
	var at int64
	for at < size {
		select {
		case <-s.closing:
			return ErrClosed
		default:
		}
		n, err := f.WriteAt(zeros[:min(size-at, int64(len(zeros)))], at)
		if err != nil {
			return err
		}
		at += int64(n)
		if at%packWriteSize == 0 || at == size {
			if err := f.Sync(); err != nil {
				return err
			}
		}
	}
	return nil
}

// dispose removes files that have left the table, or keeps them for the reserve or as spares.
func (s *Store) dispose(dead []*segment) (failures error) {
	if len(dead) == 0 {
		return nil
	}
	size := s.options.SegmentSize
	s.mu.Lock()
	room := max(min(maxSpares, int(maxSpareBytes/size)), s.options.Spares) - len(s.spares.files)
	s.mu.Unlock()
	if !s.affordsSpares() {
		room = 0
	}
	var kept []spare
	var pieces []disk.Entry
	for _, g := range dead {
		if g.markGone() {
			failures = errors.Join(failures, s.setAside(g))
			continue
		}
		s.checkDisposable(g)
		path := s.files.path(g)
		forReserve := len(pieces) <= smallPieces && s.reserveWants(g.size.Load())
		forLog := len(kept) < room && s.suitsAsSpare(g)
		// A reader that still has it must go on seeing the bytes that it verified.
		if (forReserve || forLog) && !s.files.isPinned(g) {
			to := s.sparePath(fmt.Sprint(g.first))
			if err := s.fs.Rename(path, to); err == nil {
				if forReserve {
					pieces = append(pieces, disk.Entry{Name: to, Size: g.size.Load()})
				} else {
					kept = append(kept, spare{path: to, since: time.Now()})
				}
				continue
			}
		}
		if err := s.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	if len(kept)+len(pieces) == 0 {
		return failures
	}
	// A crash must not bring back an old name with new contents.
	if err := s.syncRenames(); err != nil {
		return err
	}
	for _, file := range pieces {
		if !s.addToReserve(file.Name, file.Size) {
			failures = errors.Join(failures, s.fs.Remove(file.Name))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spares.files = append(s.spares.files, kept...)
	return failures
}

// suitsAsSpare reports whether g has the size of a new segment, and is likely to be in the page cache.
func (s *Store) suitsAsSpare(g *segment) bool {
	recent := g.first >= s.firstOfRun && g.first+spareRecency > s.newest.Load()
	return recent && !g.packed && !g.uncached && g.size.Load() == s.options.SegmentSize
}

// syncRenames makes the new names of files durable before they are written over.
func (s *Store) syncRenames() error {
	if err := s.fs.SyncDir(s.files.dir); err != nil {
		return s.fail(err)
	}
	return nil
}

// dropSpares removes those that the log has no use for, or all.
func (s *Store) dropSpares(all bool) (err error) {
	s.mu.Lock()
	p := &s.spares
	if !all && len(p.files) > 0 {
		all = !s.affordsSpares()
	}
	idle := false
	if p.end != s.writer.end {
		p.end = s.writer.end
		p.movedAt = time.Now()
	} else {
		idle = s.hasElapsed(p.movedAt, spareIdle)
	}
	surplus := len(p.files) - s.options.Spares
	n := 0 // how many of the oldest go
	for n < surplus && (idle || time.Since(p.files[n].since) > spareAge) {
		n++
	}
	if all {
		n = len(p.files)
	}
	unused := slices.Clone(p.files[:n])
	p.files = p.files[n:]
	s.mu.Unlock()
	for _, file := range unused {
		err = errors.Join(err, s.fs.Remove(file.path)) // or else start-up does
	}
	return err
}

// segmentFile is a file that is ready to become a segment.
type segmentFile struct {
	disk.File
	size int64
	// recycled says that it holds old bytes instead of zeros.
	recycled bool
}

// newFile returns a file of that size at path, if the budget has room. It needs the Writer.
func (s *Store) newFile(path string, size int64) (segmentFile, error) {
	// Even writing over a spare takes space, on a file system that copies on write.
	// Others always leave room for an ordinary segment, so only the rest is
	// promised. It counts twice while it is being allocated.
	ordinary := min(size, s.options.SegmentSize)
	release, ok := s.promise(size-ordinary, func(p Space) int64 { return p.available() - ordinary })
	if !ok {
		return segmentFile{}, errNoRoom(path)
	}
	defer release()
	if last := len(s.spares.files) - 1; last >= 0 && size == s.options.SegmentSize {
		from := s.spares.files[last].path
		s.spares.files = s.spares.files[:last]
		if err := s.fs.Rename(from, path); err == nil { // or else someone has tidied it away
			return s.reuseFile(path, size)
		}
	}
	return s.createFile(path, size)
}

func (s *Store) reuseFile(path string, size int64) (segmentFile, error) {
	f, err := s.fs.Edit(path)
	return segmentFile{File: f, size: size, recycled: true}, err
}

func (s *Store) createFile(path string, size int64) (segmentFile, error) {
	f, err := s.fs.Create(path)
	if err != nil {
		return segmentFile{}, err
	}
	if err := f.Allocate(size); err != nil {
		_ = f.Close()
		_ = s.fs.Remove(path) // if it stays, the next roll or start-up empties it
		return segmentFile{}, err
	}
	return segmentFile{File: f, size: size}, nil
}
