package multiraft

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/siltmq/siltmq/internal/storage/bundle"
	"github.com/siltmq/siltmq/internal/storage/envelope"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

// appendBundled gives each group an applied entry that names the same new message of that size.
func appendBundled(t *testing.T, size int, groups ...*Group) {
	t.Helper()
	index := groups[0].tail.last() + 1
	b := bundle.New(bundle.ID{Run: 9, Number: index}, 1, size)
	var entry raftlog.BundledBuilder
	entry.Add(b.Add(&envelope.Envelope{Body: make([]byte, size)}, bundle.Attributes{}, nil), qindex.Entry{})
	for _, g := range groups {
		entries := []*pb.Entry{{Index: &index, Term: new(uint64(1)), Data: entry.Data([]byte("command"))}}
		g.loop.noteArrived(entry.Bundles)
		if _, err := g.takeEntries(entries); err != nil {
			t.Fatal(err)
		}
		g.tail.append(entries)
		g.applied = index
		g.loop.handleReady()
	}
}

// groupOnEachLoop returns groups without a Raft, on loops that do not run.
func groupOnEachLoop(t *testing.T, loops int) (groups []*Group) {
	e := newEngine(Config{ID: 1, Ledger: openLedger(t), Logger: slog.New(slog.DiscardHandler), Loops: loops})
	t.Cleanup(e.Close)
	for i := range uint64(loops) {
		id := ordinaryGroup + i
		g := &Group{id: id, engine: e, loop: e.loopOf(id)}
		g.tail.group = g
		groups = append(groups, g)
	}
	return groups
}

func TestEachLoopBoundsTheBundlesThatItSharesWithAnother(t *testing.T) {
	const size = 1 << 20
	groups := groupOnEachLoop(t, 4)
	for range 2 * tailBytes / size {
		appendBundled(t, size, groups...)
	}
	for i, g := range groups {
		if kept := len(g.bundled) * size; kept == 0 || kept > tailBytes {
			t.Errorf("group %d keeps %d bytes of bundles, want some and at most %d", i, kept, tailBytes)
		}
	}
}

func TestNamedMessagesCountTowardsTheSizeOfAnAppend(t *testing.T) {
	const size = 1000
	g := groupOnEachLoop(t, 1)[0]
	for range 10 {
		appendBundled(t, size, g)
	}
	for limit, want := range map[uint64]int{1: 1, 3*size + size/2: 3} {
		if entries, err := g.tail.Entries(1, 11, limit); err != nil || len(entries) != want {
			t.Errorf("%d entries fit in %d bytes (error: %v), want %d", len(entries), limit, err, want)
		}
	}
}

// Without it, a follower that had dropped the append would need a snapshot of the whole queue.
func TestEntryOfAVeryLargeMessageCanBeRepeatedOnceItIsApplied(t *testing.T) {
	g := groupOnEachLoop(t, 1)[0]
	for index := uint64(1); index <= 2; index++ {
		appendBundled(t, tailBytes+1, g)
		if first, _ := g.tail.FirstIndex(); first != index || len(g.bundled) != 1 {
			t.Errorf("the tail starts at %d and has %d bundles, want just entry %d", first, len(g.bundled), index)
		}
	}
}

func TestFollowerWaitsLongerForALargerBundle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := bundle.New(bundle.ID{Run: 9, Number: 1}, 0, 0)
		var entry raftlog.BundledBuilder
		entry.Add(b.Add(&envelope.Envelope{Body: make([]byte, 16<<20)}, bundle.Attributes{}, nil), qindex.Entry{})
		m := &inbound{group: ordinaryGroup}
		m.Entries = []*pb.Entry{{Data: entry.Data([]byte("command"))}}
		finder := bundleFinder{cache: new(bundle.Cache)}
		time.AfterFunc(2*bundlePatience, func() { finder.cache.Add(b) })
		if found, _ := finder.resolve(m); !found {
			t.Error("it gave up on 16 MiB that came at 80 MiB a second")
		}
	})
}
