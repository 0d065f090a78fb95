package msgstore

import "slices"

// This file finds records among damaged bytes. The running store and Salvage
// both use it, so that the one loses no more than the other.
//
// A record says where the next one starts. While a walk is in step like that,
// it takes a record whose header has one wrong byte, or whose checksum fails.
// Once out of step it tries every offset, and takes only a record that passes
// both its checks unmended. The header's check includes the address and the
// store's secret, so neither a stale record nor one inside a payload passes.

// startsAt reports whether b starts with a header that needs no mending.
// It is one expression so that it is inlined, since resync calls it for every byte.
func (s salt) startsAt(addr Address, b []byte) bool {
	return len(b) >= recordHeaderSize &&
		le.Uint32(b) != 0 &&
		le.Uint32(b) == s.check(addr, (*[recordHeaderSize]byte)(b))
}

// decodeIntact is decode for a walk that is out of step.
func (s salt) decodeIntact(r *Record, addr Address, b []byte) bool {
	return s.startsAt(addr, b) && decodeWith(r, addr, (*[recordHeaderSize]byte)(b), b) && !r.Damaged
}

// resync returns the first offset after a bad one at which the data of segment
// id has an intact record, or the data's length. It overwrites r.
func (s salt) resync(r *Record, id uint64, data []byte, bad int64) int64 {
	next := bad + 1
	for next < int64(len(data)) && !s.decodeIntact(r, addressOf(id, next), data[next:]) {
		next++
	}
	return next
}

// nextPacked fills r from the first record in b, which is part of a block of
// pack g. It returns where that record's prefix starts and where the record
// ends, or len(b) twice if there is none. A start above zero means damage.
func (s salt) nextPacked(r *Record, g *segment, b []byte) (start, end int) {
	if end := s.decodePacked(r, g, b, salt.decode); end > 0 {
		return 0, end
	}
	for start = 1; start < len(b); start++ {
		if size := s.decodePacked(r, g, b[start:], salt.decodeIntact); size > 0 {
			return start, start + size
		}
	}
	return len(b), len(b)
}

// carver rebuilds the table of a pack whose own is broken.
type carver struct {
	pack   *segment
	table  *packTable
	record Record
	buffer []byte
}

// carve returns a table for the blocks that it finds in data. Each block ends
// in its own checksum, which shows where the next one starts. Beyond a damaged
// block, only records that are not compressed can be found.
func (s salt) carve(pack *segment, data []byte) *packTable {
	c := carver{pack: pack, table: &packTable{salt: s, carved: true}}
	for c.addBlock(data) {
	}
	c.table.sealed = len(c.table.blocks)
	c.addLooseRecords(data)
	return c.table
}

// addBlock reports whether a whole block follows those in the table.
func (c *carver) addBlock(data []byte) bool {
	t := c.table
	rest := data[t.end:]
	crc := ^uint32(0)
	for end := 1; end+checksumSize <= len(rest); end++ {
		crc = castagnoli[byte(crc)^rest[end-1]] ^ crc>>8
		if ^crc != le.Uint32(rest[end:]) {
			continue
		}
		for _, compression := range [...]Compression{NoCompression, Zstd, S2} {
			if first, used := c.measure(compression, rest[:end]); used > 0 {
				t.blocks = append(t.blocks, packEntry{first: first, offset: t.end, compression: compression})
				t.end += int64(end + checksumSize)
				t.used += used
				t.compression = max(t.compression, compression)
				return true
			}
		}
	}
	return false
}

// measure returns a block's first address and the bytes of its records, or
// zeros for bytes that match a checksum by chance.
func (c *carver) measure(compression Compression, stored []byte) (first Address, used int64) {
	block, ok := compression.contents(&c.buffer, stored)
	for ok && len(block) > 0 {
		size := c.table.salt.decodePacked(&c.record, c.pack, block, salt.decode)
		if size == 0 {
			return 0, 0
		}
		if first == 0 {
			first = c.record.Addr
		}
		used += int64(len(c.record.raw))
		block = block[size:]
	}
	return first, used
}

// addLooseRecords groups the records after the last whole block, so that
// reading one of them need not search the rest of the file.
func (c *carver) addLooseRecords(data []byte) {
	t := c.table
	for {
		start, end := t.salt.nextPacked(&c.record, c.pack, data[t.end:])
		if start == end {
			t.blocks = slices.Clip(t.blocks)
			return
		}
		offset := t.end + int64(start)
		loose := t.blocks[t.sealed:]
		if len(loose) == 0 || offset-loose[len(loose)-1].offset >= packBlockSize {
			t.blocks = append(t.blocks, packEntry{first: c.record.Addr, offset: offset})
		}
		t.end += int64(end)
		t.used += int64(len(c.record.raw))
	}
}
