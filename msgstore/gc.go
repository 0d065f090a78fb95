package msgstore

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// checkpoint.go explains what GC may free, and how.

// Collect frees what the last checkpoint holds dead: it deletes, truncates and
// compacts until nothing is worth doing.
func (s *Store) Collect() error {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	defer s.setBehind(false)
	pace := &pacer{store: s, since: time.Now()}
	// Each file is worked on once, so that one which cannot be improved now
	// does not keep the loop going.
	tried := map[*segment]bool{}
	s.resumePostponed()
	// After a pack did not fit, only much smaller ones are tried.
	var full, firstUnreadable error
	most := int64(math.MaxInt64)
	for s.Err() == nil {
		published := s.published.Load()
		if published == nil {
			return nil
		}
		if err := errors.Join(s.deleteDead(), s.dropSpares(false)); err != nil {
			return err
		}
		s.dropCooled(published.position)
		s.refillReserve()
		room := s.roomForPacks(most)
		run, snapshot := s.plan(tried, room)
		if run == nil {
			err := s.trimUnused()
			s.refillReserve()
			return errors.Join(full, firstUnreadable, err, s.retireActive())
		}
		reached, err := s.reclaim(run, min(room.borrowed, s.options.SegmentSize), snapshot, pace)
		// The neighbours of a file that cannot be read are planned again without it.
		unreadable, _ := errors.AsType[*unreadableError](err)
		s.mu.Lock()
		for i, g := range run {
			g.locked = false
			if unreadable != nil {
				tried[g] = unreadable.file == g
			} else {
				tried[g] = i < reached
			}
			s.noteChanged(g)
		}
		s.gc.working = nil
		s.gc.workDone.Broadcast()
		if err == nil && s.published.Load() == published {
			s.discountReused(run)
		}
		s.mu.Unlock()
		switch {
		case unreadable != nil:
			firstUnreadable = cmp.Or(firstUnreadable, err)
		case disk.IsFull(err):
			full = err
			most = s.leastLiveIn(run) / 2
		case err != nil:
			return err
		}
	}
	return s.Err()
}

func (s *Store) resumePostponed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.gc.postponed {
		s.reconsider(g)
	}
	s.gc.postponed = nil
}

// discountReused corrects the measurement of the pack that has replaced run, if
// one has. An owner that uses a Ref again makes released records pass for held
// ones, so a walk finds more than the summary has. They cannot be freed yet, and
// must not make the file look sparse for ever. It needs the Writer, and the
// checkpoint that the compaction went by must still be the published one.
func (s *Store) discountReused(run []*segment) {
	g := s.files.segments[s.files.search(run[0].first)]
	if g != run[0] {
		g.measuredWeight = min(g.measuredWeight, g.checkpointed.weight)
		s.noteChanged(g)
	}
}

// deleteDead removes the files to which nothing refers, now or in the published checkpoint.
func (s *Store) deleteDead() error {
	var dead []*segment
	s.mu.Lock()
	s.refresh()
	s.checkTable()
	for g := s.next(&s.gc.dead); g != nil; g = s.next(&s.gc.dead) {
		s.checkDead(g)
		dead = append(dead, g)
	}
	unused := s.files.remove(dead)
	s.writer.released = nil
	s.mu.Unlock()
	unmap(unused)
	for _, g := range dead {
		s.counters.deleted.Add(1)
		s.counters.freed.Add(g.size.Load())
	}
	return s.dispose(dead)
}

// trimUnused gives back the preallocated space that full segments did not use.
// No reader looks there, so it waits for none.
func (s *Store) trimUnused() error {
	s.mu.Lock()
	var slack []*segment
	for _, g := range s.gc.slack {
		g.gc.slack = false
		if s.files.has(g) && s.hasSlack(g) {
			slack = append(slack, g)
		}
	}
	s.gc.slack = nil
	s.mu.Unlock()
	var failure error
	for _, g := range slack {
		oldSize := g.size.Swap(g.used.Load())
		failure = cmp.Or(failure, s.truncate(g, oldSize))
	}
	return failure
}

