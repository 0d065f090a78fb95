package msgstore

import (
	"time"
)

// A checkpoint looks only at the files that changed since the one before. The
// methods here need the Writer.

// noteChanged must be called whenever g enters or leaves the table, or anything
// changes that a checkpoint saves of it.
func (s *Store) noteChanged(g *segment) { s.files.noteChanged(g) }

func (t *fileTable) noteChanged(g *segment) {
	if t.changed != nil {
		t.changed(g)
	}
	if !g.unsaved {
		g.unsaved = true
		t.unsaved = append(t.unsaved, g)
	}
}

// fileChanges is what a checkpoint found changed.
type fileChanges struct {
	checkpointPart
	// noted has every file that changed, even if it has left the table.
	noted []*segment
	// saved[i] is the file that segments[i] was copied from.
	saved []*segment
}

// takeChanges copies the summaries of the changed files, and starts the list afresh.
func (s *Store) takeChanges() *fileChanges {
	changes := &fileChanges{noted: s.files.unsaved}
	s.files.unsaved = nil
	for _, g := range changes.noted {
		g.unsaved = false
		switch current := s.files.find(g.first); {
		case current == g:
			changes.saved = append(changes.saved, g)
			changes.segments = append(changes.segments, g.save())
		case current == nil || current.first != g.first: // or else a pack has taken its key
			changes.removed = append(changes.removed, g.first)
		}
	}
	// Append notes no change, and Release only the first in a row to one file.
	// So have the next Release note its file, and list the active one in advance.
	s.writer.released = nil
	if g := s.writer.active; g != nil {
		s.noteChanged(g)
	}
	s.checkUnchanged(changes)
	return changes
}

// restoreChanges leaves the changes of a failed checkpoint to the next.
func (s *Store) restoreChanges(changes *fileChanges) {
	for _, g := range changes.noted {
		s.noteChanged(g)
	}
}

// noteCheckpointed tells each file what the checkpoint holds of it. GC may have
// merged it into a pack since, which then began with the sum of what its files had.
func (s *Store) noteCheckpointed(changes *fileChanges) {
	now := time.Now()
	for i, was := range changes.saved {
		g := s.files.find(was.first)
		if g == nil {
			continue
		}
		refs := changes.segments[i].refs - was.checkpointed.refs
		weight := changes.segments[i].weight - was.checkpointed.weight
		if weight != 0 || g.changedAt.IsZero() {
			g.changedAt = now
		}
		g.checkpointed.refs += refs
		g.checkpointed.weight += weight
		s.reconsider(g)
	}
}
