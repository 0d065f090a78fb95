package msgstore

import (
	"fmt"
	"runtime/debug"
	"sync"
)

// Reader reads records during one View. It keeps one file pinned at a time.
type Reader struct {
	store  *Store
	pinned *mapping
	record Record
	block  packBlock
	// private is a read-only store's copy of the record.
	private []byte
	// payloads reads those of aliases, from the same pinned file.
	payloads *Reader
	// glancing is set during a Glance.
	glancing bool
}

var readers = sync.Pool{New: func() any { return new(Reader) }}

// View calls read with a Reader, and takes no lock that a writer or GC holds
// for long. Records point into mapped files and must not be touched after read
// returns. If the disk cannot supply a page, read is cut short and the store fails.
func (s *Store) View(read func(*Reader) error) error { return s.view(read, false) }

// Glance is View for a reader that nothing depends on, and that must do no harm.
// It reads nothing ahead, and a page that the disk cannot supply fails only read.
func (s *Store) Glance(read func(*Reader) error) error { return s.view(read, true) }

func (s *Store) view(read func(*Reader) error, glancing bool) (err error) {
	r := readers.Get().(*Reader)
	r.store = s
	r.glancing = glancing
	wasSet := debug.SetPanicOnFault(true)
	defer debug.SetPanicOnFault(wasSet)
	defer func() {
		if cause := recover(); cause != nil {
			if _, isFault := cause.(interface{ Addr() uintptr }); !isFault || r.pinned == nil {
				panic(cause)
			}
			err = fmt.Errorf("%s is %w: the disk cannot read it", s.files.path(r.pinned.segment), ErrDamaged)
			if !glancing {
				err = s.fail(err)
			}
			s.noteDamage(r.pinned.segment, "the disk cannot read it")
		}
		r.unpin()
		r.store = nil
		r.record = Record{}
		readers.Put(r)
	}()
	return read(r)
}

func (r *Reader) unpin() {
	if r.pinned != nil {
		r.block.forgetMapped()
		r.forgetPayloads()
		r.store.files.unpin(r.pinned)
		r.pinned = nil
	}
}

// pinFrom pins the first file that holds segment id or a later one, if any does.
func (r *Reader) pinFrom(id uint64) (err error) {
	if r.pinned == nil || !r.pinned.segment.covers(id) {
		r.unpin()
		r.pinned, err = r.store.files.pinFrom(id)
	}
	return err
}

// Read returns the verified record at loc, valid until the Reader is next
// used. A record that is wrong, or that GC has freed, gives a *DamageError.
func (r *Reader) Read(loc Location) (*Record, error) {
	id := loc.Addr.Segment()
	if err := r.pinFrom(id); err != nil {
		return nil, err
	}
	m := r.pinned
	if m == nil || !m.segment.covers(id) {
		return nil, &DamageError{Addr: loc.Addr, Reason: "the segment is gone"}
	}
	if err := r.readStored(loc); err != nil {
		return nil, err
	}
	r.resolve()
	if r.record.Damaged || r.record.Size != loc.Size || r.record.form == sharedPayload {
		return nil, &DamageError{Addr: loc.Addr, Reason: "the record's checksum is wrong"}
	}
	return &r.record, nil
}

// readStored decodes the record at loc in the pinned file, as it is stored.
func (r *Reader) readStored(loc Location) error {
	m := r.pinned
	if m.segment.packed {
		return r.readPacked(loc.Addr)
	}
	offset := loc.Addr.Offset()
	end := offset + int64(loc.Size) // an alias ends elsewhere
	if r.mayBeCold() {
		r.prepareRead(offset, end)
	}
	size := int64(len(m.data))
	switch {
	case offset < size && r.store.salt.decode(&r.record, loc.Addr, m.data[offset:]) && r.finishRecord():
		return nil
	case end > size:
		return r.beyondTheEnd(loc.Addr)
	}
	return r.damaged(loc.Addr, "the record header is wrong")
}

// beyondTheEnd is the error for a record that the pinned segment ends before.
func (r *Reader) beyondTheEnd(addr Address) error {
	const reason = "the file ends before the record"
	size := int64(len(r.pinned.data))
	if addr.Offset() < size || size < r.pinned.segment.used.Load() { // GC cuts only between records
		return r.damaged(addr, reason)
	}
	return &DamageError{Addr: addr, Reason: reason}
}

// finishRecord completes the record that was just decoded, and reports whether it still stands.
func (r *Reader) finishRecord() bool {
	s := r.store
	g := r.pinned.segment
	record := &r.record
	// Another process may be writing the store, and recycle the file under this one.
	if s.options.ReadOnly {
		loc := record.Location
		r.private = append(r.private[:0], record.raw...)
		if !s.salt.saltOf(record).decode(record, loc.Addr, r.private) {
			return false
		}
		record.Location = loc
	}
	record.pastRun = record.Addr.Segment() < s.firstOfRun
	if record.mended {
		s.noteMended(g, record.Addr, "record header")
	}
	// A pack's own damage shows in its blocks. A damaged record in a sound one was copied there.
	if record.Damaged && !g.packed {
		s.noteDamage(g, "a record fails its checksum")
	}
	return true
}
