package inspect

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/msgstore"
)

// errEnough ends a walk early, and is no failure.
var errEnough = errors.New("enough")

// logWalk is a pass over the records of a site's log, dead ones too. It needs no
// recovery to succeed, reads past damage, and follows a running broker's GC.
type logWalk struct {
	site
	// frozen is the store to start with, if a broker is running.
	frozen *frozen
	// segment, unless it is zero, is the only one to visit.
	segment uint64
	record  func(path string, record *msgstore.Record) error
	fault   func(msgstore.Fault)
	// progress is given the bytes that there are, and returns what counts those that are done.
	progress func(total int64) func(int64)

	advance func(int64)
	// last is the last record that was visited, and through the last segment that will be.
	last    msgstore.Address
	through uint64
	// reported has the faults of the store as a whole and of the file, which a walk that goes on meets again.
	reported map[msgstore.Fault]bool
	// origins holds those of the last record's segment.
	origins map[msgstore.Address][]byte
}

func startOf(segment uint64) msgstore.Address {
	return msgstore.Address(segment * msgstore.MaxSegmentSize)
}

func (w *logWalk) run() error {
	w.reported = map[msgstore.Fault]bool{}
	w.origins = map[msgstore.Address][]byte{}
	w.through = cmp.Or(w.segment, math.MaxUint64)
	var err error
	switch {
	case w.loose != nil:
		err = w.walkLoose()
	case w.frozen != nil:
		err = w.walkRunning()
	default:
		err = w.walk(disk.OS)
	}
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

// walkRunning ends with the segment that was the last at its start, however fast the log grows.
func (w *logWalk) walkRunning() error {
	var newest uint64
	for path := range w.frozen.log {
		file, _ := logFileNamed(path)
		newest = max(newest, file.Last)
	}
	w.through = min(w.through, newest)
	for {
		err := w.walk(w.frozen)
		if !w.frozen.failed {
			return err
		}
		if w.frozen, err = freeze(w.messages); err != nil {
			return err
		}
	}
}

// walkLoose shows each file to the engine as the only one of its store, whose
// checkpoint has the secret that tells records from other bytes.
func (w *logWalk) walkLoose() error {
	copies, err := readCheckpoints(w.messages)
	if err != nil {
		return err
	}
	var total int64
	files := make([]looseFS, len(w.loose))
	for i, path := range w.loose {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		file, _ := logFileNamed(path)
		files[i] = looseFS{FS: &frozen{FS: disk.OS, copies: copies}, path: path, entry: disk.Entry{Name: file.FileName(), Size: info.Size()}}
		total += info.Size()
	}
	w.advance = w.progress(total)
	record, fault := w.record, w.fault
	for _, file := range files {
		w.last = 0
		w.record = func(_ string, r *msgstore.Record) error { return record(file.path, r) }
		w.fault = func(f msgstore.Fault) {
			if filepath.Base(f.Path) == file.entry.Name { // the others are missing by design
				f.Path = file.path
				fault(f)
			}
		}
		clear(w.reported)
		if err := w.walk(file); err != nil {
			return err
		}
	}
	return nil
}

// looseFS has one file in its log.
type looseFS struct {
	disk.FS
	path  string
	entry disk.Entry
}

func (l looseFS) List(string) ([]disk.Entry, error) { return []disk.Entry{l.entry}, nil }

func (l looseFS) Open(path string) (disk.File, error) {
	if filepath.Base(path) == l.entry.Name {
		path = l.path
	}
	return l.FS.Open(path)
}

// walk goes on after the last record. It starts with that one's segment, for the origins.
func (w *logWalk) walk(files disk.FS) error {
	salvage, err := msgstore.OpenSalvage(w.messages, msgstore.Options{FS: files})
	if err != nil {
		return err
	}
	from := startOf(max(w.segment, w.last.Segment()))
	if w.advance == nil {
		w.advance = w.progress(salvage.Size(from))
	}
	return salvage.Walk(from, msgstore.SalvageVisitor{Record: w.visit, Fault: w.noteFault, Progress: w.advance})
}

func (w *logWalk) hasMoved() bool { return w.frozen != nil && w.frozen.failed }

func (w *logWalk) visit(path string, record *msgstore.Record) error {
	switch {
	case w.hasMoved():
		return errMoved
	case record.Addr.Segment() > w.through && w.loose == nil:
		return errEnough
	case record.Addr.Segment() > w.through || record.Addr <= w.last:
		return nil
	case record.Addr.Segment() != w.last.Segment():
		clear(w.origins)
		maps.DeleteFunc(w.reported, func(f msgstore.Fault, _ bool) bool {
			file, isLog := logFileNamed(f.Path)
			return isLog && f.Addr.Offset() > 0 && file.Last < record.Addr.Segment()
		})
	}
	w.last = record.Addr
	if record.Kind == records.KindOrigin && !record.Damaged && len(record.Payload) <= envelope.MaxOriginSize {
		w.origins[record.Addr] = bytes.Clone(record.Payload)
	}
	return w.record(path, record)
}

func (w *logWalk) noteFault(f msgstore.Fault) {
	file, isLog := logFileNamed(f.Path)
	isOutside := isLog && (file.First > w.through || file.Last < w.segment)
	if !w.hasMoved() && !isOutside && !w.reported[f] {
		w.reported[f] = true
		w.fault(f)
	}
}

// fillOrigin is ledger.Origins.Fill for the record that is being visited.
func (w *logWalk) fillOrigin(m *envelope.Envelope, record *msgstore.Record) {
	if link, linked := records.OriginOf(record.Addr, record.Payload); linked {
		m.Origin = w.origins[link.Addr]
	}
}

// storedRefs returns the references that outlast a restart.
func storedRefs(record *msgstore.Record) []msgstore.Ref {
	return slices.DeleteFunc(record.AppendRefs(nil), func(ref msgstore.Ref) bool { return ref.Volatile })
}
