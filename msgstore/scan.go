package msgstore

import (
	"errors"
	"math"
)

// noEnd lies beyond every record.
const noEnd Address = math.MaxUint64

// errStop ends a walk early.
var errStop = errors.New("stop")

// Scan visits every stored record at or after from, in order, until visit
// returns false. Dead and damaged records are among them. Where damage may hide
// records it goes on at the next one that passes both its checks, and at the
// end returns the first such error of each file.
//
// If from is a record's address, nothing much before that record is read.
func (r *Reader) Scan(from Address, visit func(*Record) bool) error {
	return r.ScanRange(from, noEnd, visit)
}

// ScanRange is Scan for the records before the address to.
func (r *Reader) ScanRange(from, to Address, visit func(*Record) bool) error {
	w := walk{from: from, to: to, visit: func(record *Record) error {
		if !visit(record) {
			return errStop
		}
		return nil
	}}
	var damage []error
	for w.from < to {
		err := r.pinFrom(w.from.Segment())
		if err != nil || r.pinned == nil || addressOf(r.pinned.segment.first, 0) >= to {
			return errors.Join(append(damage, err)...)
		}
		err = r.walk(&w)
		if w.hidden != nil {
			damage = append(damage, w.hidden)
		}
		if errors.Is(err, errStop) {
			break
		}
		if err != nil {
			return err
		}
		// GC may merge the next file with ones that were already visited.
		w.from = addressOf(r.pinned.segment.last+1, 0)
		w.hidden = nil
	}
	return errors.Join(damage...)
}

// walk is a pass over one file's records, from one address up to another.
type walk struct {
	from, to Address
	visit    func(*Record) error
	// stored has shared payloads visited too, and aliases left unresolved.
	stored bool
	// hidden is the first damage that may have hidden some of them.
	hidden error
}

func (w *walk) noteHidden(damage error) {
	if w.hidden == nil {
		w.hidden = damage
	}
}

// offer has w visit the record that was just decoded, if it is one of those that w wants.
func (r *Reader) offer(w *walk) error {
	record := &r.record
	if record.Kind == markKind || record.Addr < w.from || record.Addr >= w.to {
		return nil
	}
	if !w.stored {
		if record.form == sharedPayload {
			return nil
		}
		r.resolve()
	}
	return w.visit(record)
}

// walkFile walks a file that GC cannot take meanwhile.
func (s *Store) walkFile(g *segment, w *walk) error {
	return s.View(func(r *Reader) error {
		if err := r.pinFrom(g.first); err != nil {
			return err
		}
		return r.walk(w)
	})
}

// walk visits the records of the pinned file, marks aside.
func (r *Reader) walk(w *walk) error {
	m := r.pinned
	g := r.pinned.segment
	if g.packed {
		return r.walkPacked(w)
	}
	used := g.used.Load()
	data := m.data[:min(used, int64(len(m.data)))]
	offset := r.startOfWalk(w.from, data)
	for offset < int64(len(data)) && addressOf(g.first, offset) < w.to {
		addr := addressOf(g.first, offset)
		r.readAheadFrom(offset)
		if !r.store.salt.decode(&r.record, addr, data[offset:]) || !r.finishRecord() {
			damage := r.damaged(addr, "no record starts here")
			offset = r.store.salt.resync(&r.record, g.first, data, offset)
			if addressOf(g.first, offset) > w.from {
				w.noteHidden(damage)
			}
			continue
		}
		offset += int64(r.record.Size)
		if err := r.offer(w); err != nil {
			return err
		}
	}
	if end := addressOf(g.first, int64(len(data))); int64(len(data)) < used && end < w.to {
		w.noteHidden(r.damaged(end, "the file ends early"))
	}
	return nil
}

// startOfWalk returns the offset of from, if a record of the pinned segment
// starts there, and otherwise that of its first record.
func (r *Reader) startOfWalk(from Address, data []byte) int64 {
	offset := from.Offset()
	if from.Segment() == r.pinned.segment.first && offset < int64(len(data)) {
		r.readAheadFrom(offset)
		if r.store.salt.startsAt(from, data[offset:]) {
			return offset
		}
	}
	return segmentHeaderSize
}
