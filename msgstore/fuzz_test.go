package msgstore

import (
	"bytes"
	"errors"
	"reflect"
	"slices"
	"testing"
)

const fuzzSalt salt = 0x0123456789ABCDEF

// reseal corrects the checksum that ends b, so that the fuzzer gets past it.
func reseal(b []byte) { le.PutUint32(b[len(b)-checksumSize:], checksum(b[:len(b)-checksumSize])) }

func encodeFuzzRecord(addr Address, kind uint8, payload, refs []byte) []byte {
	b := slices.Concat(make([]byte, recordHeaderSize), payload, refs)
	fuzzSalt.putHeader((*[recordHeaderSize]byte)(b), addr, kind, ordinary.with(len(payload)), len(refs), checksum(b[recordHeaderSize:]))
	return b
}

func FuzzRecord(f *testing.F) {
	addr := addressOf(3, 64)
	good := encodeFuzzRecord(addr, 1, []byte("payload"), appendRef(nil, &Ref{Owner: 9, Seq: 300, Tag: 5}))
	f.Add(good, false)
	f.Add(good[:20], true)
	f.Add(encodeFuzzRecord(addr, 1, nil, bytes.Repeat([]byte{0xFF}, 12)), false)
	f.Add(make([]byte, 64), false)
	f.Fuzz(func(t *testing.T, b []byte, sign bool) {
		if b = bytes.Clone(b); sign && len(b) >= recordHeaderSize {
			le.PutUint32(b, fuzzSalt.check(addr, (*[recordHeaderSize]byte)(b)))
		}
		var r Record
		if !fuzzSalt.decode(&r, addr, b) {
			return
		}
		if int(r.Size) > len(b) || int(r.Size) != recordHeaderSize+len(r.Payload)+len(r.refs) || 2*len(r.AppendRefs(nil)) > len(r.refs) {
			t.Fatalf("%d bytes decode as %+v", len(b), r)
		}
		if !r.Damaged && !r.mended && !bytes.Equal(encodeFuzzRecord(addr, r.Kind, r.Payload, r.refs), b[:r.Size]) {
			t.Fatalf("%+v encodes differently", r)
		}
	})
}

func FuzzRecordWithOneWrongByte(f *testing.F) {
	for at := range uint16(40) {
		f.Add([]byte("twelve bytes"), uint64(77), uint64(at%2), at, byte(0x81))
	}
	f.Fuzz(func(t *testing.T, payload []byte, seq, tag uint64, at uint16, flip byte) {
		addr, ref := addressOf(3, 64), Ref{Owner: seq >> 2, Seq: seq, Tag: tag, Volatile: seq%2 == 1}
		b := encodeFuzzRecord(addr, 1, payload, appendRef(nil, &ref))
		i := int(at) % len(b)
		b[i] ^= flip
		var r Record
		if !fuzzSalt.decode(&r, addr, b) || int(r.Size) != len(b) || r.Damaged != (flip != 0 && i >= recordHeaderSize) {
			t.Fatalf("with byte %d changed: %+v", i, r)
		}
		if !r.Damaged && (r.Kind != 1 || !bytes.Equal(r.Payload, payload) || !slices.Equal(r.AppendRefs(nil), []Ref{ref})) {
			t.Fatalf("with byte %d changed, wrong content passes: %+v", i, r)
		}
	})
}

func FuzzSegmentHeader(f *testing.F) {
	good := segmentHeader{id: 2, previous: addressOf(1, 4000), salt: fuzzSalt}.append(nil)
	f.Add(good, false)
	f.Add(good[:39], false)
	f.Add(make([]byte, segmentHeaderSize), true)
	f.Fuzz(func(t *testing.T, b []byte, sign bool) {
		if b = bytes.Clone(b); sign && len(b) >= segmentHeaderSize {
			reseal(b[:segmentHeaderSize])
		}
		h, state, err := decodeSegmentHeader(b)
		if err != nil && !errors.Is(err, ErrNewerFormat) {
			t.Fatal(err)
		}
		if state == intact && err == nil && !bytes.Equal(h.append(nil)[12:36], b[12:36]) {
			t.Fatalf("%+v encodes differently", h)
		}
	})
}

