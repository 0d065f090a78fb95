package msgstore

import "github.com/siltmq/siltmq/internal/base/invariant"

// These checks need the Writer, and do nothing in a release build.

// auditedFiles bounds the stores in which a check may pass over all files.
const auditedFiles = 256

func (g *segment) checkSummary() {
	if invariant.Enabled && (g.volatileRefs < 0 || g.refs < g.volatileRefs) {
		invariant.Failf("%s has %d references, of which %d are volatile", g.name(), g.refs, g.volatileRefs)
	}
}

// checkReplaceable holds before GC deletes or rewrites g.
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

// checkDead holds before GC deletes g.
func (s *Store) checkDead(g *segment) {
	s.checkReplaceable(g)
	if invariant.Enabled && (g.refs != 0 || g.checkpointed.refs != 0) {
		invariant.Failf("GC took %s for dead, with %d references now and %d in the checkpoint", g.name(), g.refs, g.checkpointed.refs)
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
