package qindex

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/varint"
)

func TestSetMatchesAModel(t *testing.T) {
	const size = 5 * chunkSize
	for seed := range uint64(60) {
		rng, s, model := rand.New(rand.NewPCG(seed, 0)), Set{}, make([]bool, size)
		for range 25 {
			from := rng.Uint64N(size)
			if rng.IntN(3) == 0 {
				from -= from % chunkSize
			}
			if to := min(from+[]uint64{1, 70, chunkSize, 2*chunkSize + 1}[rng.IntN(4)], size); rng.IntN(3) > 0 {
				s.Add(from, to)
				copy(model[from:], slices.Repeat([]bool{true}, int(to-from)))
			} else if rng.IntN(3) > 0 {
				s.remove(from, to)
				clear(model[from:to])
			} else {
				s.dropBelow(from)
				clear(model[:from])
			}
			r := varint.NewReader(s.Append(nil))
			decoded, ok := readSet(&r, 0, size)
			if seed%2 == 1 {
				decoded, ok = ReadPackedSet(new(varint.NewReader(s.AppendPacked(nil))))
			}
			got, end := make([]bool, size), uint64(0)
			for from, to := range decoded.runs(0, noSeq) {
				copy(got[from:], slices.Repeat([]bool{true}, int(to-from)))
				end = to
			}
			if !ok || !slices.Equal(got, model) || s.Has(from) != model[from] || s.End() != end || s.empty() != (end == 0) ||
				s.countGaps(0, size)+s.CountOutside(new(Set)) != size ||
				s.countGaps(from/2, from) != uint64(len(slices.DeleteFunc(slices.Clone(model[from/2:from]), func(in bool) bool { return in }))) {
				t.Fatalf("seed %d: the set %+v differs from its model", seed, s)
			}
		}
	}
}
