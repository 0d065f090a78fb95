package msgstore

import (
	"bytes"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func unpaced(int64) error { return nil }

func (f *fixture) scrub(segment uint64) Scrubbed {
	f.tb.Helper()
	found, err := f.Scrub(segment, unpaced)
	noError(f.tb, err)
	return found
}

func TestScrubSuspectsAnyWrongByteAndMarksNothing(t *testing.T) {
	plain := fakeFixture(t)
	plain.fill(1, 1, noise)
	noError(t, plain.Sync())
	packed, _ := packedFixture(t, NoCompression, 1)
	compressed, _ := packedFixture(t, Zstd, 3)
	for name, f := range map[string]*fixture{"segment": plain, "pack": packed, "compressed pack": compressed} {
		g := f.files.segments[0]
		from, to := int64(segmentHeaderSize), g.used.Load()
		if g.packed {
			from, to = 0, g.size.Load()
		}
		offsets := []int64{to - 1, to - packFooterSize - 6}
		for offset := from; offset < to; offset += (to-from)/40 + 1 {
			offsets = append(offsets, offset)
		}
		for _, offset := range offsets {
			for _, want := range []bool{true, false} {
				noError(t, f.fake().FlipBit(f.firstPath(), offset, 3))
				if found := f.scrub(1); found != (Scrubbed{First: 1, Last: g.last, Suspect: want}) {
					t.Fatalf("%s with byte %d wrong (%t): %+v", name, offset, want, found)
				}
			}
		}
		if g.damage.found.Load() || f.Stats().Mended > 0 {
			t.Errorf("%s: the scrub has reported damage that may be dead", name)
		}
	}
}

func TestScrubSuspectsAPackThatGCMadeOfADamagedFile(t *testing.T) {
	for name, hit := range map[string]int64{"payload": 100, "header": 0} {
		f := fakeFixture(t)
		kept := f.thin(slices.Concat(f.fill(2, 1, noise)...), 4)
		patchFile(t, f.fs, f.segmentPath(1), kept[1].Addr.Offset()+hit, []byte("garbage!"))
		f.collect()
		if name == "payload" { // the record was copied, and so speaks for itself
			noError(t, f.fs.Remove(f.damagedPath("000000000001.seg")))
		}
		if found := f.scrub(1); !f.Segments()[0].Packed || !found.Suspect {
			t.Errorf("%s: %+v of %+v", name, found, f.Segments()[0])
		}
	}
}

func TestGCGoesOnUnderAScrubAndIsNotTakenForDamage(t *testing.T) {
	for name, keep := range map[string]func(i int) bool{
		"deleted":   func(int) bool { return false },
		"truncated": func(i int) bool { return i < 3 },
		"compacted": func(i int) bool { return i%10 == 9 },
	} {
		options := manualOn(fakedisk.New(1))
		options.SegmentSize = 3 * scrubWindow
		f := openFixture(t, "/store", options)
		records := f.fill(1, 1, prose)[0]
		noError(t, f.Sync())
		collect := sync.OnceFunc(func() {
			for i, record := range records {
				if !keep(i) {
					f.drop(record)
				}
			}
			f.collect()
		})
		found, err := f.Scrub(1, func(int64) error {
			collect()
			return nil
		})
		stats := f.Stats()
		done := map[string]int64{"deleted": stats.Deleted, "truncated": stats.Truncated, "compacted": stats.Compacted}
		if err != nil || found != (Scrubbed{First: 1, Last: 1}) || done[name] == 0 {
			t.Errorf("%s: %+v, %v, after %+v", name, found, err, done)
		}
	}
}

// deviceFS has one bad byte on its device, which the page cache hides until it is written.
type deviceFS struct {
	disk.FS
	path   string
	offset int64
	// unreadable makes it a bad sector that is not cached.
	unreadable bool
}

type deviceFile struct {
	disk.File
	fs     *deviceFS
	path   string
	direct bool
}

func (d *deviceFS) Open(path string) (disk.File, error) {
	f, err := d.FS.Open(path)
	if err != nil {
		return nil, err
	}
	return &deviceFile{File: f, fs: d, path: path}, nil
}

func (d *deviceFS) Edit(path string) (disk.File, error) {
	f, err := d.FS.Edit(path)
	return &deviceFile{File: f, fs: d, path: path}, err
}

func (f *deviceFile) BypassCache() bool {
	f.direct = true
	return true
}

func (f *deviceFile) covers(p []byte, offset int64) bool {
	return f.path == f.fs.path && offset <= f.fs.offset && f.fs.offset < offset+int64(len(p))
}

func (f *deviceFile) ReadAt(p []byte, offset int64) (int, error) {
	if f.fs.unreadable && f.covers(p, offset) {
		return 0, syscall.EIO
	}
	n, err := f.File.ReadAt(p, offset)
	if f.direct && f.covers(p, offset) {
		p[f.fs.offset-offset] ^= 1
	}
	return n, err
}

func (f *deviceFile) WriteAt(p []byte, offset int64) (int, error) {
	if f.covers(p, offset) {
		f.fs.path = ""
	}
	return f.File.WriteAt(p, offset)
}

func TestScrubWritesAgainWhatOnlyMemoryHasIntact(t *testing.T) {
	device := &deviceFS{FS: fakedisk.New(1)}
	f := openFixture(t, "/store", manualOn(device))
	records := f.fill(1, 1, noise)[0]
	noError(t, f.Sync())
	before := f.contentOf(f.firstPath())
	device.path = f.firstPath()
	device.offset = records[5].Addr.Offset() + 500
	for _, want := range []int{1, 0} {
		if found := f.scrub(1); found != (Scrubbed{First: 1, Last: 1, Rewritten: want}) {
			t.Fatalf("found %+v, want %d rewritten", found, want)
		}
	}
	if !bytes.Equal(f.contentOf(f.firstPath()), before) {
		t.Error("the file has changed")
	}

	device.path = f.firstPath()
	device.unreadable = true
	if found := f.scrub(1); !found.Suspect || !found.Unreadable || f.Err() != nil {
		t.Errorf("with a bad sector: %+v, and the store has %v", found, f.Err())
	}
}

func TestScrubWritesADamagedCheckpointAgain(t *testing.T) {
	f := fakeFixture(t)
	f.fill(1, 1, noise)
	noError(t, f.Checkpoint())
	for slot := range checkpointNames {
		patchFile(t, f.fs, f.checkpoints.path(slot), 30, []byte("garbage!"))
		if found := f.scrub(0); found.Rewritten != 1 || !f.checkpoints.isWhole(slot) {
			t.Fatalf("copy %d: %+v", slot, found)
		}
	}
	written := f.Stats().Checkpoints
	if found := f.scrub(0); found.Rewritten != 0 || f.Stats().Checkpoints != written {
		t.Errorf("sound copies were written again: %+v", found)
	}
}
