package qindex

import (
	"iter"
	"math"
	"math/bits"
	"slices"
	"sort"

	"github.com/siltmq/siltmq/internal/base/varint"
)

const (
	chunkWords = 64
	chunkSize  = 64 * chunkWords
	// noSeq is above every sequence number.
	noSeq = math.MaxUint64 / 2 / chunkSize * chunkSize
)

// Set is a set of sequence numbers. It takes at most about a bit for each
// number in its range, and next to nothing for long runs.
type Set struct{ pieces []piece } // sorted

// piece is a run of whole chunks or, with bits, a chunk that is neither empty nor full.
type piece struct {
	from, to uint64
	bits     *[chunkWords]uint64
}

func (s *Set) empty() bool { return len(s.pieces) == 0 }

// search returns the index of the first piece that ends after seq.
func (s *Set) search(seq uint64) int {
	return sort.Search(len(s.pieces), func(i int) bool { return s.pieces[i].to > seq })
}

// Has reports whether seq is in s.
func (s *Set) Has(seq uint64) bool {
	i := s.search(seq)
	if i == len(s.pieces) || s.pieces[i].from > seq {
		return false
	}
	return s.pieces[i].bits == nil || s.pieces[i].bits[seq%chunkSize/64]>>(seq%64)&1 != 0
}

// Add adds the numbers from from up to, but not including, to.
func (s *Set) Add(from, to uint64) {
	to = min(to, noSeq)
	for from < to {
		end := min(from-from%chunkSize+chunkSize, to)
		if end-from == chunkSize {
			end = to - to%chunkSize
			s.addRun(from, end)
		} else {
			s.addBits(from, end)
		}
		from = end
	}
}

// addRun takes whole chunks.
func (s *Set) addRun(from, to uint64) {
	first := s.search(from)
	if first > 0 && s.pieces[first-1].to == from && s.pieces[first-1].bits == nil {
		first--
	}
	end := first
	for _, p := range s.pieces[first:] {
		overlaps := p.from < to
		adjoiningRun := p.from == to && p.bits == nil
		if !overlaps && !adjoiningRun {
			break
		}
		from = min(from, p.from)
		to = max(to, p.to)
		end++
	}
	s.pieces = slices.Replace(s.pieces, first, end, piece{from: from, to: to})
}

// addBits takes a part of one chunk.
func (s *Set) addBits(from, to uint64) {
	i := s.search(from)
	start := from - from%chunkSize
	if i == len(s.pieces) || s.pieces[i].from > from {
		s.pieces = slices.Insert(s.pieces, i, piece{from: start, to: start + chunkSize, bits: new([chunkWords]uint64)})
	}
	words := s.pieces[i].bits
	if words == nil {
		return
	}
	for from < to {
		n := min(to-from, 64-from%64)
		words[from%chunkSize/64] |= math.MaxUint64 >> (64 - n) << (from % 64)
		from += n
	}
	if words[(to-1)%chunkSize/64] == math.MaxUint64 && s.pieces[i].find(start, false) == start+chunkSize {
		s.addRun(start, start+chunkSize)
	}
}

// find returns the first number from seq on that is in the piece, or that is not, or else its end.
func (p *piece) find(seq uint64, in bool) uint64 {
	if p.bits == nil {
		if in {
			return seq
		}
		return p.to
	}
	for ; seq < p.to; seq += 64 - seq%64 {
		word := p.bits[seq%chunkSize/64]
		if !in {
			word = ^word
		}
		word >>= seq % 64
		if word != 0 {
			return seq + uint64(bits.TrailingZeros64(word))
		}
	}
	return p.to
}

// nextIn returns the first number from seq on that is in s, or noSeq.
func (s *Set) nextIn(seq uint64) uint64 {
	for _, p := range s.pieces[s.search(seq):] {
		if found := p.find(max(seq, p.from), true); found < p.to {
			return found
		}
	}
	return noSeq
}

// nextOut returns the first number from seq on that is not in s.
func (s *Set) nextOut(seq uint64) uint64 {
	for i := s.search(seq); i < len(s.pieces) && s.pieces[i].from <= seq; i++ {
		seq = s.pieces[i].find(seq, false)
		if seq < s.pieces[i].to {
			break
		}
	}
	return seq
}

// runs yields the stretches between from and to that are in s, and gaps those that are not.
func (s *Set) runs(from, to uint64) iter.Seq2[uint64, uint64] {
	return stretches(from, to, s.nextIn, s.nextOut)
}

func (s *Set) gaps(from, to uint64) iter.Seq2[uint64, uint64] {
	return stretches(from, to, s.nextOut, s.nextIn)
}

