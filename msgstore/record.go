package msgstore

import (
	"encoding/binary"
	"fmt"

	"github.com/siltmq/siltmq/internal/base/varint"
)

const (
	formatVersion = 1
	offsetBits    = 28

	recordHeaderSize = 16
	maxRefsSize      = 1<<24 - 1
	maxRefSize       = 3 * binary.MaxVarintLen64
)

// MaxRefs is the most references that one record takes.
const MaxRefs = 559_240

// A record's header must have room for the size of that many.
const _ uint = maxRefsSize - MaxRefs*maxRefSize

// Address is where a record was first written: a segment and an offset in it.
// Later records have greater addresses, and no record has address zero.
type Address uint64

func addressOf(segment uint64, offset int64) Address {
	return Address(segment<<offsetBits | uint64(offset))
}

// Segment returns the number of the segment.
func (a Address) Segment() uint64 { return uint64(a) >> offsetBits }

// Offset returns the offset in the segment as it was first written.
func (a Address) Offset() int64 { return int64(a) & (1<<offsetBits - 1) }

// String returns "segment:offset".
func (a Address) String() string { return fmt.Sprintf("%d:%d", a.Segment(), a.Offset()) }

// Location is a record's address and its size in the log.
type Location struct {
	Addr Address
	Size uint32
}

// Ref is one reference to a record. The index gives the numbers their meaning.
type Ref struct {
	// Owner holds the reference. It must be below 1<<62.
	Owner uint64
	// Seq tells the owner's references apart.
	Seq uint64
	// Tag is stored with the reference, and takes no space when zero.
	Tag uint64
	// Volatile references vanish when the store is closed or crashes.
	Volatile bool
}

const (
	refVolatile = 1 << iota
	refTagged
	refFlagBits = iota
)

func appendRef(dst []byte, ref *Ref) []byte {
	head := ref.Owner << refFlagBits
	if ref.Volatile {
		head |= refVolatile
	}
	if ref.Tag != 0 {
		head |= refTagged
	}
	dst = binary.AppendUvarint(dst, head)
	dst = binary.AppendUvarint(dst, ref.Seq)
	if ref.Tag != 0 {
		dst = binary.AppendUvarint(dst, ref.Tag)
	}
	return dst
}

// Size returns the bytes that ref takes in its record.
func (ref *Ref) Size() int {
	size := varint.Size(ref.Owner<<refFlagBits) + varint.Size(ref.Seq)
	if ref.Tag != 0 {
		size += varint.Size(ref.Tag)
	}
	return size
}

// RecordSize bounds the log space that a record takes, for Writer.Reserve.
// Without references it is exact.
func RecordSize(payload, refs int) int { return recordHeaderSize + payload + refs*maxRefSize }

// Record is a view of a stored record. Copy whatever must outlive the next use
// of the Reader, or the call that the Record was passed to.
type Record struct {
	Location
	// Kind and Payload are as given to Writer.Append. Payload is read-only.
	Kind    uint8
	Payload []byte
	// Damaged means that the checksum failed. The payload is then wrong, and
	// the references are a best guess, good for a report.
	Damaged bool

	raw     []byte // header, payload and references as stored; shorter than Size if trimmed
	refs    []byte
	pastRun bool // written before the store was opened
	mended  bool // the header had one wrong byte
	form    form
	// sharedAt is set in an alias once it is resolved.
	sharedAt Address
}

// AppendRefs appends the references that the record was written with, less
// the volatile ones that have vanished since. GC may also have dropped released ones.
func (r *Record) AppendRefs(dst []Ref) []Ref {
	refs := varint.NewReader(r.refs)
	for len(refs.Rest()) > 0 {
		head := refs.Uint()
		ref := Ref{Owner: head >> refFlagBits, Volatile: head&refVolatile != 0}
		ref.Seq = refs.Uint()
		if head&refTagged != 0 {
			ref.Tag = refs.Uint()
		}
		if refs.Failed() { // only in a damaged record
			break
		}
		if !ref.Volatile || !r.pastRun {
			dst = append(dst, ref)
		}
	}
	return dst
}

// copyFrom makes r a copy of a record that has no references, in r's own buffer.
func (r *Record) copyFrom(other *Record) {
	raw := append(r.raw[:0], other.raw...)
	*r = *other
	r.raw = raw
	r.Payload = raw[recordHeaderSize:][:len(other.Payload)]
	r.refs = nil
}
