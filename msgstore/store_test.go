package msgstore

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

func TestOptionsAreValidated(t *testing.T) {
	for _, c := range []struct {
		options Options
		want    string // in the error; empty if the options are good
	}{
		{Options{}, ""},
		{Options{SegmentSize: MinSegmentSize, GCThreshold: 0.9, Compression: Zstd}, ""},
		{Options{SegmentSize: MaxSegmentSize}, ""},
		{Options{SegmentSize: MinSegmentSize - 1}, "segment size"},
		{Options{SegmentSize: MaxSegmentSize + 1}, "segment size"},
		{Options{SegmentSize: -1}, "segment size"},
		{Options{GCThreshold: -0.1}, "GC threshold"},
		{Options{GCThreshold: 0.91}, "GC threshold"},
		{Options{GCThreshold: math.NaN()}, "GC threshold"},
		{Options{GCRate: -1}, "GC rate"},
		{Options{Compression: Zstd + 1}, "compression"},
	} {
		d := fakedisk.New(1)
		c.options.FS = d
		_, err := tryFixture(t, "/store", c.options)
		if c.want == "" {
			noError(t, err)
		} else if made, _ := d.List("/"); err == nil || !strings.Contains(err.Error(), c.want) || len(made) > 0 {
			t.Errorf("bad %s: got %v, and the files %v", c.want, err, made)
		}
	}
}

func TestCompressionNames(t *testing.T) {
	for want, name := range []string{NoCompression: "none", S2: "s2", Zstd: "zstd"} {
		var c Compression
		noError(t, c.UnmarshalText([]byte(name)))
		if text, _ := c.MarshalText(); int(c) != want || string(text) != name {
			t.Errorf("%q parses as %d and prints as %q", name, c, text)
		}
	}
	if err := new(Compression).UnmarshalText([]byte("gzip")); err == nil || !strings.Contains(err.Error(), "gzip") {
		t.Errorf("an unknown name gives %v", err)
	}
}

func TestRecordsOfEverySizeSurviveAStopAndACrash(t *testing.T) {
	options := manualOn(fakedisk.New(1))
	options.SegmentSize = 4 << 20
	f := openFixture(t, "/store", options)
	sizes := []int{0, 1, 100, directWriteSize - 1, directWriteSize, writeBufferSize - 16, writeBufferSize, writeBufferSize + 1, 3}
	for i, size := range sizes {
		f.put(noise(i, size), 1)
	}
	noError(t, f.Sync())
	f.audit(len(sizes))

	options.FS = f.fake().PowerLoss()
	crashed := f.successor(options)
	crashed.audit(len(sizes))
	stopped := f.reopen()
	stopped.audit(len(sizes))
	if crashed.refs.clean || len(crashed.refs.replayed) != len(sizes) || !stopped.refs.clean || len(stopped.refs.replayed) != 0 {
		t.Errorf("after a crash: %+v\nafter a stop: %+v", crashed.refs, stopped.refs)
	}
}

func TestVolatileReferencesVanishOnRestart(t *testing.T) {
	f := fakeFixture(t)
	refs := []Ref{{Owner: 1<<62 - 1, Tag: math.MaxUint64}, {Owner: 2, Volatile: true}}
	f.payloads[0] = []byte("head, body")
	w := f.Lock()
	noError(t, w.Reserve(RecordSize(10, 2)))
	loc := w.Append(254, refs, []byte("head, "), nil, []byte("body"))
	f.refs.held[refs[0]], f.refs.held[refs[1]] = loc, loc
	_, err := w.Flush()
	w.Unlock()
	noError(t, err)

	check := func(f *fixture, want []Ref) {
		t.Helper()
		f.audit(len(want))
		noError(t, f.View(func(r *Reader) error {
			record, err := r.Read(loc)
			if err == nil && (record.Kind != 254 || !slices.Equal(record.AppendRefs(nil), want)) {
				t.Errorf("kind %d with %v, want 254 with %v", record.Kind, record.AppendRefs(nil), want)
			}
			return err
		}))
	}
	check(f, refs)
	check(f.successor(manualOn(f.fake().Kill())), refs[:1])
	check(f.reopen(), refs[:1])
}