func stretches(from, to uint64, start, end func(uint64) uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(from, to uint64) bool) {
		to := min(to, noSeq)
		for {
			first := start(from)
			from = min(end(first), to)
			if first >= to || !yield(first, from) {
				return
			}
		}
	}
}

// dropBelow removes the numbers below seq.
func (s *Set) dropBelow(seq uint64) {
	s.pieces = s.pieces[s.search(seq):]
	if s.nextIn(seq) == noSeq {
		s.pieces = nil
		return
	}
	first := s.pieces[0]
	if first.from >= seq {
		return
	}
	if first.bits == nil {
		s.pieces = s.pieces[1:]
		s.Add(seq, first.to)
		return
	}
	clear(first.bits[:seq%chunkSize/64])
	first.bits[seq%chunkSize/64] &= math.MaxUint64 << (seq % 64)
	if first.find(seq, true) == first.to {
		s.pieces = s.pieces[1:]
	}
}

// End returns the number after the greatest in s, or zero.
func (s *Set) End() (end uint64) {
	if !s.empty() {
		for _, to := range s.runs(s.pieces[len(s.pieces)-1].from, noSeq) {
			end = to
		}
	}
	return end
}

// CountOutside counts the numbers that are in s and not in other.
func (s *Set) CountOutside(other *Set) (count uint64) {
	for from, to := range s.runs(0, noSeq) {
		count += other.countGaps(from, to)
	}
	return count
}

// countGaps counts the numbers between from and to that are not in s.
func (s *Set) countGaps(from, to uint64) uint64 {
	count := to - min(from, to)
	for i := s.search(from); count > 0 && i < len(s.pieces) && s.pieces[i].from < to; i++ {
		p := &s.pieces[i]
		seq := max(from, p.from)
		end := min(to, p.to)
		if p.bits == nil {
			count -= end - seq
			continue
		}
		for ; seq < end; seq += 64 - seq%64 {
			word := p.bits[seq%chunkSize/64] >> (seq % 64) // without the numbers below seq
			word <<= 64 - min(end-seq, 64)                 // and those from end on
			count -= uint64(bits.OnesCount64(word))
		}
	}
	return count
}

// Runs yields the stretches of numbers that are in s, in order.
func (s *Set) Runs() iter.Seq2[uint64, uint64] { return s.runs(0, noSeq) }

// RunsFrom is Runs for the numbers from seq on.
func (s *Set) RunsFrom(seq uint64) iter.Seq2[uint64, uint64] { return s.runs(seq, noSeq) }

func (s *Set) clone() Set {
	pieces := slices.Clone(s.pieces)
	for i, p := range pieces {
		if p.bits != nil {
			pieces[i].bits = new(*p.bits)
		}
	}
	return Set{pieces: pieces}
}

// Append encodes s.
func (s *Set) Append(dst []byte) []byte {
	dst = varint.Append(dst, uint64(len(s.pieces)))
	for _, p := range s.pieces {
		if p.bits == nil {
			dst = varint.Append(dst, p.from/chunkSize, (p.to-p.from)/chunkSize)
			continue
		}
		words := p.bits[:]
		for words[len(words)-1] == 0 {
			words = words[:len(words)-1]
		}
		dst = varint.Append(dst, p.from/chunkSize, 0, uint64(8*len(words)))
		for _, word := range words {
			dst = le.AppendUint64(dst, word)
		}
	}
	return dst
}

// ReadSet decodes what Append encoded, and reports whether that was well formed.
func ReadSet(r *varint.Reader) (Set, bool) { return readSet(r, 0, noSeq) }

// readSet reports false unless the set is well formed and lies between from and to.
func readSet(r *varint.Reader, from, to uint64) (s Set, ok bool) {
	var end uint64
	for range r.Count(2) {
		first := r.Uint()
		chunks := r.Uint()
		p := piece{from: first * chunkSize, to: (first + max(chunks, 1)) * chunkSize}
		if first >= noSeq/chunkSize || chunks > noSeq/chunkSize-first || p.from < end {
			return s, false
		}
		if chunks == 0 {
			b := r.Bytes()
			p.bits = new([chunkWords]uint64)
			for i := range min(len(b)/8, chunkWords) {
				p.bits[i] = le.Uint64(b[8*i:])
			}
			if p.find(p.from, true) == p.to {
				return s, false
			}
		}
		s.pieces = append(s.pieces, p)
		end = p.to
	}
	return s, s.empty() || s.nextIn(0) >= from && s.End() <= to
}
