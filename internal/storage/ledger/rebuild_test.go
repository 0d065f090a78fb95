package ledger

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
	"github.com/siltmq/siltmq/qindex"
)

// watchedFS reports each file that is opened for reading.
type watchedFS struct {
	disk.FS
	opened func(path string)
}

func (w watchedFS) Open(path string) (disk.File, error) {
	w.opened(path)
	return w.FS.Open(path)
}

// requireNoLockedRead fails the test if an index page is read under the Writer or a queue's lock.
func (n *node) requireNoLockedRead(q *Queue) (reads *int) {
	reads = new(int)
	n.indexes.FS = watchedFS{n.disk, func(path string) {
		*reads++
		// On this one goroutine, a lock that is held stays so.
		if !q.TryLock() {
			n.t.Fatalf("%s is read under its queue's lock", path)
		}
		q.Unlock()
		n.store.Lock().Unlock()
	}}
	return reads
}

func TestPagesAreReadAndRebuiltWithNoLockHeld(t *testing.T) {
	for _, damaged := range []bool{false, true} {
		t.Run(fmt.Sprint("damaged=", damaged), func(t *testing.T) {
			n := startNode(t, fakedisk.New(1))
			want := n.fill(1, 600, 3)
			n.fill(2, 600, 3)
			n.reclaim()
			for _, file := range files(t, n.disk, "/index", ".idx") {
				if damaged {
					ok(t, n.disk.Remove(file.Name))
				}
			}
			reads := n.requireNoLockedRead(n.Queue(1, true))
			requireAll(t, want)(n, "paging", n.consume(1))

			purged := n.Queue(2, true)
			sweeps := n.requireNoLockedRead(purged)
			_, _, err := n.Purge(purged)
			ok(t, err)
			for n.Sweep() {
			}
			if recount(n.Ledger); *reads == 0 || *sweeps == 0 {
				t.Errorf("delivering read %d pages, and sweeping %d", *reads, *sweeps)
			}
		})
	}
}

func TestAFollowerStopsApplyingForAPageAndGoesOn(t *testing.T) {
	const messages = 600
	n := startReplica(t, messages, messages)
	n.reclaim()
	r := n.replica()
	removal := queuemachine.Command{Removed: []queuemachine.Range{{From: 0, To: 200}, {From: 201, To: 550}}}
	n.replicate(raftlog.Entry{Index: messages + 1, Term: 1, Data: removal.Data()}, messages)
	n.replicate(entryWith(messages+2, 1, messages), messages)

	n.requireNoLockedRead(r.queue)
	stops := 0
	for ; ; stops++ {
		tx := n.Begin()
		reached, _ := tx.TryApply(r, messages+2, nil, nil)
		_, err := tx.Commit()
		ok(t, err)
		if reached == messages+2 {
			break
		}
		if reached != messages || !r.queue.AwaitPage() {
			t.Fatalf("it reached entry %d", reached)
		}
		// A crash here must find the entry half done, and finish it.
		ok(t, n.store.Checkpoint())
		crashed := startNode(t, n.disk.PowerLoss())
		crashed.replicate(entryWith(messages+3, 1, messages+1), messages+2)
		if recount(crashed.Ledger); crashed.replica().queue.Ready().Count != 52 {
			t.Fatalf("after stop %d and a crash, %+v are ready", stops, crashed.replica().queue.Ready())
		}
	}
	if recount(n.Ledger); stops == 0 || r.queue.Ready().Count != 52 {
		t.Errorf("after %d stops, %+v are ready", stops, r.queue.Ready())
	}
}

// startCrowd returns a ledger whose queues 1 to count share their index files, with the ids in each.
func startCrowd(t *testing.T, count uint64, depth int) (n *node, ids []uint64) {
	n = startNode(t, fakedisk.New(1))
	n.indexes.Limits = qindex.Limits{OwnFiles: 1, Inline: 1, SharedFileSize: 16 << 10}
	for queue := range count {
		ids = n.fill(queue+1, depth, 3)
	}
	n.reclaim()
	return n, ids
}

