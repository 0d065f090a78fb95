package msgstore

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"

	"github.com/siltmq/siltmq/internal/base/crc32c"
)

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// byTopByte inverts a CRC step: the table's entries all differ in their top byte.
	byTopByte = func() (inverse [256]byte) {
		for i, entry := range castagnoli {
			inverse[entry>>24] = byte(i)
		}
		return inverse
	}()
)

const checksumSize = 4

func checksum(b []byte) uint32 { return crc32c.Checksum(b) }

// mend returns a copy of data with the one wrong byte corrected that would
// explain the syndrome (the computed checksum xor the stored one). data may be
// just the end of what was summed. Worse damage can be mistaken for one byte,
// so mend is only for structure, where a record's own checksum has the last word.
func mend(data []byte, syndrome uint32) ([]byte, bool) {
	for shift := 0; shift < 32; shift += 8 {
		if syndrome&^(0xff<<shift) == 0 {
			return data, true // the stored checksum took the hit
		}
	}
	// In long data several bytes may fit, but only one single bit does.
	at := -1
	var mask byte
	for i := len(data) - 1; i >= 0 && bits.OnesCount8(mask) != 1; i-- {
		x := byTopByte[syndrome>>24]
		syndrome = (syndrome^castagnoli[x])<<8 | uint32(x)
		if syndrome < 256 && (at < 0 || bits.OnesCount32(syndrome) == 1) {
			at = i
			mask = byte(syndrome)
		}
	}
	if at < 0 {
		return data, false
	}
	mended := bytes.Clone(data)
	mended[at] ^= mask
	return mended, true
}

// seal appends the checksum of b[from:].
func seal(b []byte, from int) []byte { return le.AppendUint32(b, checksum(b[from:])) }

// condition is the state in which checksummed bytes were found.
type condition uint8

const (
	intact condition = iota
	mended
	broken
)

// unseal strips the checksum that seal appended, and mends one wrong byte.
func unseal(sealed []byte) ([]byte, condition) {
	data := sealed[:len(sealed)-checksumSize]
	syndrome := checksum(data) ^ le.Uint32(sealed[len(data):])
	if syndrome == 0 {
		return data, intact
	}
	if data, ok := mend(data, syndrome); ok {
		return data, mended
	}
	return data, broken
}
