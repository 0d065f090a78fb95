package msgstore

import (
	"cmp"
	"maps"
	"slices"

	"github.com/siltmq/siltmq/internal/base/crc32c"
	"github.com/siltmq/siltmq/internal/base/varint"
)

// A checkpoint has two forms, which docs/format/checkpoint.md describes. The
// whole form is one sealed run of bytes. The incremental form is a sealed root,
// and then a body of parts: the first holds everything, and each
// later one what changed since the one before.
const (
	checkpointMagic      = "SILTCKP\n"
	checkpointHeaderSize = 20
	incrementalVersion   = 2
	// bodyOffset leaves room for the longest root.
	bodyOffset = 72
)

// checkpoint is the store as of one position in the log. The fields up to clean are its head.
type checkpoint struct {
	// number tells the newer of two copies.
	number uint64
	salt   salt
	// position is where replay starts.
	position Address
	// clean says that Close wrote it, so that no record follows.
	clean    bool
	segments []savedSegment
	// state is the index's, from Snapshot.Save.
	state []byte
}

// savedSegment is a file and its summary, as a checkpoint records them.
type savedSegment struct {
	first, last uint64
	packed      bool
	compression Compression
	size, used  int64
	summary
}

func (g *segment) save() savedSegment {
	return savedSegment{
		first:       g.first,
		last:        g.last,
		packed:      g.packed,
		compression: g.compression,
		size:        g.size.Load(),
		used:        g.used.Load(),
		summary:     g.summary,
	}
}

// savedSegments holds the files of a checkpoint by their first segment.
type savedSegments map[uint64]savedSegment

func (s savedSegments) apply(p *checkpointPart) {
	for _, first := range p.removed {
		delete(s, first)
	}
	for _, g := range p.segments {
		s[g.first] = g
	}
}

func (s savedSegments) sorted() []savedSegment {
	return slices.SortedFunc(maps.Values(s), func(a, b savedSegment) int { return cmp.Compare(a.first, b.first) })
}

// checkpointPart is what one checkpoint adds to the body.
type checkpointPart struct {
	// removed names files by their first segment.
	removed  []uint64
	segments []savedSegment
	state    []byte
}

// checkpointBody is what a root says of the parts that follow it.
type checkpointBody struct {
	size int64
	sum  uint32
}

// unfinishedBody matches nothing, since the checksum of an empty body is zero.
var unfinishedBody = checkpointBody{size: 0, sum: 1}

func (b checkpointBody) with(pieces [][]byte) checkpointBody {
	for _, piece := range pieces {
		b.size += int64(len(piece))
		b.sum = crc32c.Update(b.sum, piece)
	}
	return b
}

// encode returns the whole form.
func (c *checkpoint) encode() []byte {
	b := make([]byte, 0, checkpointHeaderSize+64+32*len(c.segments)+len(c.state))
	b = appendSummaries(c.appendHead(b, formatVersion), c.segments)
	return sealCheckpoint(append(b, c.state...))
}

// encodeRoot returns what precedes the body in the incremental form.
func (c *checkpoint) encodeRoot(body checkpointBody) []byte {
	b := c.appendHead(make([]byte, 0, bodyOffset), incrementalVersion)
	b = sealCheckpoint(varint.Append(b, uint64(body.size), uint64(body.sum)))
	return b[:bodyOffset]
}

func (c *checkpoint) appendHead(b []byte, version uint32) []byte {
	b = le.AppendUint32(append(b, checkpointMagic...), version)
	b = le.AppendUint64(b, 0) // sealCheckpoint fills in the size
	return varint.Append(b, c.number, uint64(c.salt), uint64(c.position), varint.Bool(c.clean))
}

func sealCheckpoint(b []byte) []byte {
	le.PutUint64(b[12:], uint64(len(b)))
	return seal(b, 0)
}

// encode returns pieces, so that a large state is not copied.
func (p *checkpointPart) encode() [][]byte {
	b := make([]byte, 0, 32+8*len(p.removed)+32*len(p.segments))
	b = varint.Append(b, uint64(len(p.removed)))
	b = varint.Append(b, p.removed...)
	b = appendSummaries(b, p.segments)
	b = varint.Append(b, uint64(len(p.state)))
	return [][]byte{b, p.state}
}

