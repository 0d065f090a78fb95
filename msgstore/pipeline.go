package msgstore

import (
	"sync"

	"github.com/siltmq/siltmq/internal/base/disk"
)

// The commit pipeline
//
// # Goal
//
// Encoding, checksums and the write itself are most of what a flush costs. If the
// Writer were held for those, a second core could add nothing. So a pipelined
// flush holds it only to take its place in the log, and again to become part of
// it. The scheme is that of Pebble's commit pipeline.
//
// # Steps
//
//  1. Place, under the Writer: the caller says exactly how long its records are.
//     The flush gets that range of the active segment, and its mark.
//  2. Encode, under no lock: the caller appends the records, and they are written.
//  3. The flush waits until the one before it has been through step 4.
//  4. Apply, under the Writer: the end of the log moves past the flush, its
//     references are counted, and the caller changes its index.
//  5. Without the Writer: a flush that completes a stride of the file starts that on its
//     way to the device. Half of a sync's CPU time is such work, and there is one syncer.
//
// # Invariants
//
//   - The end of the log never passes a flush that is not wholly written, so no
//     sync covers a gap. After a crash, replay stops at the first one.
//   - Flushes are applied in the order of the log.
//   - Store.Lock waits until no flush is between steps 1 and 5, and keeps new ones
//     out. So its holder, a checkpoint for one, finds the log and the index in step.
//   - Only such a holder starts a segment. A flush that does not fit in the active
//     one is turned away, and its caller uses Lock.
//
// # Example
//
// The log ends at offset 1,000. A takes 1,000 to 9,000, and B 9,000 to 9,100. B is
// written first and waits, with the end still at 1,000. A is written and applied,
// which makes it 9,000, and then B makes it 9,100. A sync that starts between the
// two covers only A.
//
// In a reused file each flush ends with a header of zeros, where the next one
// starts. A's would land on B's first header. So B withholds that header until step 4.

// pipelineDepth bounds the flushes that are under way at once, each with a buffer.
const pipelineDepth = 8

// The strides of step 5. During a sync short ones would delay it with their requests to the device.
const (
	syncStride     = 512 << 10
	idleSyncStride = 64 << 10
)

// Pipelined is a flush for [Store.Pipeline]. Its methods are called in this order,
// on the caller's goroutine.
type Pipelined interface {
	// Place returns the exact size of the records, or false to call the flush off. It has
	// the Writer, but the index may lack flushes that are placed and not yet applied.
	Place() (size int, ok bool)
	// Encode appends the records, while others do the same. It must not use AppendPayload or AppendAlias.
	Encode(*Appender)
	// Apply has the Writer, and may Release but not append. It is left out if the store has failed.
	Apply(*Writer)
	// BeginsSync reports whether the flush takes step 5, which can wait for a busy device.
	BeginsSync() bool
}

type pipeline struct {
	// gate is held shared for the whole of a pipelined flush, and exclusively by Store.Lock.
	gate sync.RWMutex
	// entered has an element for each flush that is under way, and so bounds them.
	entered chan struct{}
	// idle is a stack of the slots that are not in use, so that a lone writer keeps to
	// one buffer, which stays in the CPU's cache. The Writer guards it.
	idle []*slot
	// last is the latest flush to be placed, until it is applied. The Writer guards it.
	last *slot
}

// slot is one flush in the pipeline.
type slot struct {
	Appender
	counted summary
	start   int64
	marked  Address
	// behind says that an earlier flush was under way when this one was placed. That signals turn.
	behind bool
	turn   chan struct{}
	next   *slot // guarded by the Writer
}

func (p *pipeline) init(s *Store) {
	p.entered = make(chan struct{}, pipelineDepth)
	for range pipelineDepth {
		p.idle = append(p.idle, &slot{Appender: Appender{store: s}, turn: make(chan struct{}, 1)})
	}
}

