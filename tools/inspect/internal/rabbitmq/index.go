package rabbitmq

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"slices"
)

// A queue's files come in pairs, N.qi and N.qs. Each begins with a header of 64
// bytes: a magic word, the version, and the first sequence number that it covers.
// All numbers are big-endian.
//
// An entry of the index has 32 bytes:
//
//	0   1 if there is a message, and 0 if there is none or it was acknowledged
//	1   1 if it is persistent
//	2   0
//	3   where it is: 0 in memory, 1 in the shared store, 2 in N.qs
//	4   its id in the shared store (16), or its offset (8) and size (4) in N.qs
//	20  the size of its body (4)
//	24  when it expires, in microseconds since 1970, or 0 (8)
//
// A record of the store has the size of its term (4), 1 if there is a checksum,
// the low half of the term's CRC-32 (2), a spare byte, and the term.
const (
	indexExtension = ".qi"
	storeExtension = ".qs"
	indexMagic     = "RCQI"
	storeMagic     = "RCQS"
	formatVersion  = 2

	fileHeaderSize   = 64
	entrySize        = 32
	recordHeaderSize = 8

	inMemory      = 0
	inSharedStore = 1
	inQueueStore  = 2
)

var be = binary.BigEndian

// Entry is what a queue's index says of a message.
type Entry struct {
	// Persistent is false for a message that a restart would drop.
	Persistent bool
	BodySize   uint32
	// Expires is in microseconds since 1970, or 0 for never.
	Expires int64

	where byte
	// key is the message's id, or its place in the queue's store.
	key messageID
}

// parse fills e from an entry that is in use, and reports whether that is valid.
func (e *Entry) parse(raw []byte) bool {
	*e = Entry{
		Persistent: raw[1] == 1,
		BodySize:   be.Uint32(raw[20:]),
		Expires:    int64(be.Uint64(raw[24:])),
		where:      raw[3],
		key:        messageID(raw[4:20]),
	}
	return raw[0] == 1 && raw[1] <= 1 && raw[2] == 0 && e.where <= inQueueStore
}

// storePlace returns where the record is in the queue's store, with its header.
func (e *Entry) storePlace() (offset, size int64) {
	return int64(be.Uint64(e.key[:])), recordHeaderSize + int64(be.Uint32(e.key[8:]))
}

// checkHeader opens a file of a queue. Unless the problem is Unsupported, what
// follows the header may still be sound.
func checkHeader(w *window, path, magic string) *Problem {
	if err := w.open(path); err != nil {
		return problem(Damaged, "%v", err).at(path, 0)
	}
	header, err := w.read(0, fileHeaderSize)
	switch {
	case w.size == 0: // a kill can come between making a file and writing to it
		return problem(Missing, "the file is empty").at(path, 0)
	case err != nil:
		return problem(Damaged, "the header cannot be read: %v", err).at(path, 0)
	case string(header[:4]) != magic:
		return problem(Damaged, "the header does not begin with %s", magic).at(path, 0)
	case header[4] != formatVersion:
		return problem(Unsupported, "version %d of a queue's files is not read", header[4]).at(path, 0)
	}
	return nil
}

// walker goes through the indexes of queues.
type walker struct {
	index, store window
	item         Item
	// visit gets item, and reports whether to go on.
	visit func(*Item) bool
}

func (w *walker) close() {
	w.index.close()
	w.store.close()
}

// report visits a problem, if there is one.
func (w *walker) report(p *Problem) bool {
	return p == nil || w.visit(&Item{Queue: w.item.Queue, Problem: p})
}

func (w *walker) queue(q *Queue) bool {
	w.item.Queue = q
	for _, l := range q.levels {
		if !w.level(l) {
			return false
		}
	}
	return true
}

func (w *walker) level(l *level) bool {
	problems := slices.Clone(l.problems)
	if !l.named {
		problems = append(problems, problem(Damaged, "the queue's name cannot be read").at(l.dir+"/.queue_name", 0))
	}
	for _, number := range l.stores {
		if _, ok := slices.BinarySearch(l.indexes, number); !ok {
			orphan := numberedPath(l.dir, number, storeExtension)
			problems = append(problems, problem(Missing, "no index says which of these messages are queued").at(orphan, 0))
		}
	}
	for _, p := range problems {
		if !w.report(p) {
			return false
		}
	}
	for _, number := range l.indexes {
		if !w.segment(l, number) {
			return false
		}
	}
	return true
}

func (w *walker) segment(l *level, number uint64) bool {
	w.item.indexFile = numberedPath(l.dir, number, indexExtension)
	w.item.storeFile = numberedPath(l.dir, number, storeExtension)
	problems := []*Problem{checkHeader(&w.index, w.item.indexFile, indexMagic)}
	if _, ok := slices.BinarySearch(l.stores, number); ok {
		problems = append(problems, checkHeader(&w.store, w.item.storeFile, storeMagic))
	}
	for _, p := range problems {
		if !w.report(p) {
			return false
		}
		if p != nil && p.Kind == Unsupported {
			return true
		}
	}
	for offset := int64(fileHeaderSize); offset < w.index.size; offset += entrySize {
		raw, err := w.index.read(offset, entrySize)
		if err != nil {
			return w.report(problem(Damaged, "the rest of the index cannot be read: %v", err).at(w.item.indexFile, offset))
		}
		w.item.indexOffset = offset
		more := true
		switch {
		case raw[0] == 0:
		case w.item.parse(raw):
			more = w.visit(&w.item)
		default:
			more = w.report(problem(Damaged, "the index entry is not valid").at(w.item.indexFile, offset))
		}
		if !more {
			return false
		}
	}
	return true
}

// findRecord checks that the queue's store has the record that an entry names.
func findRecord(w *window, at Place) *Problem {
	var header []byte
	err := w.open(at.File)
	if err == nil && at.Size > w.size-at.Offset {
		err = errPastEnd
	}
	if err == nil {
		header, err = w.read(at.Offset, recordHeaderSize)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errPastEnd), err == nil && be.Uint64(header) == 0:
		return problem(Missing, "the queue's store does not have the message")
	case err != nil:
		return problem(Damaged, "%v", err)
	case recordHeaderSize+int64(be.Uint32(header)) != at.Size || at.Size > maxRecordSize:
		return problem(Damaged, "the record does not have the size that the index gives")
	}
	return nil
}

// recordTerm returns the term in a record of a queue's store.
func recordTerm(record []byte) ([]byte, *Problem) {
	term := record[recordHeaderSize:]
	hasChecksum := record[4]&1 == 1
	if hasChecksum && uint16(crc32.ChecksumIEEE(term)) != be.Uint16(record[5:]) {
		return nil, problem(Damaged, "the checksum does not match")
	}
	return term, nil
}
