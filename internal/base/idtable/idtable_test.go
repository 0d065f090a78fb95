package idtable

import (
	"math/rand/v2"
	"testing"
)

func TestPlacesFollowFirstAppearanceAfterEveryReset(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var table Table
	for _, distinct := range []uint64{1, 7, 100, 3, 50_000, 9, 1000} {
		want := map[uint64]int{}
		for range 3 * distinct {
			id := random.Uint64N(distinct) << 8
			wantPlace, known := want[id]
			if !known {
				wantPlace = len(want)
				want[id] = wantPlace
			}
			if place, isNew := table.Place(id); place != wantPlace || isNew == known {
				t.Fatalf("id %d has place %d (new: %v), want %d (new: %v)", id, place, isNew, wantPlace, !known)
			}
		}
		table.Reset()
	}
}
