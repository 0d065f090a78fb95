package msgstore

import (
	"time"

	"github.com/siltmq/siltmq/internal/base/invariant"
)

// A checkpoint looks only at the files that changed since the one before. The
// methods here need the Writer.

// noteChanged follows any change to what a checkpoint saves of g, and its
// entering or leaving the table.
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
	// noted has all those files, and saved the one behind each of the part's segments.
	noted, saved []*segment
}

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
	// Appending and releasing note a file only when they come to it.
	s.writer.released = nil
	if g := s.writer.active; g != nil {
		s.noteChanged(g)
	}
	if invariant.Enabled {
		s.checkUnchanged(changes)
	}
	return changes
}

// checkUnchanged looks, in a store of few files, for a change that was not noted.
func (s *Store) checkUnchanged(changes *fileChanges) {
	const fewFiles = 256
	if len(s.files.segments) > fewFiles {
		return
	}
	s.saved.apply(&changes.checkpointPart)
	for _, g := range s.files.segments {
		if was := s.saved[g.first]; was.last != g.last || was.refs != g.refs || was.weight != g.weight {
			invariant.Failf("%s changed unnoted from %+v to %+v", g.name(), was, g.save())
		}
	}
	if len(s.saved) != len(s.files.segments) {
		invariant.Failf("a checkpoint has %d files, and the table %d", len(s.saved), len(s.files.segments))
	}
}

// giveBack leaves the changes of a failed checkpoint to the next.
func (s *Store) giveBack(changes *fileChanges) {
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