func TestWaitersThatArriveDuringASyncShareTheNext(t *testing.T) {
	d := fakedisk.New(1)
	var syncs atomic.Int64
	started, resume := make(chan struct{}), make(chan struct{})
	d.SetHook(func(op fakedisk.Op) error {
		if op.Kind == fakedisk.Sync && strings.HasSuffix(op.Path, ".seg") && syncs.Add(1) == 1 {
			close(started)
			<-resume
		}
		return nil
	})
	f := openFixture(t, "/store", Options{FS: d, SegmentSize: fixtureSegment})
	const latecomers = 200
	releasedBy := make(chan int64, 1+latecomers)
	for i := range 1 + latecomers {
		record := f.put(noise(i, 16), 1)
		f.AfterSync(record.Addr+Address(record.Size)+markSize, func(err error) {
			if err != nil {
				t.Error(err)
			}
			releasedBy <- syncs.Load()
		})
		if i == 0 {
			receive(t, started)
		}
	}
	early := len(releasedBy)
	close(resume)
	if first := receive(t, releasedBy); early > 0 || first != 1 {
		t.Fatalf("%d were released before any sync ended, and the first by sync %d", early, first)
	}
	for range latecomers {
		if n := receive(t, releasedBy); n != 2 {
			t.Fatalf("a latecomer was released by sync %d, want 2", n)
		}
	}
	f.successor(manualOn(d.PowerLoss())).audit(1 + latecomers)
}

func TestAFailedSyncIsNeverRetried(t *testing.T) {
	f := fakeFixture(t)
	record := f.put([]byte("doomed"), 1)
	results := make(chan error, 2)
	f.AfterSync(record.Addr, func(err error) { results <- err })
	f.fake().SetHook(func(fakedisk.Op) error { return syscall.EIO })
	first := f.Sync()
	f.fake().SetHook(nil)
	f.AfterSync(record.Addr, func(err error) { results <- err })
	receive(t, f.Failed())
	for i, err := range []error{first, f.Sync(), f.Checkpoint(), receive(t, results), receive(t, results)} {
		if !errors.Is(err, syscall.EIO) {
			t.Errorf("result %d is %v, want EIO", i, err)
		}
	}
}

func TestCloseAnswersWaitersAndRefusesWrites(t *testing.T) {
	f := fakeFixture(t)
	result := make(chan error, 1)
	f.AfterSync(f.put([]byte("last"), 1).Addr, func(err error) { result <- err })
	noError(t, f.Close())
	noError(t, receive(t, result))
	w := f.Lock()
	defer w.Unlock()
	if err := w.Reserve(1); !errors.Is(err, ErrClosed) {
		t.Errorf("Reserve after Close: %v", err)
	}
}

func TestASharedRecordIsStoredOnce(t *testing.T) {
	const records, size, owners = 200, 2048, 50
	f := fakeFixture(t)
	for i := range records {
		f.put(noise(i, size), owners)
	}
	f.audit(records * owners)
	if written := f.Stats().WrittenBytes; written > records*size*5/4 {
		t.Errorf("%d bytes of payload took %d", records*size, written)
	}
	f.reopen().audit(records * owners)
}

func TestAnOversizedRecordGetsItsOwnSegment(t *testing.T) {
	f := fakeFixture(t)
	before, big, after := f.put(noise(0, 100), 1), f.put(noise(1, 20*fixtureSegment), 3), f.put(noise(2, 100), 1)
	if id := big.Addr.Segment(); before.Addr.Segment() == id || after.Addr.Segment() == id {
		t.Fatalf("the records are at %v, %v and %v", before.Addr, big.Addr, after.Addr)
	}
	f.successor(manualOn(f.fake().Kill())).audit(5)
	f.drop(big)
	f.collect()
	if size := f.fileBytes(); size > 2*fixtureSegment {
		t.Errorf("%d bytes remain", size)
	}

	w := f.Lock()
	err := w.Reserve(MaxSegmentSize)
	w.Unlock()
	if err == nil {
		t.Fatal("more than the largest segment was reserved")
	}
	f.put(noise(3, 100), 1)
	f.audit(3)
}

func TestAFullDiskRefusesReserveAndNothingElse(t *testing.T) {
	f := fakeFixture(t)
	f.put(noise(0, 100), 1)
	f.fake().SetCapacity(f.fake().Used())
	w := f.Lock()
	err := w.Reserve(fixtureSegment)
	w.Unlock()
	if !disk.IsFull(err) {
		t.Fatalf("Reserve on a full disk: %v", err)
	}
	f.put(noise(1, 100), 1)
	f.collect()
	f.audit(2)
}

