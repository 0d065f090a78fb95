package dispatch

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// keySet takes two bits for each key in the stretches that it covers. It is sorted, and no word is empty.
type keySet []keyWord

type keyWord struct {
	first ledger.Key // a multiple of 64
	bits  uint64
}

func (s keySet) find(key ledger.Key) (int, bool) {
	return slices.BinarySearchFunc(s, key-key%64, func(w keyWord, first ledger.Key) int { return cmp.Compare(w.first, first) })
}

func (s keySet) has(key ledger.Key) bool {
	i, found := s.find(key)
	return found && s[i].bits>>(key%64)&1 != 0
}

func (s *keySet) add(key ledger.Key) {
	i, found := s.find(key)
	if !found {
		*s = slices.Insert(*s, i, keyWord{first: key - key%64})
	}
	(*s)[i].bits |= 1 << (key % 64)
}

// pop removes the lowest key of a set that is not empty.
func (s *keySet) pop() ledger.Key {
	w := &(*s)[0]
	key := w.first + uint64(bits.TrailingZeros64(w.bits))
	w.bits &= w.bits - 1
	if w.bits == 0 {
		*s = (*s)[1:]
	}
	return key
}
