package msgstore

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// These tests work through the examples in flush.go and checkpoint.go.

// writeFlushExample returns the store, and its disk as it was during the second sync.
func writeFlushExample(t *testing.T) (f *fixture, duringSync *fakedisk.Disk) {
	f = fakeFixture(t)
	var seq uint64
	var confirmed []int64
	flush := func(records int) {
		w := f.Lock()
		noError(t, w.Reserve(records*RecordSize(100, 1)))
		for range records {
			w.Append(fixtureKind, []Ref{{Seq: seq}}, noise(int(seq), 100))
			seq++
		}
		position, err := w.Flush()
		w.Unlock()
		noError(t, err)
		f.AfterSync(position, func(error) { confirmed = append(confirmed, position.Offset()) })
	}
	syncWhile := func(meanwhile func(), want ...int64) {
		once := sync.OnceFunc(meanwhile)
		f.fake().SetHook(func(op fakedisk.Op) error {
			if op.Kind == fakedisk.Sync {
				once()
			}
			return nil
		})
		noError(t, f.Sync())
		if !slices.Equal(confirmed, want) {
			t.Fatalf("confirmed up to %v, want %v", confirmed, want)
		}
	}
	flush(2)
	syncWhile(func() {
		flush(1)
		flush(1)
	}, 324)
	syncWhile(func() { duringSync = f.fake().Kill() }, 324, 466, 608)
	return f, duringSync
}

func TestAMarkSaysHowFarTheLogWasSynced(t *testing.T) {
	f, _ := writeFlushExample(t)
	noError(t, f.View(func(r *Reader) error {
		for offset, want := range map[int64]int64{40: 40, 300: 40, 442: 40, 584: 40, 608: 608} {
			mark, err := r.Read(Location{Addr: addressOf(1, offset), Size: markSize})
			noError(t, err)
			if got := Address(le.Uint64(mark.Payload)); mark.Kind != markKind || got != addressOf(1, want) {
				t.Errorf("the record at %d has kind %d and says %v", offset, mark.Kind, got)
			}
		}
		return nil
	}))
}

func TestALaterMarkTellsDamageFromATornTail(t *testing.T) {
	const recordC = 324
	f, duringSync := writeFlushExample(t)
	wipe := func(image *fakedisk.Disk, offset int64) (*fixture, error) {
		patchFile(t, image, f.segmentPath(1), offset, make([]byte, recordHeaderSize))
		return tryFixture(t, f.dir, manualOn(image))
	}

	torn, err := wipe(duringSync, recordC+50)
	noError(t, err)
	if len(torn.refs.replayed) != 2 || torn.fileBytes() != recordC {
		t.Errorf("a torn tail left %v in %d bytes", torn.refs.replayed, torn.fileBytes())
	}

	damaged, err := wipe(f.fake().Kill(), recordC+50)
	noError(t, err)
	if len(damaged.refs.replayed) != 4 {
		t.Fatalf("a damaged payload left %v", damaged.refs.replayed)
	}
	if _, err := damaged.read(damaged.refs.replayed[2]); !errors.Is(err, ErrDamaged) {
		t.Errorf("reading the damaged record: %v", err)
	}

	_, err = wipe(f.fake().Kill(), recordC)
	if damage, ok := errors.AsType[*DamageError](err); !ok || damage.Addr != addressOf(1, recordC) {
		t.Errorf("recovering without a synced header: %v", err)
	}
}

func TestGCTreatsEachFileByThePublishedCheckpoint(t *testing.T) {
	f := openFixture(t, "/store", Options{FS: fakedisk.New(1), Manual: true, SegmentSize: 16 << 10})
	var late stored
	for _, segment := range []string{"........", "###.....", "##.###.#", ".#......", "...#..#.", "#"} {
		for _, state := range segment {
			record := f.put(noise(len(f.payloads), 1982), 1)
			if state == '.' {
				f.drop(record)
			} else if record.Location == (Location{Addr: addressOf(4, 2088), Size: 2000}) {
				late = record
			}
		}
	}
	noError(t, f.Checkpoint())
	f.drop(late)
	noError(t, f.Collect())

	type file struct {
		name string
		used int64
	}
	var files []file
	for _, g := range f.Segments() {
		files = append(files, file{name: g.FileName(), used: g.UsedBytes})
	}
	want := []file{
		{name: "000000000002.seg", used: 6112},
		{name: "000000000003.seg", used: 16256},
		{name: "000000000004-000000000005.pack", used: 3 * 2000},
		{name: "000000000006.seg", used: 2088},
	}
	if !slices.Equal(files, want) {
		t.Errorf("GC left %v, want %v", files, want)
	}
	f.audit(12)
	f.successor(manualOn(f.fake().PowerLoss())).audit(13) // which holds the late one again
}