func TestReadOnlyChangesNoFile(t *testing.T) {
	f := fakeFixture(t)
	f.fill(2, 1, noise)
	image := f.fake().Kill()
	image.SetHook(func(op fakedisk.Op) error { t.Errorf("%s of %s", op.Kind, op.Path); return nil })
	viewer := f.successor(Options{FS: image, ReadOnly: true})
	viewer.audit(len(f.payloads))
	w := viewer.Lock()
	err := w.Reserve(1)
	w.Unlock()
	if err == nil || viewer.Checkpoint() == nil {
		t.Error("a write was accepted")
	}
	noError(t, errors.Join(viewer.Collect(), viewer.Close()))
}

func TestANewerFormatIsRefused(t *testing.T) {
	// Each function finds the checksummed part of a file that holds its version.
	for name, sealed := range map[string]func([]byte) (from, to int){
		"checkpoint.1":                            func(b []byte) (int, int) { return 0, int(le.Uint64(b[12:])) },
		"segments/000000000002.seg":               func([]byte) (int, int) { return 0, segmentHeaderSize - checksumSize },
		"segments/000000000001-000000000001.pack": func(b []byte) (int, int) { return len(b) - packFooterSize, len(b) - checksumSize },
	} {
		t.Run(name, func(t *testing.T) {
			f := fakeFixture(t)
			if strings.HasSuffix(name, ".pack") {
				f.thin(f.fill(1, 1, noise)[0], 10)
				f.collect()
			} else {
				f.fill(1, 1, noise)
			}
			image, path := f.fake().Kill(), "/store/"+name
			b, err := disk.ReadFile(image, path)
			noError(t, err)
			from, to := sealed(b)
			le.PutUint32(b[from+8:], max(incrementalVersion, trimmedPackVersion)+1)
			le.PutUint32(b[to:], checksum(b[from:to]))
			patchFile(t, image, path, 0, b)

			refused, err := tryFixture(t, "/store", manualOn(image))
			if !errors.Is(err, ErrNewerFormat) {
				t.Fatalf("got %v, want ErrNewerFormat", err)
			}
			if refused != nil {
				_ = refused.Close()
			}
			if after, err := disk.ReadFile(image, path); err != nil || !bytes.Equal(after, b) {
				t.Errorf("the file was changed: %v", err)
			}
		})
	}
}

// The payload is a segment from a fork of the same store: same salt, same
// segment number, and marks that claim a sync far beyond the tear.
func TestRecordsInsideAPayloadAreNeverReplayed(t *testing.T) {
	f := fakeFixture(t)
	f.put([]byte("before the fork"), 1)
	fork := f.successor(manualOn(f.fake().Kill()))
	for i := range 20 {
		record := fork.put(noise(i, 20), 1)
		fork.AfterSync(record.Addr, func(error) {})
		noError(t, fork.Sync())
	}
	copied, err := disk.ReadFile(fork.fs, fork.segmentPath(2))
	noError(t, err)
	copied = copied[:fork.Segments()[1].UsedBytes]

	f = f.reopen()
	outer := f.put(copied, 1)
	if outer.Addr.Segment() != 2 || bytes.Count(copied, markSignature) < 20 {
		t.Fatalf("the payload at %v holds %d marks", outer.Addr, bytes.Count(copied, markSignature))
	}
	whole := f.successor(manualOn(f.fake().Kill()))
	whole.audit(2)
	if !slices.Equal(whole.refs.replayed, []Location{outer.Location}) {
		t.Fatalf("replayed %v, want only %v", whole.refs.replayed, outer.Location)
	}

	start, end := outer.Addr.Offset(), outer.Addr.Offset()+int64(outer.Size)+markSize
	for cut := start + recordHeaderSize; cut <= end-markSize; cut += 7 {
		for _, lost := range [][2]int64{{start, cut}, {cut, end}} {
			image := f.fake().Kill()
			patchFile(t, image, f.segmentPath(2), lost[0], make([]byte, lost[1]-lost[0]))
			torn := f.successor(manualOn(image))
			if len(torn.refs.replayed) > 0 {
				t.Fatalf("with bytes %v lost, replayed %v", lost, torn.refs.replayed)
			}
			torn.audit(1)
		}
	}
}
