package msgstore

import (
	"container/heap"
	"slices"
	"time"
)

const (
	// gracePeriod is how long a segment stays sparse before it is compacted,
	// since most that turn sparse are about to die.
	gracePeriod = 2 * time.Second
	// maxRun bounds the files that one pack replaces.
	maxRun = 32
	// behindSegments is the garbage, beyond the size of the live data, at which
	// GC drops its pacing and throttles writers.
	behindSegments = 32
)

// The predicates below need the Writer.

// hasElapsed reports whether period has passed since then. A Manual store waits for nothing.
func (s *Store) hasElapsed(since time.Time, period time.Duration) bool {
	return s.options.Manual || time.Since(since) >= period
}

// sparse reports whether rewriting g would free enough to be worth it.
func (s *Store) sparse(g *segment, live int64) bool {
	used := g.used.Load()
	return float64(live) < s.options.GCThreshold*float64(used) && used-live >= s.options.SegmentSize/64
}

// small files are merged, so that the number of files follows the live data.
func (s *Store) small(g *segment) bool { return g.used.Load() < s.options.SegmentSize/4 }

func (s *Store) wantsMerging(g *segment) bool {
	return s.small(g) && s.hasElapsed(g.changedAt, gracePeriod)
}

func (s *Store) lacksCompression(g *segment) bool {
	return s.options.Compression != NoCompression && g.compression == NoCompression
}

func (s *Store) wantsCompression(g *segment) bool {
	return s.lacksCompression(g) && s.hasElapsed(g.changedAt, s.options.ColdAfter)
}

// stayedSparse reports whether g has been sparse for the grace period.
func (s *Store) stayedSparse(g *segment) bool {
	return !g.sparseSince.IsZero() && s.hasElapsed(g.sparseSince, gracePeriod)
}

// hasSlack reports whether g left enough of its preallocated space unused to give it back.
func (s *Store) hasSlack(g *segment) bool {
	return !g.packed && !g.damage.found.Load() && g.size.Load()-g.used.Load() > g.size.Load()/16
}

// candidate is a file that may join a run.
type candidate struct {
	*segment
	live int64
	// due files are worth rewriting alone; the others are merely small.
	due bool
}

// plan picks the next run of neighbours to work on and locks them. The snapshot
// is of the checkpoint that it went by: an older one would not know all their owners.
//
// Sparse files go first, since compressing a cold backlog can take hours. Among
// them the oldest does, or the sparsest while the disk is short of room.
func (s *Store) plan(tried map[*segment]bool, room packRoom) ([]*segment, Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &s.gc
	s.refresh()
	s.setBehind(c.garbage > c.usage.LiveBytes+behindSegments*s.options.SegmentSize)
	short := room.ordinary < s.options.SegmentSize
	if short != c.sparsestFirst {
		c.sparsestFirst = short
		heap.Init(&c.sparse)
	}
	run := s.runFrom(&c.sparse, tried, room.utmost, room.borrowed)
	if run == nil && !short {
		run = s.runFrom(&c.lowPriority, tried, room.ordinary, room.ordinary)
	}
	c.working = nil
	for _, file := range run {
		s.checkReplaceable(file.segment)
		c.dequeue(file.segment)
		file.locked = true
		c.working = append(c.working, file.segment)
	}
	return c.working, s.published.Load().snapshot
}

// runFrom returns a run around the first file of queue that is in one. That
// file may have up to alone live bytes, and takes in others up to together.
func (s *Store) runFrom(queue *fileHeap, tried map[*segment]bool, alone, together int64) []candidate {
	for g := s.next(queue); g != nil; g = s.next(queue) {
		seed, ok := s.candidate(g, tried)
		if !ok || seed.live > alone {
			s.gc.postponed = append(s.gc.postponed, g)
			continue
		}
		run := s.withNeighbours(seed, tried, min(together, s.options.SegmentSize))
		run = worthMerging(run, g)
		if run != nil {
			return run
		}
	}
	return nil
}

func (s *Store) candidate(g *segment, tried map[*segment]bool) (c candidate, ok bool) {
	if g.last >= s.gc.watermark || tried[g] || s.backupPending.overlaps(g) {
		return c, false
	}
	c = candidate{segment: g, live: g.leastLive(g.checkpointed.weight), due: s.stayedSparse(g)}
	if s.gc.sparsestFirst { // scarce room is only for what frees some
		return c, c.due
	}
	c.due = c.due || s.wantsCompression(g)
	return c, c.due || s.wantsMerging(g)
}

// withNeighbours extends seed both ways, up to maxRun files and limit live bytes.
func (s *Store) withNeighbours(seed candidate, tried map[*segment]bool, limit int64) []candidate {
	files := s.files.segments
	run := []candidate{seed}
	live := seed.live
	extend := func(from, step, most int) {
		for i := from; i >= 0 && i < len(files) && len(run) < most; i += step {
			c, ok := s.candidate(files[i], tried)
			if !ok || live+c.live > limit {
				return
			}
			run = append(run, c)
			live += c.live
		}
	}
	at := s.files.search(seed.first)
	extend(at-1, -1, maxRun/2)
	slices.Reverse(run)
	extend(at+1, 1, maxRun)
	return run
}

// worthMerging narrows a run to a part that has seed in it, or rejects it. A
// file that is merely small is rewritten only along with as much again, so that
// a growing pack of stragglers is copied a logarithmic number of times.
func worthMerging(run []candidate, seed *segment) []candidate {
	var total int64
	for _, c := range run {
		total += c.live
	}
	i := slices.IndexFunc(run, func(c candidate) bool { return !c.due && c.live > total-c.live })
	switch {
	case i < 0 && (len(run) > 1 || run[0].due):
		return run
	case i < 0 || run[i].segment == seed:
		return nil
	case seed.first < run[i].first:
		return worthMerging(run[:i], seed)
	}
	return worthMerging(run[i+1:], seed)
}
