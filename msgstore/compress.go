package msgstore

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Compression names a block compressor.
type Compression uint8

// The compressors. Their numbers are stored in packs, and never change.
const (
	NoCompression Compression = iota
	S2
	Zstd
)

// maxCompressedBlock bounds the memory that reading one record can take.
// Larger records stay raw, and are read from the mapping.
const maxCompressedBlock = 4 << 20

var compressionNames = []string{"none", "s2", "zstd"}

// String returns the name: none, s2 or zstd.
func (c Compression) String() string {
	if int(c) < len(compressionNames) {
		return compressionNames[c]
	}
	return fmt.Sprintf("compression(%d)", c)
}

// MarshalText returns the name.
func (c Compression) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText sets c from its name.
func (c *Compression) UnmarshalText(name []byte) error {
	i := slices.Index(compressionNames, string(name))
	if i < 0 {
		return fmt.Errorf("compression %q is not none, s2 or zstd", name)
	}
	*c = Compression(i)
	return nil
}

// The constructors fail only on bad options, and these are fixed.
var (
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(256<<10), zstd.WithLowerEncoderMem(true))
		return e
	})
	zstdDecoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxCompressedBlock))
		return d
	})
)

// compress appends block in the smaller of its two forms, and says which.
func (c Compression) compress(dst, block []byte) ([]byte, Compression) {
	at := len(dst)
	switch {
	case len(block) > maxCompressedBlock:
	case c == S2:
		dst = slices.Grow(dst, s2.MaxEncodedLen(len(block)))
		encoded := s2.Encode(dst[at:cap(dst)], block)
		dst = dst[:at+len(encoded)]
	case c == Zstd:
		dst = zstdEncoder().EncodeAll(block, dst)
	}
	if size := len(dst) - at; size == 0 || size > len(block)-len(block)/16 {
		return append(dst[:at], block...), NoCompression
	}
	return dst, c
}

// contents returns what a stored block holds, expanded into the buffer if need be.
func (c Compression) contents(buffer *[]byte, stored []byte) (block []byte, ok bool) {
	if c == NoCompression {
		return stored, true
	}
	block, err := c.expand(*buffer, stored)
	if err != nil {
		return nil, false
	}
	*buffer = block
	return block, true
}

func (c Compression) expand(buffer, stored []byte) ([]byte, error) {
	if c == Zstd {
		return zstdDecoder().DecodeAll(stored, buffer[:0])
	}
	if size, err := s2.DecodedLen(stored); c != S2 || err != nil || size > maxCompressedBlock {
		return nil, errors.New("not a compressed block")
	}
	return s2.Decode(buffer[:cap(buffer)], stored)
}