// truncate cuts g's file, which was of oldSize, down to g.size.
func (s *Store) truncate(g *segment, oldSize int64) error {
	s.mu.Lock()
	s.noteChanged(g)
	s.mu.Unlock()
	s.counters.truncated.Add(1)
	s.counters.freed.Add(oldSize - g.size.Load())
	return s.edit(s.files.path(g), func(f disk.File) error { return f.Truncate(g.size.Load()) })
}

// reclaim measures the files of a planned run, and does what then seems best.
// The plan went by the least that each file may hold, so the run ends where it passes limit.
// It returns how many files it has dealt with, at least one. The rest need a new plan.
func (s *Store) reclaim(run []*segment, limit int64, snapshot Snapshot, pace *pacer) (reached int, err error) {
	var live int64
	for i, g := range run {
		s.mu.Lock()
		exact := g.fanout <= 1 && g.measuredPrefixes == 0 // unshared records weigh what they take
		planned := g.leastLive(g.checkpointed.weight)
		s.mu.Unlock()
		if exact && (len(run) > 1 || g.packed) {
			live += planned
			if i > 0 && live > limit {
				return i, s.compactIfUseful(run[:i], snapshot, pace)
			}
			continue
		}
		found, err := s.measure(g, snapshot, pace)
		if err != nil {
			return len(run), err
		}
		s.mu.Lock()
		g.setMeasured(found)
		s.reconsider(g)
		worthwhile := s.sparse(g, found.live) || s.wantsCompression(g) || s.small(g)
		if !worthwhile {
			g.sparseSince = time.Time{}
		}
		s.mu.Unlock()
		live += found.live
		if !worthwhile {
			return i + 1, s.compactIfUseful(run[:i], snapshot, pace)
		}
		if i > 0 && live > limit {
			return i, s.compactIfUseful(run[:i], snapshot, pace)
		}
		if len(run) == 1 && s.hasDeadTail(g, found) {
			oldSize := g.size.Load()
			if s.files.shrink(g, found.end) { // or else a reader is in it
				return 1, s.truncate(g, oldSize)
			}
		}
	}
	return len(run), s.compactIfUseful(run, snapshot, pace)
}

// hasDeadTail reports whether cutting g after its last live record, which copies
// nothing, would free more than half of it and leave the rest dense.
func (s *Store) hasDeadTail(g *segment, found measurement) bool {
	if g.packed || g.damage.found.Load() || found.end == 0 {
		return false
	}
	freesHalf := found.end < g.used.Load()/2
	restIsDense := float64(found.live) >= s.options.GCThreshold*float64(found.end)
	return freesHalf && restIsDense
}

// compactIfUseful compacts run, unless it is one file that a rewrite would not improve.
func (s *Store) compactIfUseful(run []*segment, snapshot Snapshot, pace *pacer) error {
	s.mu.Lock()
	useful := len(run) > 1 || slices.ContainsFunc(run, func(g *segment) bool {
		return s.sparse(g, g.leastLive(g.checkpointed.weight)) || s.wantsCompression(g)
	})
	s.mu.Unlock()
	if !useful {
		return nil
	}
	return s.compact(run, snapshot, pace)
}

func (s *Store) setBehind(behind bool) {
	wasBehind := s.collectBehind.Swap(behind)
	if wasBehind && !behind {
		s.wakeThrottled()
	}
}

func (s *Store) runCollector() {
	s.makeSpares()
	ticker := time.NewTicker(time.Second) // the files' timers run out without any checkpoint
	defer ticker.Stop()
	var reported string
	for {
		select {
		case <-s.collectWanted:
		case <-ticker.C:
		case <-s.closing:
			return
		}
		err := s.Collect()
		switch {
		case s.Err() != nil || errors.Is(err, ErrClosed):
			return
		case err == nil:
			reported = ""
		case err.Error() != reported:
			reported = err.Error()
			s.options.Logger.Warn("GC failed, and will try again", "error", err)
		}
	}
}
