package msgstore

import (
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/invariant"
)

// These checks do nothing in a release build. The numbers are those of the
// invariants in doc.go. A check needs the Writer unless it says otherwise.

// auditedFiles bounds the stores in which a check may pass over all files.
const auditedFiles = 256

// checkPack holds before pack replaces run: every address that led to a file of
// the run will lead to the pack, and no other will (1).
func (s *Store) checkPack(pack *segment, run []*segment) {
	if !invariant.Enabled {
		return
	}
	covered := s.files.segments[s.files.search(pack.first):s.files.search(pack.last+1)]
	if !slices.Equal(covered, run) {
		invariant.Failf("%s was made of %d files, and covers other ones, %d in all", pack.name(), len(run), len(covered))
	}
}

// checkMark holds before a mark is written. One that claimed too much would make a torn write pass for damage (2).
func (w *Writer) checkMark() {
	if invariant.Enabled && w.marked > w.end {
		invariant.Failf("a mark says that the log is synced to %v, and it is flushed to %v", w.marked, w.end)
	}
}

// checkSummary finds a reference that was released twice (3).
func (g *segment) checkSummary() {
	if invariant.Enabled && (g.volatileRefs < 0 || g.refs < g.volatileRefs) {
		invariant.Failf("%s has %d references, of which %d are volatile", g.name(), g.refs, g.volatileRefs)
	}
}

// checkSnapshotPosition holds when a checkpoint takes its snapshot (4).
func (s *Store) checkSnapshotPosition(position Address) {
	if !invariant.Enabled {
		return
	}
	if s.writer.appended {
		invariant.Failf("a checkpoint at %v counts records that were appended and not flushed", position)
	}
	if last := s.published.Load(); last != nil && position < last.position {
		invariant.Failf("a checkpoint at %v follows one at %v", position, last.position)
	}
}

// checkSyncedTo holds before a checkpoint is written (4). It needs no lock.
func (s *Store) checkSyncedTo(position Address) {
	if !invariant.Enabled || position.Offset() == segmentHeaderSize { // that segment has yet to be started
		return
	}
	if synced := s.syncer.position(); synced < position {
		invariant.Failf("a checkpoint at %v is written with the log synced to %v", position, synced)
	}
}

// checkReplaceable holds before GC deletes or rewrites g (5).
func (s *Store) checkReplaceable(g *segment) {
	if !invariant.Enabled {
		return
	}
	if position := s.published.Load().position; g.last >= position.Segment() {
		invariant.Failf("GC took %s, which replay from %v needs", g.name(), position)
	}
	if s.backupPending.overlaps(g) {
		invariant.Failf("GC took %s, which a backup has yet to copy", g.name())
	}
	if !s.files.has(g) {
		invariant.Failf("GC took %s, which has left the table", g.name())
	}
}

// checkDead holds before GC deletes g (3, 5).
func (s *Store) checkDead(g *segment) {
	s.checkReplaceable(g)
	if invariant.Enabled && (g.refs != 0 || g.checkpointed.refs != 0) {
		invariant.Failf("GC took %s for dead, with %d references now and %d in the checkpoint", g.name(), g.refs, g.checkpointed.refs)
	}
	if invariant.Enabled && g.weight != 0 {
		invariant.Failf("%s has no references, and a weight of %d", g.name(), g.weight)
	}
}

// checkAdvance holds before the synced position moves to target (6). It needs y.syncing instead of the Writer.
func (y *syncer) checkAdvance(target Address) {
	if !invariant.Enabled {
		return
	}
	if y.failed {
		invariant.Failf("the log counts as synced to %v after a sync has failed", target)
	}
	if target < y.position() {
		invariant.Failf("the synced position falls from %v to %v", y.position(), target)
	}
}

// checkDisposable holds before g's file is removed or reused (5, 7). It takes the table's lock instead of the Writer.
func (s *Store) checkDisposable(g *segment) {
	if !invariant.Enabled {
		return
	}
	s.files.mu.Lock()
	defer s.files.mu.Unlock()
	if s.files.has(g) {
		invariant.Failf("GC disposes of %s, which readers can still find", g.name())
	}
	if g.damage.found.Load() {
		invariant.Failf("GC disposes of %s, which is damaged", g.name())
	}
}

// checkOrdinaryRoom holds when Reserve has succeeded (8).
func (w *Writer) checkOrdinaryRoom() {
	if invariant.Enabled && w.vital {
		invariant.Failf("ordinary records were given room in %s, which came from the reserve", w.active.name())
	}
}

// checkFailure holds when the store fails itself (9). It needs no lock.
func (s *Store) checkFailure(err error) {
	if invariant.Enabled && disk.IsOutOfDescriptors(err) && s.running.Load() && s.Err() == nil {
		invariant.Failf("a running store fails for lack of descriptors: %v", err)
	}
}

// checkUnchanged looks, in a store of few files, for a change that was not noted.
func (s *Store) checkUnchanged(changes *fileChanges) {
	if !invariant.Enabled || len(s.files.segments) > auditedFiles {
		return
	}
	s.saved.apply(&changes.checkpointPart)
	for _, g := range s.files.segments {
		if was := s.saved[g.first]; was.last != g.last || was.refs != g.refs || was.weight != g.weight {
			invariant.Failf("%s changed markDue from %+v to %+v", g.name(), was, g.save())
		}
	}
	if len(s.saved) != len(s.files.segments) {
		invariant.Failf("a checkpoint has %d files, and the table %d", len(s.saved), len(s.files.segments))
	}
}

// checkTable holds after a refresh. It finds a change that nobody told GC of.
func (s *Store) checkTable() {
	if !invariant.Enabled || len(s.files.segments) > auditedFiles {
		return
	}
	var total Usage
	var covered uint64
	for _, g := range s.files.segments {
		if g.first <= covered || g.last < g.first {
			invariant.Failf("%s follows segment %d in the table", g.name(), covered)
		}
		covered = g.last
		if g.last < s.gc.watermark && g.refs == 0 && g.checkpointed.refs == 0 && g.gc.queue.heap == nil {
			invariant.Failf("%s is dead, and GC does not know", g.name())
		}
		total.add(g.usage(), 1)
	}
	if total != s.gc.usage {
		invariant.Failf("the files add up to %+v, and the running totals to %+v", total, s.gc.usage)
	}
}
