package timeseries

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/siltmq/siltmq/internal/base/crc32c"
	"github.com/siltmq/siltmq/internal/base/varint"
)

// The file is a header and then records, each in a checksummed block.
// docs/format/history.md has the layout.
const (
	magic           = "SILTHIST"
	version         = 1
	blockHeaderSize = 8
	// maxBlock holds the first record of some million series.
	maxBlock = 64 << 20
	// maxTime is in the year 10889, and keeps sums of times from overflowing.
	maxTime = 1 << 48
)

var errMalformed = errors.New("a record is malformed")

// record is one step of a Store: series that end, series that begin, and a frame.
type record struct {
	forgotten map[uint64]bool
	// born have their values at the start of the frame.
	born  []series
	frame frame
}

func (r *record) forget(id uint64) {
	if r.forgotten == nil {
		r.forgotten = map[uint64]bool{}
	}
	r.forgotten[id] = true
}

// sealBlock fills in the length and checksum, for which a block has left room.
func sealBlock(block []byte) []byte {
	binary.LittleEndian.PutUint32(block[4:], uint32(len(block)-blockHeaderSize))
	binary.LittleEndian.PutUint32(block, crc32c.Checksum(block[4:]))
	return block
}

func encodeHeader(version uint64) []byte {
	return sealBlock(varint.Append(append(make([]byte, blockHeaderSize), magic...), version))
}

// encode returns the record as a block, for which it reuses buffer.
func (r *record) encode(buffer []byte) []byte {
	b := append(buffer[:0], make([]byte, blockHeaderSize)...)
	b = varint.Append(b, uint64(r.frame.start), uint64(r.frame.end-r.frame.start), uint64(len(r.forgotten)))
	for id := range r.forgotten {
		b = varint.Append(b, id)
	}
	b = varint.Append(b, uint64(len(r.born)))
	for i := range r.born {
		born := &r.born[i]
		b = appendRow(varint.Append(b, born.id, uint64(born.key)), &born.latest)
	}
	return sealBlock(append(b, r.frame.entries...))
}

func (p *past) decode(payload []byte) (*record, error) {
	var r record
	from := varint.NewReader(payload)
	start := from.Int()
	width := from.Int()
	if start < -maxTime || start > maxTime || width < 1 || width > maxTime {
		from.Fail()
	}
	for range from.Count(1) {
		r.forget(from.Uint())
	}
	for range from.Count(3) {
		born := series{id: from.Uint(), key: Key(from.Uint())}
		readRow(&from, &born.latest)
		if born.id == 0 || born.id >= noMore/2 {
			return nil, errMalformed
		}
		r.born = append(r.born, born)
	}
	c := newCursor(from.Rest())
	for c.next() && c.id < noMore/2 {
		p.builder.add(c.id, &c.change)
	}
	r.frame = p.builder.finish(start, start+width)
	if from.Failed() || c.from.Failed() || c.id != noMore {
		return nil, errMalformed
	}
	return &r, nil
}

// blockReader reads the blocks of a file.
type blockReader struct {
	from *bufio.Reader
	// left is how many bytes the file has after the last whole block.
	left   int64
	buffer []byte
}

// next returns a payload, which is valid until the next call.
func (b *blockReader) next() ([]byte, error) {
	header, err := b.from.Peek(blockHeaderSize)
	if err != nil {
		return nil, fmt.Errorf("a block has no header: %w", err)
	}
	size := blockHeaderSize + int64(binary.LittleEndian.Uint32(header[4:]))
	if size > min(b.left, maxBlock) {
		return nil, errors.New("a block is cut short")
	}
	b.buffer = slices.Grow(b.buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(b.from, b.buffer); err != nil {
		return nil, err
	}
	if binary.LittleEndian.Uint32(b.buffer) != crc32c.Checksum(b.buffer[4:]) {
		return nil, errors.New("a block has the wrong checksum")
	}
	b.left -= size
	return b.buffer[blockHeaderSize:], nil
}

// replay adds the records of a file, up to the first that is not sound.
func (p *past) replay(file io.ReaderAt, size int64) error {
	blocks := blockReader{from: bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64<<10), left: size}
	header, err := blocks.next()
	if err != nil {
		return err
	}
	from := varint.NewReader(header)
	if string(from.Take(len(magic))) != magic {
		return errors.New("it is no history file")
	}
	if found := from.Uint(); found != version {
		return fmt.Errorf("it has format %d, and this release reads %d", found, version)
	}
	for blocks.left > 0 {
		payload, err := blocks.next()
		if err != nil {
			return err
		}
		r, err := p.decode(payload)
		if err != nil {
			return err
		}
		p.frames = p.withFrame(r.frame)
		p.update(r)
	}
	return nil
}
