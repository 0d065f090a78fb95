// Package varint reads and writes the runs of unsigned varints that stored
// state is made of.
package varint

import (
	"encoding/binary"
	"math/bits"
)

// Append appends each value.
func Append(dst []byte, values ...uint64) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, v)
	}
	return dst
}

// AppendBytes appends b behind its length.
func AppendBytes(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

// Bool returns the value that stands for b.
func Bool(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Reader consumes a buffer. After bad input it yields zeros, so that callers
// check Failed once, at the end.
type Reader struct {
	rest   []byte
	failed bool
}

// NewReader returns a Reader of b.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Uint reads one value.
func (r *Reader) Uint() uint64 {
	// Most values take one byte.
	if rest := r.rest; len(rest) > 0 && rest[0] < 0x80 {
		r.rest = rest[1:]
		return uint64(rest[0])
	}
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a value that was converted from an int64.
func (r *Reader) Int() int64 { return int64(r.Uint()) }

// Bool reads a value made by Bool.
func (r *Reader) Bool() bool { return r.Uint() != 0 }

// Count reads how many items follow, each of at least minSize bytes, and
// refuses a number that the rest of the buffer cannot hold.
func (r *Reader) Count(minSize int) int {
	n := r.Uint()
	if n > uint64(len(r.rest)/minSize) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bytes reads a length and returns a view of that many bytes.
func (r *Reader) Bytes() []byte {
	// A length of one byte has a fast path, since every delivery reads four such values.
	if rest := r.rest; len(rest) > 0 && rest[0] < 0x80 && int(rest[0]) < len(rest) {
		end := 1 + int(rest[0])
		r.rest = rest[end:]
		return rest[1:end:end]
	}
	n := r.Count(1)
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Take returns a view of the next n bytes.
func (r *Reader) Take(n int) []byte {
	if n > len(r.rest) {
		r.Fail()
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Rest returns what has not been read.
func (r *Reader) Rest() []byte { return r.rest }

// Failed reports whether any read met bad input.
func (r *Reader) Failed() bool { return r.failed }

// Fail marks the input as bad, for a reason that the caller has found.
func (r *Reader) Fail() {
	r.rest = nil
	r.failed = true
}

// Size returns the bytes that a value takes.
func Size(value uint64) int { return (bits.Len64(value|1) + 6) / 7 }
