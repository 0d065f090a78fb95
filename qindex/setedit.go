package qindex

import (
	"math"
	"slices"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// These are the operations on a Set that only an index's past needs.

// remove takes out the numbers from from up to to.
func (s *Set) remove(from, to uint64) {
	for from < to {
		i := s.search(from)
		if i == len(s.pieces) || s.pieces[i].from >= to {
			return
		}
		p := s.pieces[i]
		if p.bits == nil {
			s.pieces = slices.Delete(s.pieces, i, i+1)
			s.Add(p.from, from)
			s.Add(to, p.to)
		} else if p.clear(max(from, p.from), min(to, p.to)); p.find(p.from, true) == p.to {
			s.pieces = slices.Delete(s.pieces, i, i+1)
		}
		from = p.to
	}
}

// clear takes a range that lies within a piece with bits.
func (p *piece) clear(from, to uint64) {
	for from < to {
		n := min(to-from, 64-from%64)
		p.bits[from%chunkSize/64] &^= math.MaxUint64 >> (64 - n) << (from % 64)
		from += n
	}
}

// Subtract takes out all that is in other.
func (s *Set) Subtract(other *Set) {
	for from, to := range other.runs(s.nextIn(0), s.End()) {
		s.remove(from, to)
	}
}

func (s *Set) addAll(other *Set) {
	for from, to := range other.Runs() {
		s.Add(from, to)
	}
}

// count counts the numbers between from and to that are in s.
func (s *Set) count(from, to uint64) int64 { return int64(to - min(from, to) - s.countGaps(from, to)) }

// The two packed forms of a Set.
const (
	packedRuns = iota
	packedPieces
)

// AppendPacked encodes s as its runs or, if they are very many, as Append does.
// A few runs then take a few bytes, and no set takes much over a bit for each number.
func (s *Set) AppendPacked(dst []byte) []byte {
	start := len(dst)
	longest := start + len(s.pieces)*chunkSize/8
	dst = append(dst, packedRuns)
	var end uint64
	for from, to := range s.Runs() {
		if len(dst) > longest {
			return s.Append(append(dst[:start], packedPieces))
		}
		dst = varint.Append(dst, to-from, from-end)
		end = to
	}
	return append(dst, 0) // no run has that length
}

// ReadPackedSet reverses AppendPacked, and reports whether the input was well formed.
func ReadPackedSet(r *varint.Reader) (s Set, ok bool) {
	if r.Uint() == packedPieces {
		return ReadSet(r)
	}
	var end uint64
	for length := r.Uint(); length != 0; length = r.Uint() {
		gap := r.Uint()
		if gap > noSeq-end || length > noSeq-end-gap {
			return s, false
		}
		s.Add(end+gap, end+gap+length)
		end += gap + length
	}
	return s, !r.Failed()
}
