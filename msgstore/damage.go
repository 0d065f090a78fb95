package msgstore

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// GC never deletes, cuts short or writes over a file in which anyone has met
// damage, since a person may yet get more out of it. When GC is done with it, it
// moves to damaged/. Until then an empty marker there, named after the file,
// carries the knowledge over restarts. The marker is made before the reader
// learns of the damage, and so before any record can be released because of it.

const (
	damagedDir   = "damaged"
	markerSuffix = ".in-use"
)

// fileDamage is what is known of the damage in one file.
type fileDamage struct {
	found atomic.Bool

	// mu is a leaf that is held while the marker changes.
	mu sync.Mutex
	// gone says that the file's name is free, or another file's.
	gone bool

	// carved stands in for a pack's broken table. It outlasts the pack's
	// mappings, since making it takes a pass over the whole file.
	carving sync.Mutex
	carved  *packTable
}

func (s *Store) damagedPath(name string) string { return filepath.Join(s.dir, damagedDir, name) }

func (s *Store) markerPath(g *segment) string { return s.damagedPath(g.name() + markerSuffix) }

// damaged notes damage in the pinned file, and returns it as an error.
func (r *Reader) damaged(addr Address, reason string) error {
	r.store.noteDamage(r.pinned.segment, reason)
	return &DamageError{Addr: addr, Reason: reason}
}

func (s *Store) noteMended(g *segment, addr Address, what string) {
	s.reportMended(addr, what)
	s.noteDamage(g, "it has a wrong byte")
}

// noteDamage is for wrong bytes only, not for a record that GC may have freed.
func (s *Store) noteDamage(g *segment, reason string) {
	d := &g.damage
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gone {
		return
	}
	known := d.found.Swap(true)
	if known || s.options.ReadOnly {
		return
	}
	s.options.Logger.Warn("a file of the log is damaged, and will be set aside instead of deleted", "file", s.files.path(g), "reason", reason)
	if err := s.writeMarker(g); err != nil {
		s.options.Logger.Warn("could not mark a damaged file, so a restart forgets that it is", "error", err)
	}
}

func (s *Store) writeMarker(g *segment) error {
	if err := s.fs.MkdirAll(s.damagedPath("")); err != nil {
		return err
	}
	if err := s.edit(s.markerPath(g), func(disk.File) error { return nil }); err != nil {
		return err
	}
	return s.fs.SyncDir(s.damagedPath(""))
}

// loadDamageMarkers reads the markers at start-up. It sets aside the marked files
// among the leftovers, and returns the others.
func (s *Store) loadDamageMarkers(leftovers []string) ([]string, error) {
	entries, err := s.fs.List(s.damagedPath(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	kept := 0
	for _, entry := range entries {
		name, isMarker := strings.CutSuffix(entry.Name, markerSuffix)
		named := segmentNamed(name)
		if !isMarker || named == nil {
			kept++
			continue
		}
		if g := s.files.find(named.first); g != nil && g.name() == name {
			g.damage.found.Store(true)
		} else if i := slices.Index(leftovers, s.files.path(named)); i >= 0 {
			leftovers = slices.Delete(leftovers, i, i+1)
			if err := s.setAside(named); err != nil {
				return nil, err
			}
		} else {
			_ = s.fs.Remove(s.markerPath(named)) // the next start tries again
		}
	}
	if kept > 0 {
		s.options.Logger.Warn("damaged files were set aside earlier; delete them once they are of no use", "directory", s.damagedPath(""), "files", kept)
	}
	return leftovers, nil
}

// markGone notes that g's name is about to be free, or another file's. It reports
// whether g is damaged, which does not change after that.
func (g *segment) markGone() (damaged bool) {
	g.damage.mu.Lock()
	defer g.damage.mu.Unlock()
	g.damage.gone = true
	return g.damage.found.Load()
}

// setAside moves a file that has left the table to damaged/. After an error it
// stays where it is, with its marker, until the next start.
func (s *Store) setAside(g *segment) error {
	to, err := s.asidePath(g)
	if err != nil {
		return err
	}
	if err := s.fs.Rename(s.files.path(g), to); err != nil {
		return err
	}
	// A crash must not bring the file back without its marker.
	if err := errors.Join(s.fs.SyncDir(s.damagedPath("")), s.fs.SyncDir(s.files.dir)); err != nil {
		return s.fail(err)
	}
	s.noteSetAside(g, to)
	return nil
}

// copyAside is for a pack that is about to be replaced under its own name,
// where moving it would leave a moment with neither the old nor the new one.
// It returns the copy's path even if it fails halfway.
func (s *Store) copyAside(g *segment) (to string, err error) {
	to, err = s.asidePath(g)
	if err != nil {
		return "", err
	}
	from, err := s.fs.Open(s.files.path(g))
	if err != nil {
		return "", err
	}
	defer func() { _ = from.Close() }()
	err = s.edit(to, func(f disk.File) error {
		if _, err := io.Copy(io.NewOffsetWriter(f, 0), io.NewSectionReader(from, 0, g.size.Load())); err != nil {
			return err
		}
		return f.Sync()
	})
	if err != nil {
		return to, err
	}
	return to, s.fs.SyncDir(s.damagedPath(""))
}

// asidePath returns a path in damaged/ that is not taken.
func (s *Store) asidePath(g *segment) (string, error) {
	if err := s.fs.MkdirAll(s.damagedPath("")); err != nil {
		return "", err
	}
	entries, err := s.fs.List(s.damagedPath(""))
	isTaken := func(name string) bool {
		return slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == name })
	}
	name := g.name()
	for n := 2; isTaken(name); n++ {
		name = fmt.Sprintf("%s.%d", g.name(), n)
	}
	return s.damagedPath(name), err
}

func (s *Store) noteSetAside(g *segment, path string) {
	_ = s.fs.Remove(s.markerPath(g)) // if it stays, at worst a sound file is set aside too
	s.counters.setAside.Add(1)
	s.options.Logger.Warn("set a damaged file aside; the store no longer needs it", "file", path)
}
