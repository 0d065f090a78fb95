package msgstore

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// stall starts a reader that stops halfway through a record. finish lets it go
// on, and returns all that it copied.
func (f *fixture) stall(loc Location) (finish func() []byte) {
	stalled, resume, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	var copied []byte
	go func() {
		done <- f.View(func(r *Reader) error {
			record, err := r.Read(loc)
			if err != nil {
				close(stalled)
				return err
			}
			half := len(record.Payload) / 2
			copied = bytes.Clone(record.Payload[:half])
			close(stalled)
			<-resume
			copied = append(copied, record.Payload[half:]...)
			return nil
		})
	}()
	receive(f.tb, stalled)
	finish = sync.OnceValue(func() []byte {
		close(resume)
		noError(f.tb, receive(f.tb, done))
		return copied
	})
	f.tb.Cleanup(func() { finish() })
	return finish
}

// All else runs on the test's goroutine before the reader resumes, so GC or a
// writer that waited for it would hang.
func TestAStalledReaderKeepsItsBytesAndHoldsNobodyUp(t *testing.T) {
	for name, free := range map[string]func(f *fixture, records []stored) (happened bool){
		"deleted": func(f *fixture, records []stored) bool {
			f.drop(records...)
			f.collect()
			return f.Stats().Deleted == 1
		},
		"in a dead tail": func(f *fixture, records []stored) bool {
			f.drop(records[10:]...)
			f.collect()
			return f.Segments()[0].FileBytes < fixtureSegment/4
		},
		"compacted, then deleted": func(f *fixture, records []stored) bool {
			kept := f.thin(records, 10)
			f.collect()
			f.drop(kept...)
			f.collect()
			return f.Stats().Compacted == 1 && f.Stats().Deleted == 1
		},
		"in a pack that is rewritten": func(f *fixture, records []stored) bool {
			kept := f.thin(records, 5)
			f.collect()
			finish := f.stall(kept[0].Location)
			f.thin(kept, 5)
			f.collect()
			return f.Stats().Compacted == 2 && bytes.Equal(finish(), f.payloads[kept[0].refs[0].Seq])
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, fs := mappedFixture(t, fixtureSegment)
			records := f.fill(1, 1, noise)[0]
			target := records[50]
			finish := f.stall(target.Location)
			if !free(f, records) {
				t.Fatalf("GC did not do that: %+v", f.Stats())
			}
			f.fill(2, 1, noise)
			noError(t, f.Sync())
			f.wantFreed(target)

			pinned := fs.mapped.Load()
			if !bytes.Equal(finish(), f.payloads[target.refs[0].Seq]) {
				t.Error("the reader saw other bytes")
			}
			if left := fs.mapped.Load(); left != pinned-1 {
				t.Errorf("the last reader left, and %d mappings became %d", pinned, left)
			}
			f.audit(len(f.refs.held))
		})
	}
}

func TestAnUnusedTailIsCutUnderAStalledReader(t *testing.T) {
	f, _ := mappedFixture(t, fixtureSegment)
	payload := noise(0, fixtureSegment*6/10)
	finish := f.stall(f.put(payload, 1).Location)
	f.put(payload, 1)
	f.collect()
	if f.Stats().Truncated != 1 || !bytes.Equal(finish(), payload) {
		t.Errorf("nothing was cut, or the reader saw other bytes: %+v", f.Stats())
	}
	f.audit(2)
}

