package msgstore

import "math/bits"

// form is the top bits of a header's payload size, which no payload reaches. shared.go explains the last two.
type form uint8

const (
	ordinary form = iota
	sharedPayload
	alias
)

const formShift = 30

// with returns the header field for a payload of that size.
func (f form) with(size int) uint32 { return uint32(f)<<formShift | uint32(size) }

// salt is a store's secret. Mixed with the address into each header's check,
// it keeps stale records, and records inside payloads, from ever passing.
type salt uint64

func fold(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a, b)
	return hi ^ lo
}

// check returns the value of a header's first four bytes, given the rest.
// It is never zero, so that unwritten space is never a record.
func (s salt) check(addr Address, header *[recordHeaderSize]byte) uint32 {
	const odd1, odd2, odd3 = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
	h := fold(uint64(s)^uint64(addr), odd1)
	h = fold(h^le.Uint64(header[4:]), odd2)
	h = fold(h^uint64(le.Uint32(header[12:])), odd3)
	return max(uint32(h^h>>32), 1)
}

func (s salt) putHeader(header *[recordHeaderSize]byte, addr Address, kind uint8, formAndSize uint32, refs int, sum uint32) {
	refsAndKind := uint32(refs)<<8 | uint32(kind)
	// One store, since check loads these eight bytes at once and would otherwise stall.
	le.PutUint64(header[4:], uint64(refsAndKind)<<32|uint64(formAndSize))
	le.PutUint32(header[12:], sum)
	le.PutUint32(header[:], s.check(addr, header))
}

// decode fills r from the record that starts b, and reports whether one does.
func (s salt) decode(r *Record, addr Address, b []byte) bool {
	if len(b) < recordHeaderSize {
		return false
	}
	header := (*[recordHeaderSize]byte)(b)
	if le.Uint32(b) == s.check(addr, header) {
		return decodeWith(r, addr, header, b)
	}
	return s.decodeMended(r, addr, b)
}

// decodeMended tries every value of every header byte, so that one wrong byte
// does not hide where the next record starts. The payload must then be intact.
func (s salt) decodeMended(r *Record, addr Address, b []byte) bool {
	header := [recordHeaderSize]byte(b)
	if header == [recordHeaderSize]byte{} {
		return false
	}
	for i, original := range header {
		for value := range 256 {
			header[i] = byte(value)
			passes := le.Uint32(header[:]) == s.check(addr, &header)
			if passes && decodeWith(r, addr, &header, b) && !r.Damaged {
				r.mended = true
				return true
			}
		}
		header[i] = original
	}
	return false
}

// decodeWith is decode for a header that has passed its check. It reports false if b ends before the record does.
func decodeWith(r *Record, addr Address, header *[recordHeaderSize]byte, b []byte) bool {
	formAndSize := le.Uint32(header[4:])
	payloadEnd := recordHeaderSize + int64(formAndSize&(1<<formShift-1))
	end := payloadEnd + int64(le.Uint32(header[8:])>>8)
	if end > int64(len(b)) {
		return false
	}
	r.Location = Location{Addr: addr, Size: uint32(end)}
	r.Kind = header[8]
	r.raw = b[:end]
	r.Payload = b[recordHeaderSize:payloadEnd:payloadEnd]
	r.refs = b[payloadEnd:end]
	r.mended = false
	r.form = form(formAndSize >> formShift)
	r.sharedAt = 0
	syndrome := checksum(b[recordHeaderSize:end]) ^ le.Uint32(header[12:])
	r.Damaged = syndrome != 0
	if r.Damaged {
		r.refs, _ = mend(r.refs, syndrome)
	}
	return true
}
