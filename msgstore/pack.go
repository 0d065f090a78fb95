package msgstore

import "slices"

const (
	packMagic      = "SILTPAK\n"
	packFooterSize = 40
	packEntrySize  = 17
	// packBlockSize trades compression against the cost of reading one record.
	packBlockSize = 32 << 10
	addressSize   = 8
	// trimmedPackVersion is that of a pack with trimmed records, which release 0.1 cannot read.
	trimmedPackVersion = 2
)

// packTable is a pack's footer and offset table.
type packTable struct {
	blocks      []packEntry
	end         int64 // of the last block
	used        int64
	compression Compression
	salt        salt
	trimmed     bool // at least one record is trimmed
	mended      bool
	// A carved table was rebuilt from the blocks. Only the first sealed of them
	// end in a checksum, and the others are runs of records amid damage.
	carved bool
	sealed int
}

// packEntry locates a block: a run of records, each after its address.
type packEntry struct {
	first       Address
	offset      int64
	compression Compression
}

func (t *packTable) append(dst []byte) []byte {
	from := len(dst)
	for _, b := range t.blocks {
		dst = le.AppendUint64(dst, uint64(b.first))
		dst = le.AppendUint64(dst, uint64(b.offset))
		dst = append(dst, byte(b.compression))
	}
	dst = seal(dst, from)
	from = len(dst)
	version := uint32(formatVersion)
	if t.trimmed {
		version = trimmedPackVersion
	}
	dst = append(dst, packMagic...)
	dst = le.AppendUint32(dst, version)
	dst = le.AppendUint32(dst, uint32(len(t.blocks)))
	dst = le.AppendUint32(dst, uint32(t.compression))
	dst = le.AppendUint64(dst, uint64(t.used))
	dst = le.AppendUint64(dst, uint64(t.salt))
	return seal(dst, from)
}

func decodePackTable(file []byte) (*packTable, error) { return decodePackTail(file, 0) }

// decodePackTail is given a pack's bytes from an offset on.
func decodePackTail(tail []byte, start int64) (*packTable, error) {
	if len(tail) < packFooterSize {
		return nil, ErrDamaged
	}
	tableEnd := start + int64(len(tail)-packFooterSize)
	footer, footerState := unseal(tail[tableEnd-start:])
	if footerState == broken || string(footer[:8]) != packMagic {
		return nil, ErrDamaged
	}
	version := le.Uint32(footer[8:])
	if version > trimmedPackVersion {
		return nil, newerFormat("the pack", version, trimmedPackVersion)
	}
	t := &packTable{
		end:         tableStart(tableEnd, footer),
		trimmed:     version == trimmedPackVersion,
		compression: Compression(le.Uint32(footer[16:])),
		used:        int64(le.Uint64(footer[20:])),
		salt:        salt(le.Uint64(footer[28:])),
	}
	if t.end < start {
		return nil, ErrDamaged
	}
	entries, state := unseal(tail[t.end-start : tableEnd-start])
	if state == broken {
		return nil, ErrDamaged
	}
	t.mended = state == mended || footerState == mended
	var least int64 // the lowest offset at which the next block can start
	for entry := range slices.Chunk(entries, packEntrySize) {
		b := packEntry{
			first:       Address(le.Uint64(entry)),
			offset:      int64(le.Uint64(entry[8:])),
			compression: Compression(entry[16]),
		}
		if b.offset < least || b.offset > t.end-checksumSize {
			return nil, ErrDamaged
		}
		t.blocks = append(t.blocks, b)
		least = b.offset + checksumSize
	}
	return t, nil
}

// tableStart returns where a footer says that the table starts.
func tableStart(tableEnd int64, footer []byte) int64 {
	return tableEnd - checksumSize - packEntrySize*int64(le.Uint32(footer[12:]))
}

// span returns where a block lies in the file.
func (t *packTable) span(number int) (from, to int64) {
	if number+1 < len(t.blocks) {
		return t.blocks[number].offset, t.blocks[number+1].offset
	}
	return t.blocks[number].offset, t.end
}

// stored returns a block of the file without its checksum.
func (t *packTable) stored(file []byte, number int) ([]byte, condition) {
	from, to := t.span(number)
	if t.carved && number >= t.sealed {
		return file[from:to], broken
	}
	return unseal(file[from:to])
}