// Pipeline is Lock, Reserve, Append, Flush and Unlock for a flush of at most
// bound bytes, but lets others write at the same time. It reports false, having
// written nothing, if the flush needs a new segment or has called itself off.
func (s *Store) Pipeline(bound int, flush Pipelined) (end Address, written bool, err error) {
	s.pipeline.entered <- struct{}{}
	defer func() { <-s.pipeline.entered }()
	s.pipeline.gate.RLock()
	defer s.pipeline.gate.RUnlock()

	t := s.place(bound, flush)
	if t == nil {
		return 0, false, nil
	}
	flush.Encode(&t.Appender)
	if t.offset()+markSize != t.limit {
		panic("msgstore: a pipelined flush is shorter than it said")
	}
	t.finish(t.marked)
	if t.behind {
		<-t.turn
	}
	if t.behind && t.recycled {
		t.writeAt(t.withheld[:], t.start)
	}
	file, from, to := t.file, t.start, t.limit // apply gives the slot away
	end, err = s.apply(t, flush)
	if err == nil && flush.BeginsSync() {
		s.beginSync(file, from, to)
	}
	s.relievePressure()
	return end, true, err
}

// beginSync is step 5, for the flush between two offsets. A flush that outgrows the write
// buffer is left to the syncer: its publisher waits for the disk, and would only be held up.
func (s *Store) beginSync(file disk.File, from, to int64) {
	if s.options.NoSync || to-from > writeBufferSize {
		return
	}
	stride := int64(syncStride)
	if s.RunningSync() == 0 {
		stride = idleSyncStride
	}
	from -= from % stride
	to -= to % stride
	if from < to {
		file.BeginSync(from, to-from)
	}
}

// place is step 1. It returns nil if the flush gets no place.
func (s *Store) place(bound int, flush Pipelined) *slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.writer
	// What is under way does not show on the disk yet, and may be as much as the segment holds.
	hasRoom := w.fits(int64(bound)+trailerSize) && !w.vital && s.mayWrite(w.limit, false)
	if !hasRoom || s.Err() != nil {
		return nil
	}
	size, ok := flush.Place()
	if !ok {
		return nil
	}
	if size > bound {
		panic("msgstore: a pipelined flush is longer than its bound")
	}
	top := len(s.pipeline.idle) - 1
	t := s.pipeline.idle[top]
	s.pipeline.idle = s.pipeline.idle[:top]
	w.noteMark()
	t.marked = w.marked
	t.active = w.active
	t.file = w.file
	t.recycled = w.recycled
	t.counted = summary{}
	t.counts = &t.counted
	t.start = w.bufferAt
	t.bufferAt = w.bufferAt
	w.bufferAt += int64(size) + markSize
	t.limit = w.bufferAt

	t.next = nil
	t.behind = s.pipeline.last != nil
	t.withholds = t.behind && t.recycled
	if t.behind {
		s.pipeline.last.next = t
	}
	s.pipeline.last = t
	return t
}

// apply is step 4.
func (s *Store) apply(t *slot, flush Pipelined) (Address, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := &s.writer
	err := s.Err()
	if err == nil {
		w.active.add(&t.counted)
		w.dirty = true
		w.moveEnd(t.limit)
		flush.Apply(w)
	}
	if t.next != nil {
		t.next.turn <- struct{}{}
	} else {
		s.pipeline.last = nil
	}
	s.pipeline.idle = append(s.pipeline.idle, t)
	return w.end, err
}

// lockAlone takes the Writer once no pipelined flush is under way.
func (s *Store) lockAlone() {
	s.pipeline.gate.Lock()
	s.mu.Lock()
}

func (s *Store) unlockAlone() {
	s.mu.Unlock()
	s.pipeline.gate.Unlock()
}

// EditIndex calls edit with the Writer, as Pipelined.Apply has it, without waiting for
// the flushes that are under way. It is for a change that depends on none of those.
func (s *Store) EditIndex(edit func(*Writer)) {
	s.mu.Lock()
	defer s.relievePressure()
	defer s.mu.Unlock()
	edit(&s.writer)
}
