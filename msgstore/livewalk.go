package msgstore

// measurement is what a walk found live in a file.
type measurement struct {
	// live is what the records would take in a new pack, and weight is as in a summary.
	live, weight int64
	prefixes     int64 // the part of live that they take
	end          int64 // of the last live record, in a segment
}

// unreadableError says which file of a run GC could not read.
type unreadableError struct {
	file *segment
	err  error
}

func (e *unreadableError) Error() string { return e.err.Error() }
func (e *unreadableError) Unwrap() error { return e.err }

// walkLive visits the records of g that snapshot holds, each with the encoded
// references that are worth keeping, and their prefixes and shared payloads.
// The caller adds up live.
//
// Damage is no error, since the file is set aside when it is replaced. A damaged
// record goes by its best guess at its references. Whether it is kept or not, an
// owner that reads it learns of the loss.
func (s *Store) walkLive(g *segment, snapshot Snapshot, pace *pacer, visit func(record *Record, keep []byte) error) (measurement, error) {
	w := liveWalk{store: s, file: g, snapshot: snapshot, pace: pace, visit: visit}
	var stopped error
	err := s.walkFile(g, &walk{to: noEnd, stored: true, visit: func(record *Record) error {
		stopped = w.visitIfLive(record)
		return stopped
	}})
	if err != nil && stopped == nil {
		err = &unreadableError{file: g, err: err}
	}
	return w.found, err
}

// liveWalk is the state of one walkLive.
type liveWalk struct {
	store    *Store
	file     *segment
	snapshot Snapshot
	pace     *pacer
	visit    func(record *Record, keep []byte) error

	found   measurement
	refs    []Ref
	encoded []byte
	prefix  Record // the last, until it is visited
	// payloads is made at the first shared one, since that takes another pass over the file.
	payloads map[Address]bool
}

func (w *liveWalk) visitIfLive(record *Record) error {
	if err := w.pace.spend(int64(len(record.raw)) / 4); err != nil { // reading is cheap
		return err
	}
	if record.form == sharedPayload {
		return w.visitPayloadIfLive(record)
	}
	if !record.Damaged && len(record.refs) == 0 && w.store.isPrefix(record.Kind) {
		w.prefix.copyFrom(record)
		return nil
	}
	var held int64
	w.refs = record.AppendRefs(w.refs[:0])
	w.encoded = w.encoded[:0]
	for i := range w.refs {
		if w.snapshot.Holds(w.refs[i]) {
			held++
			w.encoded = appendRef(w.encoded, &w.refs[i])
		}
	}
	if held == 0 {
		return nil
	}
	// An alias's own prefix came with its payload. But a later record may need this
	// one, and by then it would be out of the order of addresses.
	if err := w.visitPrefix(); err != nil {
		return err
	}
	size := record.Size
	if record.form == alias {
		if target, ok := record.target(); ok {
			size = record.fullSize(target)
		}
	}
	w.found.weight += held * int64(size)
	w.found.end = record.Addr.Offset() + int64(record.Size)
	if record.worthTrimming(w.encoded) {
		return w.visit(record, w.encoded)
	}
	return w.visit(record, record.refs)
}

func (w *liveWalk) visitPayloadIfLive(record *Record) (err error) {
	if w.payloads == nil {
		w.payloads, err = w.store.livePayloads(w.file, w.snapshot, w.pace)
	}
	if err != nil || !w.payloads[record.Addr] {
		return err
	}
	if err := w.visitPrefix(); err != nil {
		return err
	}
	return w.visit(record, nil)
}

// visitPrefix visits the last prefix, unless that has been done.
func (w *liveWalk) visitPrefix() error {
	if len(w.prefix.raw) == 0 {
		return nil
	}
	w.found.prefixes += int64(len(w.prefix.raw))
	err := w.visit(&w.prefix, nil)
	w.prefix.raw = w.prefix.raw[:0]
	return err
}

// measure finds what a rewrite of g would take. It counts on trimming only if
// the rewrite may trim too, or else the file would look sparse for ever.
func (s *Store) measure(g *segment, snapshot Snapshot, pace *pacer) (measurement, error) {
	var whole, trimmed int64
	found, err := s.walkLive(g, snapshot, pace, func(record *Record, keep []byte) error {
		whole += int64(len(record.raw))
		trimmed += int64(record.sizeWith(keep))
		return nil
	})
	found.live = trimmed
	if err == nil && trimmed < whole && s.sparse(g, trimmed) && !s.allowsNewFormat() {
		found.live = whole
	}
	return found, err
}
