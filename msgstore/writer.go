package msgstore

import (
	"fmt"
	"hash/crc32"

	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	// writeBufferSize bounds what is gathered for one system call.
	writeBufferSize = 1 << 20
	// directWriteSize is the size from which a part is written without a copy.
	directWriteSize = 32 << 10
)

// Writer is the right to append to the log and to change reference counts.
// One goroutine has it at a time, and a checkpoint sees all that it did or none.
type Writer struct {
	store *Store

	active *segment // nil until the first write after opening
	file   disk.File
	// recycled says that old bytes follow what was written, instead of zeros.
	recycled bool
	// vital says that only ReserveVital may use the active segment.
	vital  bool
	nextID uint64
	end    Address // of what was flushed

	buffer   []byte
	bufferAt int64 // the offset in active at which buffer goes
	refs     []byte
	appended bool     // since the last flush
	marked   Address  // the greatest synced position noted in the log
	released *segment // where the last Release landed
	dirty    bool     // since the last checkpoint
}

// Lock waits for the Writer. The caller must Flush what it appends, and Unlock.
func (s *Store) Lock() *Writer {
	s.mu.Lock()
	return &s.writer
}

// Unlock gives the Writer up.
func (w *Writer) Unlock() {
	s := w.store
	s.mu.Unlock()
	if s.pressure() >= 1 {
		wake(s.checkpointWanted)
	}
}

// Touch asks for a checkpoint in due course, after a change to the index that
// neither appended nor released anything.
func (w *Writer) Touch() { w.dirty = true }

func (w *Writer) offset() int64 { return w.bufferAt + int64(len(w.buffer)) }

// fits reports whether there is an active segment with room for size more bytes.
// The position after them must still be an Address in it.
func (w *Writer) fits(size int64) bool {
	return w.active != nil && w.offset()+size <= min(w.active.size.Load(), MaxSegmentSize-1)
}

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

// Append adds a record whose payload is the parts joined, and counts its
// references. Kinds 0 to 254 are the caller's. It panics on kind 255, on more
// than MaxRefs references, and when it runs out of reserved room.
func (w *Writer) Append(kind uint8, refs []Ref, parts ...[]byte) Location {
	if kind == markKind {
		panic("msgstore: kind 255 is the store's own")
	}
	return w.append(kind, refs, parts...)
}

func (w *Writer) append(kind uint8, refs []Ref, parts ...[]byte) Location {
	w.refs = w.refs[:0]
	for i := range refs {
		w.refs = appendRef(w.refs, &refs[i])
	}
	payload := 0
	for _, part := range parts {
		payload += len(part)
	}
	size := recordHeaderSize + payload + len(w.refs)
	if w.offset()+int64(size) > w.active.size.Load() || len(refs) > MaxRefs {
		panic("msgstore: Append beyond what was reserved")
	}
	loc := Location{Addr: addressOf(w.active.first, w.offset()), Size: uint32(size)}
	if len(w.buffer)+min(size, directWriteSize) > writeBufferSize {
		w.writeBuffer()
	}
	at := len(w.buffer)
	w.buffer = append(w.buffer, make([]byte, recordHeaderSize)...)
	if payload < directWriteSize {
		for _, part := range parts {
			w.buffer = append(w.buffer, part...)
		}
		w.buffer = append(w.buffer, w.refs...)
		w.seal(at, loc.Addr, kind, payload, checksum(w.buffer[at+recordHeaderSize:]))
	} else {
		w.appendLarge(at, loc.Addr, kind, payload, parts)
	}
	w.active.countRefs(loc.Size, refs)
	if len(refs) == 0 && w.store.isPrefix(kind) {
		w.active.countPrefix(loc.Size)
	}
	w.appended = true
	return loc
}

// appendLarge is the rest of append for a large payload. The header at that offset
// of the buffer is filled in first, since it may be written before the parts are.
func (w *Writer) appendLarge(at int, addr Address, kind uint8, payload int, parts [][]byte) {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	w.seal(at, addr, kind, payload, crc32.Update(sum, castagnoli, w.refs))
	for _, part := range parts {
		if len(w.buffer)+len(part) <= writeBufferSize {
			w.buffer = append(w.buffer, part...)
			continue
		}
		w.writeBuffer()
		w.write(part)
	}
	w.buffer = append(w.buffer, w.refs...)
}

func (w *Writer) seal(at int, addr Address, kind uint8, payload int, sum uint32) {
	w.store.salt.putHeader((*[recordHeaderSize]byte)(w.buffer[at:]), addr, kind, payload, len(w.refs), sum)
}

func (w *Writer) writeBuffer() {
	w.write(w.buffer)
	w.buffer = w.buffer[:0]
}

// write fails the store on an error, which Flush then reports.
func (w *Writer) write(b []byte) {
	if w.store.Err() == nil {
		_, err := w.file.WriteAt(b, w.bufferAt)
		for failures := 0; err != nil && disk.IsFull(err); failures++ {
			if !w.store.awaitRoom(err, failures) {
				break
			}
			_, err = w.file.WriteAt(b, w.bufferAt)
		}
		if err != nil {
			_ = w.store.fail(fmt.Errorf("writing the log: %w", err))
		}
	}
	w.bufferAt += int64(len(b))
	w.store.unsavedLog.Add(int64(len(b)))
	w.store.counters.written.Add(int64(len(b)))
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