func FuzzPackTable(f *testing.F) {
	table := packTable{blocks: []packEntry{{addressOf(1, 64), 0, S2}, {addressOf(2, 64), 10, NoCompression}}, used: 99, salt: fuzzSalt}
	f.Add(table.append(make([]byte, 20)), false)
	f.Add(table.append(make([]byte, 12)), true)
	f.Add(new(packTable).append(nil), true)
	f.Fuzz(func(t *testing.T, b []byte, sign bool) {
		if b = bytes.Clone(b); sign && len(b) >= packFooterSize {
			footer := len(b) - packFooterSize
			reseal(b[footer:])
			if from := int64(footer) - checksumSize - packEntrySize*int64(le.Uint32(b[footer+12:])); from >= 0 {
				reseal(b[from:footer])
			}
		}
		table, err := decodePackTable(b)
		if err != nil {
			if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
				t.Fatal(err)
			}
			return
		}
		end := table.end
		for _, block := range slices.Backward(table.blocks) {
			if block.offset < 0 || block.offset+checksumSize > end || end > int64(len(b)) {
				t.Fatalf("a block runs from %d to %d in %d bytes", block.offset, end, len(b))
			}
			end = block.offset
		}
		table.mended = false
		if again, err := decodePackTable(table.append(make([]byte, table.end))); err != nil || !reflect.DeepEqual(again, table) {
			t.Fatalf("%+v came back as %+v, %v", table, again, err)
		}
	})
}

func FuzzCheckpoint(f *testing.F) {
	good := (&checkpoint{number: 4, salt: fuzzSalt, position: addressOf(9, 64), clean: true, state: []byte("state"), segments: []savedSegment{
		{first: 1, last: 8, packed: true, compression: Zstd, size: 500, used: 900, summary: summary{refs: 3, weight: 900, fanout: 1}},
		{first: 9, last: 9, size: 4096, used: 64},
	}}).encode()
	f.Add(good, false)
	f.Add(append(good, "left by a longer one"...), false)
	f.Add(good[:40], true)
	incremental, _ := incrementalCheckpoint()
	f.Add(incremental, false)
	f.Fuzz(func(t *testing.T, b []byte, sign bool) {
		if b = bytes.Clone(b); sign && len(b) >= checkpointHeaderSize+checksumSize {
			le.PutUint64(b[12:], uint64(len(b)-checksumSize))
			reseal(b)
		}
		c, err := decodeCheckpoint(b)
		if err != nil {
			if !errors.Is(err, ErrDamaged) && !errors.Is(err, ErrNewerFormat) {
				t.Fatal(err)
			}
			return
		}
		if again, err := decodeCheckpoint(c.encode()); err != nil || !reflect.DeepEqual(again, c) {
			t.Fatalf("%+v came back as %+v, %v", c, again, err)
		}
	})
}

func FuzzAlias(f *testing.F) {
	f.Add([]byte{100, 84, 1})
	f.Add([]byte{100, 100, 1})
	f.Add(bytes.Repeat([]byte{0xFF}, 12))
	f.Fuzz(func(t *testing.T, payload []byte) {
		addr := addressOf(3, 4000)
		r := Record{Location: Location{Addr: addr, Size: uint32(recordHeaderSize + len(payload))}, Payload: payload, form: alias}
		r.resolve(func(loc Location) *Record {
			if loc.Addr.Segment() != addr.Segment() || loc.Addr >= addr {
				t.Fatalf("the alias at %v leads to %+v", addr, loc)
			}
			return nil
		})
		if !r.Damaged || r.Payload != nil {
			t.Fatalf("an alias without its payload is %+v", r)
		}
	})
}
