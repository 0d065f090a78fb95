package qindex

import (
	"encoding/binary"
	"hash/crc32"
)

const (
	formatVersion = 1

	entrySize       = 24
	blockSize       = 4096
	blockHeaderSize = 16
	blockEntries    = (blockSize - blockHeaderSize) / entrySize
	fileBlocks      = 256
	fileEntries     = fileBlocks * blockEntries

	// The last word of an entry is the expiry time, under a byte of flags.
	flagVolatile = 1 << 56
	flagGated    = 1 << 57
	flagRewound  = 1 << 58
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

func appendEntry(dst []byte, e *Entry) []byte {
	last := e.Tag()
	if e.Volatile {
		last |= flagVolatile
	}
	dst = le.AppendUint64(dst, e.Addr)
	dst = le.AppendUint32(dst, e.Size)
	dst = le.AppendUint32(dst, e.BodySize)
	return le.AppendUint64(dst, last)
}

func decodeEntry(b []byte) Entry {
	last := le.Uint64(b[16:])
	return Entry{
		Addr:     le.Uint64(b),
		Size:     le.Uint32(b[8:]),
		BodySize: le.Uint32(b[12:]),
		Volatile: last&flagVolatile != 0,
	}.WithTag(last)
}

// blockChecksum is salted with the index's id, so that another queue's block never passes.
func blockChecksum(block []byte, id uint64) uint32 {
	return crc32.Update(uint32(id)^uint32(id>>32), castagnoli, block[4:blockSize])
}

// appendBlock encodes the block that ends with entries. If they are too few,
// it starts with holes.
func appendBlock(dst []byte, id, number uint64, entries []Entry) []byte {
	at := len(dst)
	dst = le.AppendUint32(dst, 0) // the checksum is filled in last
	dst = le.AppendUint32(dst, formatVersion)
	dst = le.AppendUint64(dst, number)
	dst = append(dst, make([]byte, (blockEntries-len(entries))*entrySize)...)
	for i := range entries {
		dst = appendEntry(dst, &entries[i])
	}
	le.PutUint32(dst[at:], blockChecksum(dst[at:], id))
	return dst
}

// decodeBlock fills entries from the block that starts b, if it is whole and right.
func decodeBlock(entries []Entry, b []byte, id, number uint64) bool {
	if len(b) < blockSize || le.Uint32(b) != blockChecksum(b, id) {
		return false
	}
	if le.Uint32(b[4:]) != formatVersion || le.Uint64(b[8:]) != number {
		return false
	}
	for i := range blockEntries {
		entries[i] = decodeEntry(b[blockHeaderSize+i*entrySize:])
	}
	return true
}
