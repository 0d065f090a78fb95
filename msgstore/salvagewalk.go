package msgstore

import (
	"bytes"
	"fmt"
)

// SalvageVisitor receives what a Walk finds. All three functions must be set.
type SalvageVisitor struct {
	// Record gets each record, valid until it returns, with its volatile
	// references too. A Damaged one is not also given to Fault.
	Record func(path string, record *Record) error
	Fault  func(Fault)
	// Progress gets the size of each file that is done.
	Progress func(bytes int64)
}

// Walk visits, in order, every record at or after from that can still be
// found, and names every fault, even those that the store reads past. After
// damage it goes on at the next record that passes both its checks. Like
// recovery, it ends silently at a torn write.
func (v *Salvage) Walk(from Address, visitor SalvageVisitor) error {
	for _, fault := range v.faults {
		visitor.Fault(fault)
	}
	files := &v.store.files
	w := salvageWalk{Salvage: v, visitor: visitor, from: from}
	for _, g := range files.segments[files.search(from.Segment()):] {
		if !w.torn {
			if err := w.file(g); err != nil {
				return err
			}
		}
		visitor.Progress(g.size.Load())
	}
	return nil
}

type salvageWalk struct {
	*Salvage
	visitor SalvageVisitor
	from    Address
	path    string
	record  Record
	end     Address // of the last record in a segment
	torn    bool
	block   []byte
	// payloads holds the shared ones of the file so far.
	payloads map[Address]*Record
}

func (w *salvageWalk) fault(addr Address, hides bool, format string, args ...any) {
	w.visitor.Fault(Fault{Path: w.path, Addr: addr, Reason: fmt.Sprintf(format, args...), Hides: hides})
}

func (w *salvageWalk) visit() error {
	r := &w.record
	if r.mended {
		w.fault(r.Addr, false, "the record's header has a wrong byte, which can be read past")
	}
	switch {
	case r.form == sharedPayload:
		w.keepPayload()
	case r.Addr < w.from:
	case r.form == alias:
		r.resolve(func(loc Location) *Record { return w.payloads[loc.Addr] })
		return w.visitor.Record(w.path, r)
	case r.Kind != markKind:
		return w.visitor.Record(w.path, r)
	case r.Damaged:
		w.fault(r.Addr, false, "the mark that ends a write fails its checksum")
	}
	return nil
}

// keepPayload copies a shared payload, since a pack's next block takes its place.
func (w *salvageWalk) keepPayload() {
	r := &w.record
	w.payloads[r.Addr] = &Record{Payload: bytes.Clone(r.Payload), Damaged: r.Damaged, form: sharedPayload}
}

func (w *salvageWalk) file(g *segment) error {
	w.payloads = map[Address]*Record{}
	w.path = w.store.files.path(g)
	successor, err := w.endBySuccessor(g)
	if err != nil {
		return err
	}
	data, unreadable, err := w.read(w.path, 0, g.size.Load())
	if err != nil {
		return err
	}
	if unreadable > 0 {
		w.fault(addressOf(g.first, 0), false, "the disk cannot read %d bytes of the file", unreadable*sectorSize)
	}
	if g.packed {
		return w.pack(g, data)
	}
	return w.segment(g, data, successor)
}

// endBySuccessor returns the offset at which the next segment says that g ends, or zero.
func (w *salvageWalk) endBySuccessor(g *segment) (int64, error) {
	next := w.store.files.find(g.last + 1)
	if g.packed || next == nil || next.packed {
		return 0, nil
	}
	header, state, err := w.header(next)
	if state == broken || header.salt != w.store.salt || header.previous.Segment() != g.first {
		return 0, err
	}
	return header.previous.Offset(), err
}

// syncedEnd returns how far g is known to have held synced records.
func (w *salvageWalk) syncedEnd(g *segment, successor int64) int64 {
	switch {
	case g.first > w.synced.Segment():
		return 0
	case g.first == w.synced.Segment():
		return w.synced.Offset()
	}
	for _, was := range w.saved {
		if was.first == g.first && !was.packed {
			return max(successor, was.used)
		}
	}
	return successor
}

func (w *salvageWalk) segment(g *segment, data []byte, successor int64) error {
	start := addressOf(g.first, segmentHeaderSize)
	header, state, err := decodeSegmentHeader(data)
	if err != nil {
		return fmt.Errorf("%s: %w", w.path, err)
	}
	if header.salt != w.store.salt || header.id != g.first {
		state = broken
	}
	followsLostTail := w.end >= w.synced && header.previous != w.end
	switch {
	case start >= w.synced && (state == broken || followsLostTail):
		w.torn = true
		return nil
	case state == broken:
		w.fault(addressOf(g.first, 0), false, "the segment's header is wrong")
	case state == mended:
		w.fault(addressOf(g.first, 0), false, "the segment's header has a wrong byte, which can be read past")
	}

	expected := w.syncedEnd(g, successor)
	size := int64(len(data))
	offset := int64(segmentHeaderSize)
	var flushEnd int64
	for offset < size {
		addr := addressOf(g.first, offset)
		if addr >= w.synced && offset >= flushEnd {
			flushEnd = w.wholeFlush(g, data, offset)
			if flushEnd == 0 {
				return nil
			}
		}
		if w.store.salt.decode(&w.record, addr, data[offset:]) {
			offset += int64(w.record.Size)
			w.end = addressOf(g.first, offset)
			if err := w.visit(); err != nil {
				return err
			}
			continue
		}
		next := w.store.salt.resync(&w.record, g.first, data, offset)
		if next == size {
			written := offset + int64(len(bytes.TrimRight(data[offset:], "\x00")))
			nextHeader := data[offset:min(offset+recordHeaderSize, size)]
			if offset >= expected && len(bytes.Trim(nextHeader, "\x00")) == 0 {
				written = offset // the rest is from the file's earlier life
			}
			if max(written, expected) > offset {
				w.fault(addr, true, "no record can be read in the last %d bytes that were written", max(written, expected)-offset)
			}
			return nil
		}
		w.fault(addr, true, "no record can be read in the next %d bytes", next-offset)
		offset = next
	}
	// Before the checkpoint, GC cuts dead tails off, but only between records.
	if size < expected && (g.first >= w.Position.Segment() || size <= segmentHeaderSize) {
		w.fault(addressOf(g.first, size), true, "the file ends %d bytes early", expected-size)
	}
	return nil
}

// wholeFlush returns where the flush at offset ends, or zero if it is torn.
func (w *salvageWalk) wholeFlush(g *segment, data []byte, offset int64) int64 {
	for w.store.salt.decodeIntact(&w.record, addressOf(g.first, offset), data[offset:]) {
		offset += int64(w.record.Size)
		if w.record.Kind == markKind {
			return offset
		}
	}
	return 0
}