func appendSummaries(b []byte, segments []savedSegment) []byte {
	b = varint.Append(b, uint64(len(segments)))
	for i := range segments {
		g := &segments[i]
		b = varint.Append(b, g.first, g.last-g.first, varint.Bool(g.packed), uint64(g.compression))
		b = varint.Append(b, uint64(g.size), uint64(g.used))
		// Volatile references will have vanished by the time that this is read.
		b = varint.Append(b, uint64(g.refs-g.volatileRefs), uint64(g.weight-g.volatileWeight))
		b = varint.Append(b, uint64(g.measuredLive), uint64(g.measuredWeight), uint64(g.fanout))
	}
	return b
}

func readSummaries(r *varint.Reader) []savedSegment {
	const fields = 11 // each of at least one byte
	segments := make([]savedSegment, r.Count(fields))
	for i := range segments {
		g := &segments[i]
		g.first = r.Uint()
		g.last = g.first + r.Uint()
		g.packed = r.Bool()
		g.compression = Compression(r.Uint())
		g.size = r.Int()
		g.used = r.Int()
		g.refs = r.Int()
		g.weight = r.Int()
		g.measuredLive = r.Int()
		g.measuredWeight = r.Int()
		g.fanout = r.Int()
	}
	return segments
}

// decodeCheckpoint takes either form. The states of an incremental one are joined.
func decodeCheckpoint(b []byte) (*checkpoint, error) {
	c, version, r, err := decodeHead(b)
	if err != nil {
		return nil, err
	}
	if version == incrementalVersion {
		body, whole := readBody(&r, b)
		if !whole || !c.decodeParts(body) {
			return nil, ErrDamaged
		}
		return c, nil
	}
	c.segments = readSummaries(&r)
	c.state = r.Rest()
	if r.Failed() {
		return nil, ErrDamaged
	}
	return c, nil
}

// decodeHead checks the sealed bytes that start either form, and returns a reader of those after the head.
func decodeHead(b []byte) (c *checkpoint, version uint32, rest varint.Reader, err error) {
	if len(b) < checkpointHeaderSize+checksumSize || string(b[:8]) != checkpointMagic {
		return nil, 0, rest, ErrDamaged
	}
	size := le.Uint64(b[12:])
	fits := size >= checkpointHeaderSize && size <= uint64(len(b)-checksumSize)
	if !fits || checksum(b[:size]) != le.Uint32(b[size:]) {
		return nil, 0, rest, ErrDamaged
	}
	version = le.Uint32(b[8:])
	if version > incrementalVersion {
		return nil, 0, rest, newerFormat("the checkpoint", version, incrementalVersion)
	}
	rest = varint.NewReader(b[checkpointHeaderSize:size])
	c = new(checkpoint)
	c.number = rest.Uint()
	c.salt = salt(rest.Uint())
	c.position = Address(rest.Uint())
	c.clean = rest.Bool()
	return c, version, rest, nil
}

// readBody returns the body that a root names, if the file is so long, and whether its checksum is right.
func readBody(root *varint.Reader, file []byte) (body []byte, whole bool) {
	size := root.Uint()
	sum := root.Uint()
	if root.Failed() || len(file) < bodyOffset || size > uint64(len(file)-bodyOffset) {
		return nil, false
	}
	body = file[bodyOffset:][:size]
	return body, uint64(checksum(body)) == sum
}

func (c *checkpoint) decodeParts(body []byte) bool {
	files := savedSegments{}
	c.state = make([]byte, 0, len(body))
	r := varint.NewReader(body)
	for len(r.Rest()) > 0 {
		var p checkpointPart
		for range r.Count(1) {
			p.removed = append(p.removed, r.Uint())
		}
		p.segments = readSummaries(&r)
		files.apply(&p)
		c.state = append(c.state, r.Bytes()...)
	}
	c.segments = append([]savedSegment{}, files.sorted()...)
	return !r.Failed()
}

// tornIncrement reports whether a crash explains a bad copy of the incremental
// form: its root is right, and is that of the checkpoint before or after the good
// copy's, or of the same one with a body that is unfinished or whose end has yet to be written.
func tornIncrement(bad, good []byte, number uint64) (torn, isIncremental bool) {
	c, version, root, err := decodeHead(bad)
	if err != nil || version != incrementalVersion {
		return false, false
	}
	if c.number != number {
		return c.number == number+1 || c.number == number-1, true
	}
	body, _ := readBody(&root, bad)
	end := bodyOffset + len(body)
	if body == nil || end > len(good) {
		return false, true
	}
	return len(body) == 0 || le.Uint32(bad[end-4:]) != le.Uint32(good[end-4:]), true
}
