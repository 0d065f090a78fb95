package msgstore

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// A log whose records are read and released writes over the same few files, and so the same
// pages. One whose references stay, although nobody will read them soon, would take new pages
// for every segment, which is slower and pushes out what others need. So a segment that has only
// such references gives its pages back, for the next segments to use.

// Cool notes that a reference to the record at addr stays, but is unlikely to be read. It is no part of the stable API.
func (w *Writer) Cool(addr Address) {
	g := w.cooled
	if id := addr.Segment(); g == nil || !g.covers(id) {
		g = w.store.files.find(id)
		if g == nil {
			return
		}
		w.cooled = g
	}
	if g.cooled == 0 {
		w.cooling = append(w.cooling, g)
	}
	g.cooled++
}

// NewestSegment returns the number of the segment that is being written, or zero
// if none has been since the store was opened. It is no part of the stable API.
func (s *Store) NewestSegment() uint64 { return s.newest.Load() }

// dropCooled takes from the page cache the synced segments whose references have all cooled.
func (s *Store) dropCooled(synced Address) {
	var cold []*segment
	s.mu.Lock()
	s.writer.cooling = slices.DeleteFunc(s.writer.cooling, func(g *segment) bool {
		isCold := g.cooled >= g.refs && g.last < synced.Segment()
		if isCold && s.files.has(g) {
			g.uncached = true
			cold = append(cold, g)
		}
		// One that a slower reader keeps warm for long is left to the kernel.
		isDone := isCold || g.last+spareRecency < s.newest.Load()
		if isDone {
			g.cooled = 0
		}
		return isDone
	})
	s.mu.Unlock()
	for _, g := range cold {
		s.files.unmapIdle(g) // mapped pages would stay
		if f, err := s.fs.Open(s.files.path(g)); err == nil {
			disk.DropCache(f)
			_ = f.Close() // it was not written
		}
	}
}

func (t *fileTable) unmapIdle(g *segment) {
	var unused []*mapping
	t.mu.Lock()
	if g.pins == 0 {
		unused = t.retire(g, nil)
	}
	t.mu.Unlock()
	unmap(unused)
}
