package rabbitmq

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/siltmq/siltmq/tools/inspect/internal/etf"
)

// Finding messages in a shared store.
//
// An index names such a message only by its id. Where that lies, and how many
// queues refer to it, RabbitMQ keeps in memory, so both are worked out again.
//
// A record has a size (8 bytes, counting the id and the term), the id (16), the
// term, and the byte 255. It has no checksum. A file cannot be read record by
// record, because compaction works in place: it zeroes dead records, copies the
// last live ones into those holes, and cuts the file off some time later. So
// after a kill there may be
//
//	A E 0 0 C 0 D E
//
// with zeros of any length, the remains of records, and E twice. A body may also
// hold bytes that look like a record. Hence:
//
//  1. The queues' indexes give the ids that are wanted.
//  2. The files are searched for the bytes that begin every term.
//  3. A match is a record only if it follows a wanted id that has not been found
//     yet, and the size leads to the end marker, and the term fills that size.
//  4. The search goes on after such a record, and otherwise at the next byte. So
//     nothing that is dead or damaged can hide a message that lies behind it.
const (
	sharedExtension  = ".rdq"
	sharedHeaderSize = 8 + 16
	endMarker        = 255

	// maxRecordSize leaves room beside the largest body that RabbitMQ can be set to take.
	maxRecordSize = (512 + 64) << 20
	// smallRecordSize is more than any record has that shares its file with another.
	smallRecordSize = 4 << 20
	// maxAttempts bounds the work that a file of false records can cause for each id.
	maxAttempts = 4
)

// termStart begins every stored message, which is a tuple of few elements.
var termStart = []byte{etf.Version, 104}

type messageID [16]byte

// sharedFiles are the files of a shared store, oldest first.
type sharedFiles struct {
	dir   string
	paths []string
	// err is why they could not be listed.
	err error
}

func (n *Node) listShared(dir string) sharedFiles {
	entries, err := n.list(dir)
	var numbers []uint64
	for _, e := range entries {
		if number, ok := fileNumber(e.Name(), sharedExtension); ok {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	files := sharedFiles{dir: dir, err: err}
	for _, number := range numbers {
		files.paths = append(files.paths, numberedPath(dir, number, sharedExtension))
	}
	return files
}

// sharedRecord is what is known of a wanted message.
type sharedRecord struct {
	// offset and file are those of the last attempt, even if that failed.
	offset int64
	file   uint32
	// size is the record's once it is found, and until then the body's.
	size     uint32
	attempts uint8
	found    bool
	// torn says that the file ended within the last attempt.
	torn bool
	// visited says that an entry has asked for the record.
	visited bool
}

// sharedStore is a shared store that has been searched for some messages.
type sharedStore struct {
	sharedFiles
	records map[messageID]sharedRecord
	// unfound counts the records that are still wanted.
	unfound int
}

func (s *sharedStore) search(w *window) {
	s.unfound = len(s.records)
	for file := 0; file < len(s.paths) && s.unfound > 0; file++ {
		if err := w.open(s.paths[file]); err != nil {
			s.err = cmp.Or(s.err, err)
			continue
		}
		s.searchFile(w, uint32(file))
	}
}

func (s *sharedStore) searchFile(w *window, file uint32) {
	const sector = 4096
	prefix := int64(sharedHeaderSize + len(termStart))
	for offset := int64(0); offset+prefix <= w.size && s.unfound > 0; {
		data, err := w.atLeast(offset, prefix)
		if err != nil {
			s.err = cmp.Or(s.err, err)
			offset += sector - offset%sector
			continue
		}
		skip := bytes.Index(data[sharedHeaderSize:], termStart)
		if skip < 0 {
			offset += int64(len(data)) - prefix + 1
			continue
		}
		offset += int64(skip)
		offset += max(s.attempt(w, file, offset, data[skip:]), 1)
	}
}

// attempt returns the size of the record at offset, or 0 if it is not a wanted one.
func (s *sharedStore) attempt(w *window, file uint32, offset int64, header []byte) (size int64) {
	id := messageID(header[8:])
	record, wanted := s.records[id]
	if !wanted || record.found || record.attempts == maxAttempts {
		return 0
	}
	record.attempts++
	record.file = file
	record.offset = offset
	size = 8 + int64(min(be.Uint64(header), maxRecordSize)) + 1
	// The size of the body, from the index, is the second witness for a large record.
	plausible := size > sharedHeaderSize && size <= min(maxRecordSize, 2*int64(record.size)+smallRecordSize)
	record.torn = plausible && size > w.size-offset
	if plausible && isRecord(w, offset, size) {
		record.found = true
		record.size = uint32(size)
		s.unfound--
	} else {
		size = 0
	}
	s.records[id] = record
	return size
}

func isRecord(w *window, offset, size int64) bool {
	if size > smallRecordSize { // it is read only when it is needed
		last, err := w.read(offset+size-1, 1)
		return err == nil && last[0] == endMarker
	}
	record, err := w.read(offset, size)
	if err != nil || record[size-1] != endMarker {
		return false
	}
	_, rest, err := etf.Parse(sharedTerm(record))
	return err == nil && len(rest) == 0
}

func sharedTerm(record []byte) []byte { return record[sharedHeaderSize : len(record)-1] }

// locate returns where a wanted message is.
func (s *sharedStore) locate(id messageID) (Place, *Problem) {
	record := s.records[id]
	switch {
	case record.found:
		at := Place{File: s.paths[record.file], Offset: record.offset, Size: int64(record.size), Again: record.visited}
		record.visited = true
		s.records[id] = record
		return at, nil
	case record.torn:
		return Place{}, problem(Missing, "the file ends within the message").at(s.paths[record.file], record.offset)
	case record.attempts > 0:
		return Place{}, problem(Damaged, "the record's size, term and end marker do not agree").at(s.paths[record.file], record.offset)
	case s.err != nil:
		return Place{}, problem(Damaged, "the message is not in what can be read of the shared store: %v", s.err).at(s.dir, 0)
	}
	return Place{}, problem(Missing, "the shared store does not have the message")
}
