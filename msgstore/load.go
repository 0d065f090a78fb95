package msgstore

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// load reads the checkpoint and matches it with the files that exist. It opens
// no segment, so its cost does not grow with the bytes stored.
func (s *Store) load() error {
	c, unusable, err := s.checkpoints.read()
	if err != nil {
		return err
	}
	leftovers, err := s.listSegments()
	if err != nil {
		return err
	}
	if !s.options.ReadOnly {
		s.openReserve()
	}
	switch {
	case c == nil && len(s.files.segments) > 0:
		return fmt.Errorf("both copies of the checkpoint in %s are missing or %w", s.dir, ErrDamaged)
	case c == nil:
		var secret [8]byte
		_, _ = rand.Read(secret[:]) // it never fails
		// Clean, so that recovery writes it before any segment exists.
		c = &checkpoint{salt: salt(le.Uint64(secret[:])), position: addressOf(1, segmentHeaderSize), clean: true}
	default:
		for _, path := range unusable {
			s.options.Logger.Warn("one copy of the checkpoint is torn, damaged or missing; using the other", "file", path)
		}
		if err := s.syncInherited(leftovers); err != nil {
			return err
		}
	}
	s.loaded = c
	s.salt = c.salt
	const summarySize = 24 // roughly, as a checkpoint saves it
	s.sizeReserve(int64(len(c.state) + summarySize*len(c.segments)))
	return s.restoreSummaries(c.segments)
}

// listSegments fills the file table, and returns the paths of what a crash
// left behind: unfinished packs, and files that a pack has replaced.
func (s *Store) listSegments() (leftovers []string, err error) {
	entries, err := s.fs.List(s.files.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []*segment
	for _, entry := range entries {
		if s.budget.reserve.inherit(entry) {
			continue
		}
		g := segmentNamed(entry.Name)
		emptyPack := g != nil && g.packed && entry.Size == 0
		switch {
		case strings.HasSuffix(entry.Name, unfinishedSuffix) || emptyPack:
			leftovers = append(leftovers, filepath.Join(s.files.dir, entry.Name))
		case g != nil:
			g.size.Store(entry.Size)
			found = append(found, g)
		}
	}
	// Of files that overlap, the widest is the newest, and a pack is newer
	// than a segment; ".pack" files sort first by name.
	slices.SortFunc(found, func(a, b *segment) int {
		order := cmp.Or(cmp.Compare(a.first, b.first), cmp.Compare(b.last, a.last))
		if order != 0 {
			return order
		}
		return cmp.Compare(a.name(), b.name())
	})
	var covered uint64
	for _, g := range found {
		if g.first <= covered {
			leftovers = append(leftovers, s.files.path(g))
			continue
		}
		s.files.segments = append(s.files.segments, g)
		s.noteChanged(g)
		covered = g.last
	}
	return leftovers, nil
}

// syncInherited syncs what a killed process may have left only in the page
// cache, since this one is about to rely on it, then removes the leftovers.
func (s *Store) syncInherited(leftovers []string) error {
	if s.options.ReadOnly {
		return nil
	}
	err := s.edit(s.checkpoints.path(s.checkpoints.trusted), func(f disk.File) error {
		size, err := f.Size()
		if err != nil {
			return err
		}
		if err := s.rewrite(f, 0, size); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.dir); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.files.dir); err != nil {
		return err
	}
	leftovers, err = s.loadDamageMarkers(leftovers)
	if err != nil {
		return err
	}
	for _, path := range leftovers {
		if err := s.fs.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// edit runs change on the file at path, and draws on the reserve if the disk is full.
func (s *Store) edit(path string, change func(disk.File) error) error {
	f, err := disk.RetryEditing(s.fs, s.drawOnReserve).Edit(path)
	if err != nil {
		return err
	}
	return errors.Join(change(f), f.Close())
}

// restoreSummaries gives each file its summary. A pack that GC wrote after the
// checkpoint gets the sum of those of the files that it replaced.
func (s *Store) restoreSummaries(saved []savedSegment) error {
	for i := range saved {
		was := &saved[i]
		g := s.files.find(was.first)
		if g == nil || !g.covers(was.last) || was.packed && !g.packed {
			if was.refs == 0 { // a crash can even bring back the segment of a pack that has died
				continue
			}
			missing := segment{first: was.first, last: was.last, packed: was.packed}
			return fmt.Errorf("the store is %w: %s is missing, with %d references in it", ErrDamaged, s.files.path(&missing), was.refs)
		}
		g.add(&was.summary)
		samePack := was.packed && was.first == g.first && was.last == g.last && was.size == g.size.Load()
		if !g.packed {
			g.used.Store(min(was.used, g.size.Load()))
		} else if samePack {
			g.used.Store(was.used)
			g.compression = was.compression
		}
	}
	for _, g := range s.files.segments {
		if g.packed && g.used.Load() == 0 {
			if err := s.describePack(g); err != nil {
				return err
			}
		}
	}
	return nil
}
