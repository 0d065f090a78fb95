package qindex

import (
	"slices"

	"pgregory.net/rapid"
)

type modelCheckpoint struct {
	*Snapshot
	model []modelEntry
	saved bool
	crowd *Snapshot // of another index, which is gone at once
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
		} else {
			// A deeper index takes the one file that a checkpoint may write.
			neighbour := New(m.dir, testID+1)
			appendEntries(neighbour, rapid.SampledFrom([]int{0, 3, 6 * blockEntries, 40 * blockEntries}).Draw(t, "neighbour"))
			c.crowd = neighbour.Snapshot()
			noError(t, m.dir.Save([]*Snapshot{c.Snapshot, c.crowd}))
		}
		c.saved, c.state = true, c.Append(nil)
	default:
		m.index.Saved(c.Snapshot)
		after := map[uint64]*Snapshot{testID: c.Snapshot}
		m.dir.Publish(nil, c.crowd)
		m.dir.Publish(c.crowd, nil)
		if m.published == nil || m.published.Snapshot == nil {
			m.dir.Publish(nil, c.Snapshot)
			noError(t, m.dir.Prune(after))
		} else {
			m.dir.Publish(m.published.Snapshot, c.Snapshot)
			noError(t, m.dir.Free())
		}
		m.dir.ToMove()
		for i, e := range c.model {
			fate := holder(c.model, i).fate
			if seq := m.base + uint64(i); fate != isVanished && c.Holds(seq) != (fate != isGone) {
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
	m.dir = &Directory{FS: m.disk, Path: m.dir.Path, Heal: m.dir.Heal, MayShare: m.dir.MayShare, Limits: m.dir.Limits}
	var err error
	m.index, err = Restore(m.dir, testID, m.published.state)
	noError(t, err)
	crashed := rapid.Bool().Draw(t, "crashed")
	m.index.Recovered(crashed)
	m.model, m.pending, m.published.Snapshot = slices.Clone(m.published.model), nil, nil
	for i := range m.model {
		e := &m.model[i]
		if e.redelivered = e.redelivered || crashed; e.Volatile {
			e.fate = isVanished
		} else if e.fate == isTaken {
			e.fate = isWaiting
		}
	}
}
