package msgstore

import "fmt"

// Writer is the right to append to the log and to change reference counts.
// One goroutine has it at a time, and a checkpoint sees all that it did or none.
type Writer struct {
	Appender

	// vital says that only ReserveVital may use the active segment.
	vital  bool
	nextID uint64
	end    Address // of what was flushed

	marked   Address  // the greatest synced position noted in the log
	released *segment // where the last Release landed
	dirty    bool     // since the last checkpoint

	// cooled is where the last Cool landed, and cooling lists the segments that have a count of those.
	cooled  *segment
	cooling []*segment
}

// Lock waits for the Writer. The caller must Flush what it appends, and Unlock.
func (s *Store) Lock() *Writer {
	s.lockAlone()
	return &s.writer
}

// Unlock gives the Writer up.
func (w *Writer) Unlock() {
	w.store.unlockAlone()
	w.store.relievePressure()
}

// relievePressure asks for a checkpoint if one is due.
func (s *Store) relievePressure() {
	if s.pressure() >= 1 {
		wake(s.checkpointWanted)
	}
}

// Touch asks for a checkpoint in due course, after a change to the index that
// neither appended nor released anything.
func (w *Writer) Touch() { w.dirty = true }

// fits reports whether there is an active segment with room for size more bytes.
// The position after them must still be an Address in it.
func (w *Writer) fits(size int64) bool {
	return w.active != nil && w.offset()+size <= min(w.active.size.Load(), MaxSegmentSize-1)
}

// Fits reports whether ReserveVital would find room for size bytes in the active segment.
func (w *Writer) Fits(size int) bool { return w.fits(int64(size) + trailerSize) }

// Reserve makes room for the records of one flush, whose RecordSizes add up to
// at most size. They go in one segment, which is made larger if they need it.
// This is where a full disk shows, as syscall.ENOSPC or EDQUOT: nothing is
// written, and the store stays usable.
func (w *Writer) Reserve(size int) error {
	if err := w.reserve(size, false); err != nil {
		return err
	}
	w.checkOrdinaryRoom()
	return nil
}

func (w *Writer) reserve(size int, vital bool) error {
	if w.appended {
		panic("msgstore: Reserve before the last Append was flushed")
	}
	s := w.store
	if err := s.Err(); err != nil {
		return err
	}
	if s.options.ReadOnly {
		return errReadOnly
	}
	need := int64(size) + trailerSize
	if !s.mayWrite(need, vital) {
		return errNoRoom(s.files.dir)
	}
	mayUseActive := vital || !w.vital
	if mayUseActive && w.fits(need) {
		return nil
	}
	if segmentHeaderSize+need >= MaxSegmentSize {
		return fmt.Errorf("%d bytes are more than one write can take", size)
	}
	f, err := s.newFile(w.nextPath(), max(s.options.SegmentSize, segmentHeaderSize+need))
	if err != nil {
		return err
	}
	return w.roll(f)
}

func (w *Writer) nextPath() string {
	return w.store.files.path(&segment{first: w.nextID, last: w.nextID})
}

// roll starts the next segment in f.
func (w *Writer) roll(f segmentFile) error {
	s := w.store
	g := &segment{first: w.nextID, last: w.nextID}
	g.size.Store(f.size)
	s.files.replace(nil, g)
	s.newest.Store(g.first)
	unsynced := s.syncer.setActive(f.File)
	w.active = g
	w.file = f.File
	w.recycled = f.recycled
	w.counts = &g.summary
	w.limit = f.size
	w.bufferAt = 0
	w.buffer = segmentHeader{id: g.first, previous: w.end, salt: s.salt}.append(w.buffer[:0])
	w.vital = false
	w.nextID++
	// An empty flush, so that the chain of segments holds even if the caller
	// appends nothing.
	w.appended = true
	if _, err := w.Flush(); err != nil {
		return err
	}
	return s.boundUnsynced(unsynced)
}

// Retain counts one reference to a Damaged record during Replay, for an index
// that keeps the record's place. It is released like any other.
func (w *Writer) Retain(loc Location) {
	if g := w.store.files.find(loc.Addr.Segment()); g != nil {
		g.countRefs(loc.Size, []Ref{{}})
		w.store.noteChanged(g)
	}
}

// Release drops one reference to the record at loc. volatile is as it was in
// the Ref. Each reference must be released at most once.
func (w *Writer) Release(loc Location, volatile bool) {
	g := w.released
	if id := loc.Addr.Segment(); g == nil || !g.covers(id) {
		g = w.store.files.find(id)
		if g == nil {
			return
		}
		w.released = g
		w.store.noteChanged(g)
	}
	g.refs--
	g.weight -= int64(loc.Size)
	if volatile {
		g.volatileRefs--
		g.volatileWeight -= int64(loc.Size)
	}
	g.checkSummary()
	w.dirty = true
}

// position is where replay would have to start to see what is written next.
func (w *Writer) position() Address {
	if w.active == nil {
		return addressOf(w.nextID, segmentHeaderSize)
	}
	return w.end
}
