package msgstore

// A record with many references can be mostly dead weight while one owner
// lags. Compaction then trims it: it keeps only the references that are held.
// Indexes and summaries know a record by its original size, so a trimmed one
// carries that in its prefix, and reads back with it.

const (
	// trimmedBit is inverted in the address that starts a trimmed record's prefix.
	trimmedBit        Address = 1 << 63
	trimmedPrefixSize         = addressSize + 4
	// A record is trimmed only if that saves minTrimSaving bytes, and one in trimShare.
	minTrimSaving = 16
	trimShare     = 16
)

// forTrimmed returns the salt of a trimmed record's header, whose check thus
// covers the original size.
func (s salt) forTrimmed(size uint32) salt { return s ^ salt(uint64(size)*0x9E3779B97F4A7C15) }

// saltOf returns the salt of r's header.
func (s salt) saltOf(r *Record) salt {
	if r.trimmed() {
		return s.forTrimmed(r.Size)
	}
	return s
}

func (r *Record) trimmed() bool { return len(r.raw) != int(r.Size) }

// sizeWith returns the bytes that r takes with the given encoded references.
func (r *Record) sizeWith(refs []byte) int { return recordHeaderSize + len(r.Payload) + len(refs) }

// worthTrimming reports whether r should be stored with only the held references.
func (r *Record) worthTrimming(held []byte) bool {
	saving := len(r.refs) - len(held) - (trimmedPrefixSize - addressSize)
	return !r.Damaged && saving >= max(minTrimSaving, len(r.raw)/trimShare)
}

// decodePacked uses decode to fill r from the prefix and the record that start
// b, in pack g. It returns their size, or zero if there are none.
func (s salt) decodePacked(r *Record, g *segment, b []byte, decode func(salt, *Record, Address, []byte) bool) int {
	if len(b) < addressSize+recordHeaderSize {
		return 0
	}
	addr := Address(le.Uint64(b))
	if g.covers(addr.Segment()) {
		if !decode(s, r, addr, b[addressSize:]) {
			return 0
		}
		return addressSize + len(r.raw)
	}
	addr ^= trimmedBit
	size := le.Uint32(b[addressSize:])
	if !g.covers(addr.Segment()) || !decode(s.forTrimmed(size), r, addr, b[trimmedPrefixSize:]) {
		return 0
	}
	r.Size = size
	return trimmedPrefixSize + len(r.raw)
}

// appendPacked appends r after its prefix, with refs in place of its own. The
// header is made anew, which leaves behind a wrong byte that was mended.
func (s salt) appendPacked(dst []byte, r *Record, refs []byte) []byte {
	if r.sizeWith(refs) == int(r.Size) {
		dst = le.AppendUint64(dst, uint64(r.Addr))
	} else {
		dst = le.AppendUint64(dst, uint64(r.Addr^trimmedBit))
		dst = le.AppendUint32(dst, r.Size)
		s = s.forTrimmed(r.Size)
	}
	at := len(dst)
	if r.Damaged || !r.mended && len(refs) == len(r.refs) {
		return append(dst, r.raw...)
	}
	dst = append(dst, r.raw[:recordHeaderSize+len(r.Payload)]...)
	dst = append(dst, refs...)
	header := (*[recordHeaderSize]byte)(dst[at:])
	sum := checksum(dst[at+recordHeaderSize:])
	s.putHeader(header, r.Addr, r.Kind, r.form.with(len(r.Payload)), len(refs), sum)
	return dst
}
