package msgstore

import (
	"container/list"
	"path/filepath"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// maxOpening bounds the files that are being mapped at once, each with a descriptor.
const maxOpening = 4

// fileTable finds the file that holds a segment and shares its mapping.
type fileTable struct {
	fs  disk.FS
	dir string
	// unsaved lists the files that changed since the last checkpoint. The Writer guards it.
	unsaved []*segment
	// changed, if set, is told of the same files at once.
	changed func(*segment)

	// opening is held, by file, across the system calls that map one. mu never is.
	opening [maxOpening]sync.Mutex
	// lowering is held while capTimer unmaps, so that close can wait for it. It comes before mu.
	lowering sync.Mutex

	mu sync.Mutex
	// segments is sorted. Changing it takes both the Writer and mu, so either
	// is enough to read it.
	segments []*segment
	// The rest belongs to idle.go.
	idle      list.List // of *mapping, most recently used first
	idleBytes int
	// addedCap is how far the cap is above its minimum. capTimer is nil if it is not.
	addedCap int
	capTimer *time.Timer
	// evictions holds the latest ones, oldest first.
	evictions []eviction
}

// mapping is a mapped file. The last unpin of a retired mapping unmaps it.
type mapping struct {
	disk.Mapping
	segment *segment
	data    []byte
	fetched fetches

	packOnce sync.Once
	pack     *packTable
	packErr  error

	// Guarded by the file table.
	pins    int
	retired bool
	idle    *list.Element
}

func (t *fileTable) path(g *segment) string { return filepath.Join(t.dir, g.name()) }

// search returns the index of the first file that holds segment id or a later one.
func (t *fileTable) search(id uint64) int {
	return sort.Search(len(t.segments), func(i int) bool { return t.segments[i].last >= id })
}

func (t *fileTable) find(id uint64) *segment {
	if i := t.search(id); i < len(t.segments) && t.segments[i].covers(id) {
		return t.segments[i]
	}
	return nil
}

func (t *fileTable) has(g *segment) bool { return t.find(g.first) == g }

// pinFrom pins the first file that holds segment id or a later one, if any does.
func (t *fileTable) pinFrom(id uint64) (*mapping, error) {
	for {
		g, m := t.pinFile(id)
		if g == nil || m != nil {
			return m, nil
		}
		if m, err := t.mapFile(g); m != nil || err != nil {
			return m, err
		}
	}
}

// pinFile keeps GC from cutting or recycling a file, and pins its mapping if it has one.
func (t *fileTable) pinFile(id uint64) (*segment, *mapping) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i := t.search(id)
	if i == len(t.segments) {
		return nil, nil
	}
	g := t.segments[i]
	g.pins++
	return g, t.pinMapping(g)
}

func (t *fileTable) pinMapping(g *segment) *mapping {
	m := g.mapping
	if m != nil {
		t.leaveIdle(m)
		m.pins++
	}
	return m
}

// mapFile gives a pinned file a pinned mapping, or else unpins it. It returns
// nothing at all if GC took the file meanwhile, so that the caller looks again.
func (t *fileTable) mapFile(g *segment) (*mapping, error) {
	opening := &t.opening[g.first%maxOpening]
	opening.Lock()
	defer opening.Unlock()
	t.mu.Lock()
	m := t.pinMapping(g)
	t.mu.Unlock()
	if m != nil {
		return m, nil
	}

	m, err := t.open(g)
	t.mu.Lock()
	current := t.has(g)
	if current && err == nil {
		g.mapping = m
		m.pins = 1
		t.raiseCapFor(m)
		t.mu.Unlock()
		return m, nil
	}
	g.pins--
	t.mu.Unlock()
	if current {
		return nil, err
	}
	if err == nil {
		unmap([]*mapping{m})
	}
	return nil, nil
}

func (t *fileTable) open(g *segment) (*mapping, error) {
	f, err := t.fs.Open(t.path(g))
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	if !g.packed {
		size = min(size, g.size.Load()) // GC may be about to cut the rest off
	}
	m := &mapping{segment: g}
	m.fetched.init(size)
	if size > 0 {
		m.Mapping, err = f.Map(size)
		if err != nil {
			return nil, err
		}
		m.data = m.Bytes()
	}
	return m, nil
}

func (t *fileTable) unpin(m *mapping) {
	var unused []*mapping
	t.mu.Lock()
	m.segment.pins--
	m.pins--
	if m.pins == 0 && m.retired {
		unused = append(unused, m)
	} else if m.pins == 0 {
		t.enterIdle(m)
		unused = t.evict()
	}
	t.mu.Unlock()
	unmap(unused)
}

func (t *fileTable) isPinned(g *segment) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return g.pins > 0
}

// retire detaches g's mapping, and appends it to unused if nobody reads it.
func (t *fileTable) retire(g *segment, unused []*mapping) []*mapping {
	m := g.mapping
	if m == nil {
		return unused
	}
	t.leaveIdle(m)
	g.mapping = nil
	m.retired = true
	if m.pins > 0 {
		return unused
	}
	return append(unused, m)
}

func unmap(unused []*mapping) {
	for _, m := range unused {
		if m.Mapping != nil {
			_ = m.Close() // unmapping a whole, valid mapping cannot fail
		}
	}
}

// replace puts the files in with where old, a run of neighbours, stood. It
// needs the Writer, and returns mappings to unmap once that is released.
func (t *fileTable) replace(old []*segment, with ...*segment) (unused []*mapping) {
	t.mu.Lock()
	defer t.mu.Unlock()
	at := len(t.segments)
	if len(old) > 0 {
		at = t.search(old[0].first)
	}
	for _, g := range old {
		unused = t.retire(g, unused)
		t.noteChanged(g)
	}
	for _, g := range with {
		t.noteChanged(g)
	}
	t.splice(at, at+len(old), with)
	return unused
}

// remove is like replace for any files, in order, with nothing in their place.
func (t *fileTable) remove(dead []*segment) (unused []*mapping) {
	if len(dead) == 0 {
		return nil
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	from := t.search(dead[0].first)
	to := t.search(dead[len(dead)-1].first) + 1
	kept := slices.DeleteFunc(t.segments[from:to], func(g *segment) bool {
		if g != dead[0] {
			return false
		}
		unused = t.retire(g, unused)
		dead = dead[1:]
		t.noteChanged(g)
		return true
	})
	t.splice(from+len(kept), to, nil)
	return unused
}

// splice is slices.Replace, but closes a gap from its shorter side, since
// files mostly die at the old end.
func (t *fileTable) splice(from, to int, with []*segment) {
	gap := to - from - len(with)
	if gap <= 0 || from > len(t.segments)-to {
		t.segments = slices.Replace(t.segments, from, to, with...)
		return
	}
	copy(t.segments[from+gap:], with)
	copy(t.segments[gap:], t.segments[:from])
	clear(t.segments[:gap])
	t.segments = t.segments[gap:]
}

// shrink lowers the size that readers may map, unless one is reading now.
func (t *fileTable) shrink(g *segment, size int64) bool {
	t.mu.Lock()
	if g.pins > 0 {
		t.mu.Unlock()
		return false
	}
	unused := t.retire(g, nil)
	g.size.Store(size)
	g.used.Store(size)
	t.mu.Unlock()
	unmap(unused)
	return true
}

func (t *fileTable) close() {
	t.lowering.Lock()
	defer t.lowering.Unlock()
	var unused []*mapping
	t.mu.Lock()
	t.resetCap()
	for _, g := range t.segments {
		unused = t.retire(g, unused)
	}
	t.mu.Unlock()
	unmap(unused)
}
