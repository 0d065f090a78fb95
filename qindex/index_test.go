package qindex

import (
	"fmt"
	"slices"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

const testID = 0x701

// failer is a *testing.T or a *rapid.T.
type failer interface {
	Helper()
	Fatal(...any)
}

func noError(t failer, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}

func entryAt(seq uint64) Entry {
	return Entry{Addr: 64 + 100*seq, Size: 50 + uint32(seq%40), BodySize: uint32(seq % 40), Expires: int64(seq%3) << 41}
}

// newDirectory takes any call for healing as a block that the index lost.
func newDirectory(t failer) (*Directory, *fakedisk.Disk) {
	d := fakedisk.New(1)
	noError(t, d.MkdirAll("/index"))
	return &Directory{FS: d, Path: "/index", Heal: func(fault Fault, _ []Entry) error {
		return fmt.Errorf("unexpected fault %+v", fault)
	}}, d
}

func fileNames(t failer, dir *Directory) (names []string) {
	entries, err := dir.FS.List(dir.Path)
	noError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

func appendEntries(x *Index, count int) {
	for range count {
		x.Append(entryAt(x.Next()))
	}
}

func consume(t *testing.T, x *Index, count int) { consumeAll(t, x, count, entryAt) }

func consumeAll(t *testing.T, x *Index, count int, entry func(seq uint64) Entry) {
	var item Item
	for range count {
		want := x.Cursor()
		if ok, err := x.Take(&item); !ok || item.Seq != want || item.Entry != entry(want) {
			t.Fatalf("took %+v, %v, %v; want entry %d", item, ok, err, want)
		}
		x.Settle(item.Seq)
	}
}

func publish(t failer, x *Index) (state []byte) {
	s := x.Snapshot()
	noError(t, x.dir.Save([]*Snapshot{s}))
	x.Saved(s)
	noError(t, x.dir.Prune(map[uint64]*Snapshot{x.id: s}))
	return s.Append(nil)
}

func entriesInMemory(x *Index) int {
	return cap(x.recent) + cap(x.cursorPage.entries) + cap(x.outstanding.entries) + cap(x.outstanding.requeued) + cap(x.removed.pieces) + cap(x.purged.pieces)
}

func TestAShortQueueMakesNoFile(t *testing.T) {
	dir, d := newDirectory(t)
	d.SetHook(func(op fakedisk.Op) error { return fmt.Errorf("%s of %s", op.Kind, op.Path) })
	x := New(dir, testID)
	appendEntries(x, blockEntries)
	for range 500 {
		var err error
		x, err = Restore(dir, testID, publish(t, x))
		noError(t, err)
		x.Recovered(false)
		consume(t, x, 97)
		appendEntries(x, 97)
	}
	d.SetHook(nil)
	appendEntries(x, 1)
	if publish(t, x); len(fileNames(t, dir)) != 1 {
		t.Errorf("one entry more than a block made the files %v", fileNames(t, dir))
	}
}

func TestMemoryAndStateDoNotGrowWithDepth(t *testing.T) {
	fillAndDrain(t, func(seq uint64) Entry { return entryAt(seq).WithTag(0) }, 0)
}

func TestEntriesThatExpireAddOneTimeForEachBlock(t *testing.T) { fillAndDrain(t, entryAt, 8) }

func fillAndDrain(t *testing.T, entry func(seq uint64) Entry, bytesPerBlock int) {
	const batch, batches = 5000, 100
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	checkpoint := func() {
		t.Helper()
		state := publish(t, x)
		if room := entriesInMemory(x); room > 2*batch || len(state) > blockSize+64+bytesPerBlock*int(x.Ready().Count)/blockEntries {
			t.Fatalf("at depth %d: room for %d entries in memory, and %d bytes of state", x.Ready().Count, room, len(state))
		}
		if files := fileNames(t, dir); int64(len(files)) > x.Ready().Count/fileEntries+2 {
			t.Fatalf("at depth %d: files %v", x.Ready().Count, files)
		}
	}
	for range batches {
		for range batch {
			x.Append(entry(x.Next()))
		}
		checkpoint()
	}
	for range batches {
		consumeAll(t, x, batch, entry)
		checkpoint()
	}
	if x.Shrink(); entriesInMemory(x) > 3*idleCapacity || len(fileNames(t, dir)) > 0 {
		t.Errorf("drained and idle: room for %d entries, and files %v", entriesInMemory(x), fileNames(t, dir))
	}
}

func TestOneUnsettledEntryDoesNotPinLaterOnes(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, 1)
	_, err := x.Take(new(Item))
	noError(t, err)
	for range 1000 {
		appendEntries(x, 100)
		consume(t, x, 100)
	}
	if e, _ := x.Lookup(0); e != entryAt(0) || entriesInMemory(x) > 1000 {
		t.Errorf("the entry is %+v, with room for %d in memory", e, entriesInMemory(x))
	}
}

func TestSteadyFlowDoesNotAllocate(t *testing.T) {
	dir, _ := newDirectory(t)
	x := New(dir, testID)
	var item Item
	flow := func() {
		for range 20 {
			from := x.Next()
			appendEntries(x, 500)
			for range 500 {
				_, _ = x.Take(&item)
			}
			for seq := from; seq < x.Next(); seq += 2 {
				x.Requeue(seq, true)
				x.Settle(seq + 1)
			}
			for ok, _ := x.Take(&item); ok; ok, _ = x.Take(&item) {
				x.Settle(item.Seq)
			}
		}
	}
	if allocations := testing.AllocsPerRun(10, flow); allocations != 0 || x.Taken() != 0 || x.Cursor() != x.Next() {
		t.Errorf("%v allocations for 10,000 entries; %d taken and %v ready", allocations, x.Taken(), x.Ready())
	}
}

func TestABadBlockIsHealedOnce(t *testing.T) {
	dir, d := newDirectory(t)
	x := New(dir, testID)
	appendEntries(x, 5*blockEntries)
	state := publish(t, x)
	noError(t, d.FlipBit(dir.path(testID, 0), 2*blockSize+100, 3))
	var faults []Fault
	dir.Heal = func(fault Fault, entries []Entry) error {
		faults = append(faults, fault)
		for i := range entries {
			entries[i] = entryAt(fault.From + uint64(i))
		}
		return nil
	}
	for range 2 {
		x, err := Restore(dir, testID, state)
		noError(t, err)
		consume(t, x, 5*blockEntries)
	}
	want := Fault{ID: testID, Path: dir.path(testID, 0), From: 2 * blockEntries, After: entryAt(2*blockEntries - 1).Addr}
	if !slices.Equal(faults, []Fault{want}) {
		t.Errorf("faults %+v, want %+v", faults, want)
	}
}

func TestPruneRemovesOnlyFilesOfUnknownIndexes(t *testing.T) {
	dir, d := newDirectory(t)
	for _, name := range []string{"5-0.idx", "5-0.idx.bak", "notes"} {
		f, err := d.Create("/index/" + name)
		noError(t, err)
		noError(t, f.Close())
	}
	x := New(dir, testID)
	appendEntries(x, 2*blockEntries)
	publish(t, x)
	if got, want := fileNames(t, dir), []string{"1793-0.idx", "5-0.idx.bak", "notes"}; !slices.Equal(got, want) {
		t.Errorf("files %v, want %v", got, want)
	}
}
