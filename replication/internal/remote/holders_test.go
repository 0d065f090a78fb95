package remote

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestHoldersActAsAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var h holders[int]
	want := map[uint64]int{}
	for step := range 20_000 {
		id := random.Uint64N(3)<<56 + uint64(step/50) + random.Uint64N(80)
		switch random.IntN(200) {
		case 0:
			for id := range h.all {
				if id%2 == 0 {
					h.delete(id)
					delete(want, id)
				}
			}
		case 1:
			if got := maps.Collect(h.all); !maps.Equal(got, want) {
				t.Fatalf("step %d: it holds %v, want %v", step, got, want)
			}
		}
		if random.IntN(3) == 0 {
			h.set(id, step)
			want[id] = step
		} else {
			h.delete(id)
			delete(want, id)
		}
		wanted, isWanted := want[id^1]
		if got, found := h.get(id ^ 1); got != wanted || found != isWanted || h.len() != len(want) {
			t.Fatalf("step %d: it gives %d, %t of %d; want %d, %t of %d", step, got, found, h.len(), wanted, isWanted, len(want))
		}
	}
}
