package broker

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/siltmq/siltmq/internal/core/meta"
)

func TestAQueueIsReachedOnceByItsStrictestEntrance(t *testing.T) {
	entrances := []*entrance{nil, {}, {holdsConfirm: true}}
	var r router
	rapid.Check(t, func(t *rapid.T) {
		queues := map[uint64]*Queue{}
		var want []target
		r.queues = r.queues[:0]
		for _, id := range rapid.SliceOfN(rapid.Uint64Range(1, 40), 2, 100).Draw(t, "ids") {
			if queues[id] == nil {
				queues[id] = &Queue{def: meta.Queue{ID: id}}
				want = append(want, target{Queue: queues[id]})
			}
			to := target{queues[id], rapid.SampledFrom(entrances).Draw(t, "entrance")}
			r.queues = append(r.queues, to)
			first := &want[slices.IndexFunc(want, func(w target) bool { return w.Queue == to.Queue })]
			if slices.Index(entrances, to.via) > slices.Index(entrances, first.via) {
				first.via = to.via
			}
		}
		r.dropRepeats()
		if !slices.Equal(r.queues, want) {
			t.Fatalf("got %v, want %v", r.queues, want)
		}
	})
}
