package qindex

import (
	"hash/crc32"
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

const chunkChecksumSize = 4

// extent is a run of one index's entries in a shared file. It is stored as
// chunks, which end where blocks would, so that arithmetic finds each and any
// can be read by itself.
type extent struct {
	from uint64
	// firstAddr and lastAddr bound the records, so that healing need not search the whole log.
	firstAddr, lastAddr uint64
	count, file, offset uint32
}

func (e *extent) end() uint64 { return e.from + uint64(e.count) }

// offsetOf takes the start of a chunk, or the extent's end.
func (e *extent) offsetOf(seq uint64) int64 {
	var chunks uint64
	if seq > e.from {
		chunks = (seq-1)/blockEntries - e.from/blockEntries + 1
	}
	return int64(e.offset) + int64((seq-e.from)*entrySize+chunks*chunkChecksumSize)
}

func (e *extent) size() int64 { return e.offsetOf(e.end()) - int64(e.offset) }

// chunkStart returns where the chunk that holds seq starts.
func (e *extent) chunkStart(seq uint64) uint64 { return max(e.from, seq-seq%blockEntries) }

// trimExtents leaves out the chunks that lie wholly below seq. It never changes
// extents, which snapshots share.
func trimExtents(extents []extent, seq uint64) []extent {
	if len(extents) == 0 {
		return extents
	}
	if oldest := &extents[0]; oldest.end() > seq && oldest.chunkStart(seq) == oldest.from {
		return extents
	}
	first := slices.IndexFunc(extents, func(e extent) bool { return e.end() > seq })
	if first < 0 {
		return nil
	}
	kept := slices.Clone(extents[first:])
	e := &kept[0]
	from := e.chunkStart(seq)
	e.offset = uint32(e.offsetOf(from))
	e.count -= uint32(from - e.from)
	e.from = from
	return kept
}

// chunkChecksum is salted, so that a chunk passes in no other index or place.
func chunkChecksum(chunk []byte, id, seq uint64) uint32 {
	salt := id*0x9E3779B97F4A7C15 + seq
	return crc32.Update(uint32(salt)^uint32(salt>>32), castagnoli, chunk)
}

// appendChunks encodes entries, which start at seq.
func appendChunks(dst []byte, id, seq uint64, entries []Entry) []byte {
	for len(entries) > 0 {
		n := min(blockEntries-seq%blockEntries, uint64(len(entries)))
		at := len(dst)
		for i := range n {
			dst = appendEntry(dst, &entries[i])
		}
		dst = le.AppendUint32(dst, chunkChecksum(dst[at:], id, seq))
		seq += n
		entries = entries[n:]
	}
	return dst
}

// decodeChunks fills entries, which start a chunk at seq and end one, from b. It
// leaves alone those whose chunk is wrong or missing, and reports whether none is.
func decodeChunks(entries []Entry, b []byte, id, seq uint64) (whole bool) {
	whole = true
	for len(entries) > 0 {
		n := min(blockEntries-seq%blockEntries, uint64(len(entries)))
		size := int(n) * entrySize
		if len(b) < size+chunkChecksumSize {
			return false
		}
		if le.Uint32(b[size:]) == chunkChecksum(b[:size], id, seq) {
			for i := range n {
				entries[i] = decodeEntry(b[i*entrySize:])
			}
		} else {
			whole = false
		}
		seq += n
		entries = entries[n:]
		b = b[size+chunkChecksumSize:]
	}
	return whole
}

// appendExtents encodes extents newest first, since they end where the tail starts.
func appendExtents(dst []byte, extents []extent) []byte {
	dst = varint.Append(dst, uint64(len(extents)))
	for _, e := range slices.Backward(extents) {
		dst = varint.Append(dst, uint64(e.count), uint64(e.file), uint64(e.offset), e.firstAddr, e.lastAddr-e.firstAddr)
	}
	return dst
}

func readExtents(r *varint.Reader, end uint64) (extents []extent, ok bool) {
	const maxExtentEntries = 1 << 26
	extents = make([]extent, r.Count(5))
	for i := range slices.Backward(extents) {
		count := r.Uint()
		file := r.Uint()
		offset := r.Uint()
		firstAddr := r.Uint()
		addrSpan := r.Uint()
		countFits := count > 0 && count <= min(end, maxExtentEntries)
		placeFits := file > 0 && file < math.MaxUint32 && offset <= math.MaxInt32
		if !countFits || !placeFits {
			return nil, false
		}
		end -= count
		extents[i] = extent{
			from:      end,
			firstAddr: firstAddr,
			lastAddr:  firstAddr + addrSpan,
			count:     uint32(count),
			file:      uint32(file),
			offset:    uint32(offset),
		}
	}
	return extents, len(extents) > 0 || len(r.Rest()) > 0 // with none, the count only precedes the past
}
