package msgstore

import (
	"fmt"

	"github.com/siltmq/siltmq/internal/base/crc32c"
	"github.com/siltmq/siltmq/internal/base/disk"
)

const (
	// writeBufferSize bounds what is gathered for one system call.
	writeBufferSize = 1 << 20
	// directWriteSize is the size from which a part is written without a copy.
	directWriteSize = 32 << 10
)

// Appender encodes the records of one flush, and writes them to the room that
// was reserved for it. It is the [Writer]'s, or that of a [Pipelined] flush.
type Appender struct {
	store *Store

	active *segment // nil until the first write after opening
	file   disk.File
	// recycled says that old bytes follow what was written, instead of zeros.
	recycled bool
	// counts is where the records' references are added up.
	counts *summary
	// limit is the offset in active at which the room ends.
	limit int64

	buffer   []byte
	bufferAt int64 // the offset in active at which buffer goes
	refs     []byte
	appended bool // since the last flush
	// withholds says that the next write leaves its first header in withheld (pipeline.go).
	withholds bool
	withheld  [recordHeaderSize]byte
	// scratch holds the payload of a mark or an alias.
	scratch [maxAliasPayload]byte
}

func (a *Appender) offset() int64 { return a.bufferAt + int64(len(a.buffer)) }

// Append adds a record whose payload is the parts joined, and counts its
// references. Kinds 0 to 254 are the caller's. It panics on kind 255, on more
// than MaxRefs references, and when it runs out of reserved room.
func (a *Appender) Append(kind uint8, refs []Ref, parts ...[]byte) Location {
	checkKind(kind)
	loc := a.append(kind, ordinary, refs, parts...)
	a.counts.countRefs(loc.Size, refs)
	if len(refs) == 0 && a.store.isPrefix(kind) {
		a.counts.countPrefix(loc.Size)
	}
	return loc
}

func checkKind(kind uint8) {
	if kind == markKind {
		panic("msgstore: kind 255 is the store's own")
	}
}

// append is Append without the counting.
func (a *Appender) append(kind uint8, f form, refs []Ref, parts ...[]byte) Location {
	a.refs = a.refs[:0]
	for i := range refs {
		a.refs = appendRef(a.refs, &refs[i])
	}
	payload := 0
	for _, part := range parts {
		payload += len(part)
	}
	size := recordHeaderSize + payload + len(a.refs)
	if a.offset()+int64(size) > a.limit || len(refs) > MaxRefs {
		panic("msgstore: Append beyond what was reserved")
	}
	loc := Location{Addr: addressOf(a.active.first, a.offset()), Size: uint32(size)}
	if len(a.buffer)+min(size, directWriteSize) > writeBufferSize {
		a.writeBuffer()
	}
	at := len(a.buffer)
	a.buffer = append(a.buffer, make([]byte, recordHeaderSize)...)
	if payload < directWriteSize {
		for _, part := range parts {
			a.buffer = append(a.buffer, part...)
		}
		a.buffer = append(a.buffer, a.refs...)
		a.seal(at, loc.Addr, kind, f.with(payload), checksum(a.buffer[at+recordHeaderSize:]))
	} else {
		a.appendLarge(at, loc.Addr, kind, f.with(payload), parts)
	}
	a.appended = true
	return loc
}

// appendLarge is the rest of append for a large payload. The header at that offset
// of the buffer is filled in first, since it may be written before the parts are.
func (a *Appender) appendLarge(at int, addr Address, kind uint8, formAndSize uint32, parts [][]byte) {
	var sum uint32
	for _, part := range parts {
		sum = crc32c.Update(sum, part)
	}
	a.seal(at, addr, kind, formAndSize, crc32c.Update(sum, a.refs))
	for _, part := range parts {
		if len(a.buffer)+len(part) <= writeBufferSize {
			a.buffer = append(a.buffer, part...)
			continue
		}
		a.writeBuffer()
		a.write(part)
	}
	a.buffer = append(a.buffer, a.refs...)
}

func (a *Appender) seal(at int, addr Address, kind uint8, formAndSize, sum uint32) {
	a.store.salt.putHeader((*[recordHeaderSize]byte)(a.buffer[at:]), addr, kind, formAndSize, len(a.refs), sum)
}

// finish appends a mark that names a synced position, and writes all that is buffered.
func (a *Appender) finish(synced Address) {
	a.append(markKind, ordinary, nil, le.AppendUint64(a.scratch[:0], uint64(synced)))
	// In a reused file old bytes follow, which replay would report as a torn write.
	// So a header of zeros goes after the mark, and the next flush overwrites it.
	var blank int64
	if a.recycled {
		blank = min(recordHeaderSize, a.active.size.Load()-a.offset())
		a.buffer = append(a.buffer, make([]byte, blank)...)
	}
	a.writeBuffer()
	a.bufferAt -= blank
	a.appended = false
}

func (a *Appender) writeBuffer() {
	b := a.buffer
	if a.withholds {
		a.withholds = false
		b = b[copy(a.withheld[:], b):]
		a.bufferAt += recordHeaderSize
	}
	a.write(b)
	a.buffer = a.buffer[:0]
}

func (a *Appender) write(b []byte) {
	a.writeAt(b, a.bufferAt)
	a.bufferAt += int64(len(b))
}

// writeAt fails the store on an error, which the end of the flush then reports.
func (a *Appender) writeAt(b []byte, offset int64) {
	s := a.store
	if s.Err() == nil {
		_, err := a.file.WriteAt(b, offset)
		for failures := 0; err != nil && disk.IsFull(err); failures++ {
			if !s.awaitRoom(err, failures) {
				break
			}
			_, err = a.file.WriteAt(b, offset)
		}
		if err != nil {
			_ = s.fail(fmt.Errorf("writing the log: %w", err))
		}
	}
	s.unsavedLog.Add(int64(len(b)))
	s.counters.written.Add(int64(len(b)))
}
