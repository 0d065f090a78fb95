package timeseries

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"sort"
	"unsafe"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// The columns of a row.
const (
	// A level has three: its two parts, and 1 if it is unknown.
	levelWidth = 3
	levelAt    = Counters
	peakAt     = levelAt + levelWidth
	columns    = peakAt + levelWidth
)

// row is the values of a series at one time, or how they changed over a frame.
// A change has a peak too: the highest level in the frame, less that at its end.
type row [columns]int64

// level is a level, or the difference of two.
type level [levelWidth]int64

func (r *row) level() level { return level(r[levelAt:peakAt]) }
func (r *row) peak() level  { return level(r[peakAt:]) }

func (l level) plus(m level) level  { return level{l[0] + m[0], l[1] + m[1], l[2] + m[2]} }
func (l level) minus(m level) level { return level{l[0] - m[0], l[1] - m[1], l[2] - m[2]} }

// above ranks a known level over an unknown one, and then by the sum of the parts.
func (l level) above(m level) bool {
	if l[2] != m[2] {
		return l[2] < m[2]
	}
	return l[0]+l[1] > m[0]+m[1]
}

// apply moves values over a change, and undo moves them back.
func (r *row) apply(change *row) {
	for i := range peakAt {
		r[i] += change[i]
	}
}

func (r *row) undo(change *row) {
	for i := range peakAt {
		r[i] -= change[i]
	}
}

// extend makes a change cover the next one too.
func (r *row) extend(next *row) {
	peak := next.peak()
	if earlier := r.peak().minus(next.level()); earlier.above(peak) {
		peak = earlier
	}
	r.apply(next)
	copy(r[peakAt:], peak[:])
}

// appendRow writes a bit for each column that is not zero, and then those columns.
func appendRow(dst []byte, r *row) []byte {
	var mask uint64
	for i, n := range r {
		if n != 0 {
			mask |= 1 << i
		}
	}
	dst = binary.AppendUvarint(dst, mask)
	for ; mask != 0; mask &= mask - 1 {
		dst = binary.AppendVarint(dst, r[bits.TrailingZeros64(mask)])
	}
	return dst
}

func readRow(from *varint.Reader, into *row) {
	*into = row{}
	mask := from.Uint()
	if mask >= 1<<columns {
		from.Fail()
		return
	}
	for ; mask != 0; mask &= mask - 1 {
		zigzag := from.Uint()
		into[bits.TrailingZeros64(mask)] = int64(zigzag>>1) ^ -int64(zigzag&1)
	}
}

// frame is what changed after start and up to end, which are Unix milliseconds.
type frame struct {
	start, end int64
	// entries has, in order of id, each series' id less the one before, and its change.
	entries []byte
	index   []bookmark
}

// bookmark is a place between two entries, with the id of the one before.
type bookmark struct {
	after  uint64
	offset int
}

// bookmarkEvery is how many entries a look-up may have to read.
const bookmarkEvery = 32

// size is the memory that the frame takes.
func (f *frame) size() int {
	return int(unsafe.Sizeof(*f)) + cap(f.entries) + cap(f.index)*int(unsafe.Sizeof(bookmark{}))
}

// find returns the change of a series, which is zero if it has no entry.
func (f *frame) find(id uint64) row {
	var from bookmark
	if i := sort.Search(len(f.index), func(i int) bool { return f.index[i].after >= id }); i > 0 {
		from = f.index[i-1]
	}
	c := cursor{from: varint.NewReader(f.entries[from.offset:]), id: from.after}
	for c.next() && c.id <= id {
		if c.id == id {
			return c.change
		}
	}
	return row{}
}

// cursor reads entries. Its id is noMore after the last.
type cursor struct {
	from   varint.Reader
	id     uint64
	change row
}

const noMore = 1 << 63

func newCursor(entries []byte) cursor { return cursor{from: varint.NewReader(entries)} }

func (c *cursor) next() bool {
	if len(c.from.Rest()) == 0 {
		c.id = noMore
		return false
	}
	step := c.from.Uint()
	if step == 0 || step >= noMore-c.id {
		c.from.Fail()
	}
	c.id += step
	readRow(&c.from, &c.change)
	return !c.from.Failed()
}

// builder makes frames, and keeps its buffers from one to the next.
type builder struct {
	entries []byte
	index   []bookmark
	count   int
	last    uint64
}

// add takes entries in order of id.
func (b *builder) add(id uint64, change *row) {
	if *change == (row{}) {
		return
	}
	if b.count > 0 && b.count%bookmarkEvery == 0 {
		b.index = append(b.index, bookmark{after: b.last, offset: len(b.entries)})
	}
	b.entries = appendRow(binary.AppendUvarint(b.entries, id-b.last), change)
	b.last = id
	b.count++
}

func (b *builder) finish(start, end int64) frame {
	f := frame{start: start, end: end}
	if b.count > 0 {
		f.entries = slices.Clone(b.entries)
	}
	if len(b.index) > 0 {
		f.index = slices.Clone(b.index)
	}
	*b = builder{entries: b.entries[:0], index: b.index[:0]}
	return f
}

// merge makes one frame of two that touch, with the series that are still alive.
func (b *builder) merge(older, newer *frame, alive map[uint64]*series) frame {
	first := newCursor(older.entries)
	second := newCursor(newer.entries)
	first.next()
	second.next()
	for id := min(first.id, second.id); id != noMore; id = min(first.id, second.id) {
		var change, next row
		if first.id == id {
			change = first.change
			first.next()
		}
		if second.id == id {
			next = second.change
			second.next()
		}
		if alive[id] != nil {
			change.extend(&next)
			b.add(id, &change)
		}
	}
	return b.finish(older.start, newer.end)
}
