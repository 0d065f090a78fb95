package qindex

import (
	"slices"

	"pgregory.net/rapid"
)

type modelCheckpoint struct {
	*Snapshot
	model []modelEntry
	saved bool
	state []byte
}

// checkpointStep lets other actions run between a checkpoint's stages.
func (m *machine) checkpointStep(t *rapid.T) {
	switch c := m.pending; {
	case c == nil:
		m.pending = &modelCheckpoint{Snapshot: m.index.Snapshot(), model: m.forgetAhead(slices.Clone(m.model))}
	case !c.saved:
		if rapid.IntRange(0, 4).Draw(t, "full disk") == 4 {
			c.Snapshot = c.Inline()
		}
		noError(t, m.dir.Save([]*Snapshot{c.Snapshot}))
		c.saved, c.state = true, c.Append(nil)
	default:
		m.index.Saved(c.Snapshot)
		after := map[uint64]*Snapshot{testID: c.Snapshot}
		if m.published == nil || m.published.Snapshot == nil || FreesFiles(map[uint64]*Snapshot{testID: m.published.Snapshot}, after) {
			noError(t, m.dir.Prune(after))
		}
		for i, e := range c.model {
			if seq := m.base + uint64(i); e.fate != isVanished && c.Holds(seq) != (e.fate != isGone) {
				t.Fatalf("Holds(%d) is %v for %+v", seq, c.Holds(seq), e)
			}
		}
		m.pending, m.published = nil, c
	}
}

func (m *machine) checkpoint(t *rapid.T) {
	for m.checkpointStep(t); m.pending != nil; {
		m.checkpointStep(t)
	}
}

// restore loses power, and so goes back to the published checkpoint.
func (m *machine) restore(t *rapid.T) {
	if m.published == nil {
		m.checkpoint(t)
	}
	m.disk = m.disk.PowerLoss()
	m.dir.FS = m.disk
	var err error
	m.index, err = Restore(m.dir, testID, m.published.state)
	noError(t, err)
	crashed := rapid.Bool().Draw(t, "crashed")
	m.index.Recovered(crashed)
	m.model, m.pending, m.published.Snapshot = slices.Clone(m.published.model), nil, nil
	for i := range m.model {
		e := &m.model[i]
		if e.suspect = e.suspect || crashed; e.Volatile {
			e.fate = isVanished
		} else if e.fate == isTaken {
			e.fate = isWaiting
		}
	}
}