func TestAFlippedBitInASharedFileCostsNothing(t *testing.T) {
	writer, want := startCrowd(t, 3, 20)
	d := writer.disk.PowerLoss()
	eachFlip(t, d, files(t, d, "/index", ".idx"), 37, func(n *node, at string, got []uint64) {
		for _, got := range [][]uint64{got, n.consume(2), n.consume(3)} {
			if !slices.Equal(got, want) {
				t.Fatalf("%s: got %v", at, got)
			}
		}
		if stats := n.Stats(); stats != (Stats{RebuiltIndexes: 1}) {
			t.Fatalf("%s: %+v", at, stats)
		}
	})
}

func TestIdleQueuesLeaveASparseSharedFile(t *testing.T) {
	const queues, depth = 60, 30
	n, want := startCrowd(t, queues, depth)
	for queue := range uint64(queues) {
		if queue%10 != 0 {
			n.consume(queue + 1)
		}
	}
	for range 6 {
		n.reclaim()
	}
	var size int64
	for _, file := range files(t, n.disk, "/index", ".idx") {
		size += file.Size
	}
	if live := int64(queues / 10 * depth * 24); size > 2*live+2<<10 {
		t.Errorf("%d bytes of entries keep %d of files", live, size)
	}
	n = startNode(t, n.disk.PowerLoss())
	for queue := uint64(0); queue < queues; queue += 10 {
		requireAll(t, want)(n, "moving", n.consume(queue+1))
	}
	requireNoDamage(n.Ledger)
}

func TestGCGoesByTheCheckpointThatItBeganWith(t *testing.T) {
	var p publishedLanes
	index := qindex.New(nil, 1)
	index.Append(qindex.Entry{Addr: 1})
	before := p.publish([]laneChange{{owner: 1, savedLane: savedLane{index: index.Snapshot()}}})
	p.publish(nil)
	after := p.publish([]laneChange{{owner: 1}})
	if before.lane(1).index == nil || after.lane(1).index != nil {
		t.Errorf("the lane is %+v before it went, and %+v after", before.lane(1), after.lane(1))
	}
}

func TestAReadLeftOverFromADeletedQueueDoesNotStopTheNode(t *testing.T) {
	n, _ := startCrowd(t, 1, 20)
	q := n.Queue(1, true)
	// The queue is deleted while a browser reads the page that sweeping needs too.
	n.indexes.FS = watchedFS{n.disk, func(string) {
		n.indexes.FS = n.disk
		n.Drop(q)
	}}
	ok(t, q.EachLocked(func(*Item, bool) bool { return true }))
	for n.Sweep() {
	}
	n.reclaim()
	q.AwaitPage() // as a late acknowledgement's pump does
	ok(t, n.store.Err())
	requireNoDamage(n.Ledger)
}

func TestAStopThatMustRebuildASharedFileIsClean(t *testing.T) {
	n, want := startCrowd(t, 1, 20)
	for _, file := range files(t, n.disk, "/index", ".idx") {
		ok(t, n.disk.Remove(file.Name))
	}
	want = append(want, n.fill(1, 200, 3)...)
	ok(t, n.Close())
	n = startNode(t, n.disk)
	requireAll(t, want)(n, "stopping", n.consume(1))
}

func TestARebuildFindsTheStartOfABlockThatWasPartlyRead(t *testing.T) {
	n, want := startCrowd(t, 1, 20)
	browse := func() { ok(t, n.Queue(1, true).EachLocked(func(*Item, bool) bool { return true })) }
	browse() // which leaves a page that ends in the middle of a block
	want = append(want, n.fill(1, 200, 3)...)
	n.reclaim()
	for _, file := range files(t, n.disk, "/index", ".idx") {
		ok(t, n.disk.Remove(file.Name))
	}
	browse()
	requireAll(t, want)(n, "rebuilding", n.consume(1))
}

func TestDamageToACheckpointIsWrittenOverInTime(t *testing.T) {
	n, want := startCrowd(t, 1, 20)
	for queue := range uint64(3000) { // so many that the later parts never outweigh the first
		n.Replica(n.Queue(queue+2, true))
	}
	for _, name := range []string{"/checkpoint.0", "/checkpoint.1"} {
		for range 601 {
			ok(t, n.store.Checkpoint())
		}
		ok(t, n.disk.FlipBit(dataDir+name, 500, 1))
	}
	n = startNode(t, n.disk.PowerLoss())
	requireAll(t, want)(n, "damage to each copy in turn", n.consume(1))
}