func TestReadersRaceWithCompaction(t *testing.T) {
	f, _ := mappedFixture(t, fixtureSegment)
	f.options.Compression = S2
	target := f.put(prose(0, 3000), 1)
	stop := make(chan struct{})
	var readers sync.WaitGroup
	defer readers.Wait()
	defer close(stop)
	for range 2 {
		readers.Go(func() {
			for want := prose(0, 3000); ; {
				if got, err := f.read(target.Location); err != nil || !bytes.Equal(got, want) {
					t.Errorf("a live record reads wrong: %v", err)
					return
				}
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}
	const rounds = 20
	for range rounds {
		f.thin(f.fill(1, 1, prose)[0], 50)
		f.collect()
	}
	f.audit(1 + rounds)
}

func TestAFileCutShortGivesAnErrorAndNoSignal(t *testing.T) {
	for _, when := range []string{"before it is mapped", "before Read", "after Read"} {
		t.Run(when, func(t *testing.T) {
			f, _ := mappedFixture(t, fixtureSegment)
			records := f.fill(1, 1, noise)[0]
			cutIf := func(now string) {
				if now == when {
					noError(t, os.Truncate(f.segmentPath(1), 0))
				}
			}
			var copied []byte
			err := f.View(func(r *Reader) error {
				cutIf("before it is mapped")
				if _, err := r.Read(records[0].Location); err != nil {
					return err
				}
				cutIf("before Read")
				record, err := r.Read(records[50].Location)
				if err != nil {
					return err
				}
				cutIf("after Read")
				copied = bytes.Clone(record.Payload)
				return nil
			})
			if !errors.Is(err, ErrDamaged) || copied != nil {
				t.Fatalf("got %d bytes and %v, want ErrDamaged", len(copied), err)
			}
			if when != "before it is mapped" && (f.Err() == nil || !strings.Contains(err.Error(), f.segmentPath(1))) {
				t.Errorf("a fault must fail the store and name the file: %v", f.Err())
			}
		})
	}
}

func TestViewPassesOtherPanicsOn(t *testing.T) {
	f := fakeFixture(t)
	record := f.put([]byte("x"), 1)
	defer func() {
		if cause := recover(); cause != "a bug" || f.Err() != nil {
			t.Errorf("recovered %v, and the store's error is %v", cause, f.Err())
		}
	}()
	_ = f.View(func(r *Reader) error {
		_, _ = r.Read(record.Location)
		panic("a bug")
	})
}

func TestMappingsStayBounded(t *testing.T) { checkMappingsStayBounded(t, 3000) }

func checkMappingsStayBounded(t *testing.T, segments int) {
	f, fs := mappedFixture(t, MinSegmentSize)
	payload := noise(0, 3900)
	for i := range segments {
		f.put(payload, 1)
		if i%64 == 0 {
			noError(t, f.Sync()) // which closes the full segments
		}
	}
	f = f.reopen()
	if files, mapped := len(f.Segments()), fs.mapped.Load(); files != segments || mapped > 1 {
		t.Fatalf("start-up mapped %d of %d files", mapped, files)
	}
	f.audit(segments)
	scanned, peak := 0, fs.mapped.Load()
	noError(t, f.View(func(r *Reader) error {
		return r.Scan(0, func(*Record) bool {
			scanned, peak = scanned+1, max(peak, fs.mapped.Load())
			return true
		})
	}))
	if scanned != segments || peak > maxIdleMappings+1 {
		t.Errorf("scanned %d of %d records with up to %d mappings", scanned, segments, peak)
	}
	noError(t, f.Close())
	if mapped := fs.mapped.Load(); mapped != 0 {
		t.Errorf("%d mappings outlived Close", mapped)
	}
}

// slowOpenFS holds up the first Open of one path.
type slowOpenFS struct {
	disk.FS
	path            string
	once            sync.Once
	entered, resume chan struct{}
}

func (s *slowOpenFS) Open(path string) (disk.File, error) {
	if path == s.path {
		s.once.Do(func() {
			close(s.entered)
			<-s.resume
		})
	}
	return s.FS.Open(path)
}

func TestASlowOpenHoldsUpNoWriterAndNoOtherReader(t *testing.T) {
	files := &slowOpenFS{FS: fakedisk.New(1), path: "/store/segments/000000000001.seg", entered: make(chan struct{}), resume: make(chan struct{})}
	f := openFixture(t, "/store", manualOn(files))
	filled := f.fill(2, 1, noise)
	read := make(chan error, 1)
	go func() {
		_, err := f.read(filled[0][0].Location)
		read <- err
	}()
	receive(t, files.entered)

	// All this runs before the open ends, so whatever waited for it would hang.
	f.fill(1, 1, noise)
	_, err := f.read(filled[1][0].Location)
	noError(t, err)
	f.drop(filled[0]...)
	f.collect()

	close(files.resume)
	if err := receive(t, read); !errors.Is(err, ErrDamaged) || f.Stats().Deleted != 1 {
		t.Errorf("reading from a file that GC deleted meanwhile gave %v, with %+v", err, f.Stats())
	}
}
