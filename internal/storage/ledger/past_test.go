package ledger

import (
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/leaving"
	"github.com/siltmq/siltmq/qindex"
)

func (n *node) purgeInto(queue uint64, left leaving.Note) {
	_, _, err := n.PurgeNoting(n.Queue(queue, true), left)
	ok(n.t, err)
}

// rewindEvery queues again every so many messages of a queue's past.
func (n *node) rewindEvery(queue uint64, every int) {
	q := n.Queue(queue, true)
	var items []Item
	seen := 0
	q.Lock()
	err := q.EachKept(FirstKey, q.KeptEnds(), func(*qindex.Departure) bool { return true }, func(item *Item, _ *qindex.Departure) bool {
		if seen++; seen%every == 0 {
			items = append(items, *item)
		}
		return true
	})
	q.Unlock()
	ok(n.t, err)
	_, _, err = n.Rewind(q, items, func() bool { return true })
	ok(n.t, err)
}

func (n *node) forgetAll(queue uint64) {
	q := n.Queue(queue, true)
	n.ForgetKept(q, q.Overdue(Retention{Now: never}))
	for n.Sweep() {
	}
}

func TestRewoundMessagesOutlastTheirPastCompactionAndALostIndex(t *testing.T) {
	for name, limits := range map[string]qindex.Limits{"own files": {}, "shared files": {OwnFiles: 1, Inline: 1}} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t, fakedisk.New(1))
			n.indexes.Limits = limits
			n.fill(2, 3000, 3)
			ids := n.fill(1, 1200, 30)
			for _, every := range []int{2, 3} {
				n.purgeInto(1, leaving.Note{At: 1})
				n.rewindEvery(1, every)
				n.forgetAll(1)
			}
			ok(t, n.publish(1, 5000, 3))
			n.reclaim()
			n.reclaim()
			if n.store.Stats().Compacted == 0 {
				t.Fatal("nothing was compacted")
			}
			image := n.disk.Kill()
			for _, file := range files(t, image, "/index", ".idx") {
				ok(t, image.Remove(file.Name))
			}
			n = startNode(t, image)
			want := append(slices.DeleteFunc(ids, func(id uint64) bool { return id%6 != 5 }), 5000)
			if got := n.consume(1); !slices.Equal(got, want) || n.Stats().RebuiltIndexes == 0 {
				t.Fatalf("with %+v, got %v", n.Stats(), got)
			}
			recount(n.Ledger)
		})
	}
}

func TestARewindWritesNoBody(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	want := n.fill(1, 100, 1000)
	n.purgeInto(1, leaving.Note{At: 1})
	used := func() (bytes int64) {
		for _, s := range n.store.Segments() {
			bytes += s.UsedBytes
		}
		return bytes
	}
	before := used()
	n.rewindEvery(1, 1)
	if grown := used() - before; grown > 200 || !slices.Equal(n.consume(1), want) {
		t.Errorf("the log grew by %d bytes, or messages are missing", grown)
	}
}

func TestWhatIsOverdue(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	for _, left := range []leaving.Note{{At: 1000, Until: 9000, Why: leaving.Purged}, {At: 2000}, {At: 4000}} {
		n.fill(1, 10, 100)
		n.purgeInto(1, left)
	}
	for name, c := range map[string]struct {
		Retention
		want [][2]uint64
	}{
		"nothing within the window":            {Retention{Now: 5000, Window: 3001}, nil},
		"what has left before it":              {Retention{Now: 5000, Window: 3000}, [][2]uint64{{10, 20}}},
		"all but an undo without a window":     {Retention{Now: 5000}, [][2]uint64{{10, 30}}},
		"an undo at its time":                  {Retention{Now: 9000, Window: 7500}, [][2]uint64{{0, 10}}},
		"no undo while the window covers it":   {Retention{Now: 9000, Window: 8001}, nil},
		"the oldest over the cap, but no undo": {Retention{Now: 5000, Window: 9000, MaxBytes: 750}, [][2]uint64{{10, 23}}},
		"an undo last, for the disk":           {Retention{Now: 5000, Window: 9000, Yield: 0.7}, [][2]uint64{{0, 1}, {10, 30}}},
	} {
		var got [][2]uint64
		for _, set := range n.Queue(1, true).Overdue(c.Retention) {
			for from, to := range set.Runs() {
				got = append(got, [2]uint64{from, to})
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestTheTimelinePassesOverOnlyWhatWasStoredEarlier(t *testing.T) {
	n := startNode(t, fakedisk.New(1))
	now := time.UnixMilli(1000)
	n.options.Clock = func() time.Time { return now }
	n.Queue(1, true).ExpectPast(true)
	firstAt := map[int64]uint64{}
	for range 2 * maxMilestones {
		now = now.Add(time.Second)
		n.fill(1, 1, 3000)
		firstAt[now.UnixMilli()] = n.store.NewestSegment()
		ok(t, n.store.Checkpoint())
	}
	n = startNode(t, n.disk.PowerLoss())
	for at, segment := range firstAt {
		if got := n.FirstSegmentSince(at); got > segment {
			t.Fatalf("what arrived at %d is in segment %d, before %d", at, segment, got)
		}
	}
	last := now.UnixMilli()
	if got := n.FirstSegmentSince(last); got+1 < firstAt[last] || len(n.timeline.milestones) > maxMilestones {
		t.Errorf("a search for segment %d starts at %d, with %d milestones", firstAt[last], got, len(n.timeline.milestones))
	}
}
