package msgstore

import (
	"slices"
	"time"
)

// A reader pins a file for one View only, so the file that a consumer is working
// through is idle most of the time. Idle mappings are therefore kept, and the least
// recently used go once they pass a cap.
//
// No fixed cap will do. What is mapped counts towards the resident set, and one
// draining queue fills any cap with files that it never reads again. But consumers
// at different places in a backlog need a file each, and with one too few every
// View maps its file anew and faults its pages in.
//
// So the cap starts low, and rises by the size of a file that has to be mapped
// although the cap has lately pushed it out twice. Reading on, or once more over
// the same files, never does that. What was added is halved in every idlePeriod,
// and readers that still need it earn it back, for a few more mappings.
//
// For example, ten consumers each read a file of 16 MiB, and four files fit. In
// their third round the cap rises until all ten do. Four seconds after they have
// stopped, four files are mapped again.

const (
	// maxIdleMappings stays far from the kernel's limit on mappings.
	maxIdleMappings = 256
	// The cap on the bytes of idle mappings moves between these.
	minIdleCap = 64 << 20
	maxIdleCap = 1 << 30
	// idlePeriod is how long an eviction counts, and how often the cap falls.
	idlePeriod = time.Second
)

// eviction records that the cap has pushed a file out.
type eviction struct {
	first uint64 // the file's first segment
	at    time.Time
}

// enterIdle keeps a mapping that has lost its last pin. It needs mu.
func (t *fileTable) enterIdle(m *mapping) {
	m.idle = t.idle.PushFront(m)
	t.idleBytes += len(m.data)
}

// leaveIdle needs mu.
func (t *fileTable) leaveIdle(m *mapping) {
	if m.idle != nil {
		t.idle.Remove(m.idle)
		t.idleBytes -= len(m.data)
		m.idle = nil
	}
}

// tooManyIdle lets two mappings stay whatever their size. It needs mu.
func (t *fileTable) tooManyIdle() bool {
	return t.idle.Len() > maxIdleMappings || t.idle.Len() > 2 && t.idleBytes > minIdleCap+t.addedCap
}

// evict retires the idle mappings that are past the cap, and returns them. It needs mu.
func (t *fileTable) evict() (unused []*mapping) {
	for t.tooManyIdle() {
		g := t.idle.Back().Value.(*mapping).segment
		unused = t.retire(g, unused)
		if len(t.evictions) == maxIdleMappings {
			t.evictions = slices.Delete(t.evictions, 0, 1)
		}
		t.evictions = append(t.evictions, eviction{first: g.first, at: time.Now()})
	}
	return unused
}

// raiseCapFor makes room for a new mapping, if its file keeps being evicted. It needs mu.
func (t *fileTable) raiseCapFor(m *mapping) {
	recent := 0
	for _, e := range t.evictions {
		if e.first == m.segment.first && time.Since(e.at) < idlePeriod {
			recent++
		}
	}
	if recent < 2 {
		return
	}
	t.addedCap = min(t.addedCap+len(m.data), maxIdleCap-minIdleCap)
	if t.capTimer == nil {
		t.capTimer = time.AfterFunc(idlePeriod, t.lowerCap)
	}
}

// lowerCap runs on capTimer, until nothing is left of what was added.
func (t *fileTable) lowerCap() {
	t.lowering.Lock()
	defer t.lowering.Unlock()
	t.mu.Lock()
	t.addedCap /= 2
	if t.addedCap < minIdleCap/8 {
		t.resetCap()
	} else if t.capTimer != nil {
		t.capTimer.Reset(idlePeriod)
	}
	unused := t.evict()
	t.mu.Unlock()
	unmap(unused)
}

// resetCap needs mu.
func (t *fileTable) resetCap() {
	t.addedCap = 0
	if t.capTimer != nil {
		t.capTimer.Stop()
		t.capTimer = nil
	}
}
