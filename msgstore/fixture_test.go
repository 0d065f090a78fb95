package msgstore

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/varint"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	fixtureSegment = 64 << 10
	fixtureKind    = 7
)

// heldRefs is the Snapshot of a mapIndex.
type heldRefs map[Ref]Location

func (h heldRefs) Published()         {}
func (h heldRefs) Holds(ref Ref) bool { _, held := h[ref]; return held }

func (h heldRefs) Save() (state []byte, err error) {
	for ref, loc := range h {
		if !ref.Volatile {
			state = varint.Append(state, ref.Owner, ref.Seq, ref.Tag, uint64(loc.Addr), uint64(loc.Size))
		}
	}
	return state, nil
}

// mapIndex does not log its releases, so only a checkpoint makes them last.
type mapIndex struct {
	held     heldRefs
	replayed []Location
	clean    bool
}

func (x *mapIndex) Restore(state []byte, clean bool) error {
	x.held, x.clean = heldRefs{}, clean
	for r := varint.NewReader(state); len(r.Rest()) > 0; {
		ref := Ref{Owner: r.Uint(), Seq: r.Uint(), Tag: r.Uint()}
		x.held[ref] = Location{Address(r.Uint()), uint32(r.Uint())}
	}
	return nil
}

func (x *mapIndex) Replay(_ *Writer, record *Record) error {
	x.replayed = append(x.replayed, record.Location)
	for _, ref := range record.AppendRefs(nil) {
		x.held[ref] = record.Location
	}
	return nil
}

func (x *mapIndex) Recovered(*Writer) error { return nil }
func (x *mapIndex) Snapshot() Snapshot      { return maps.Clone(x.held) }
func (x *mapIndex) Pressure() float64       { return 0 }

// fixture is a store with a mapIndex, and a copy of all that was put in it.
type fixture struct {
	*Store
	tb       testing.TB
	refs     *mapIndex
	payloads map[uint64][]byte // by Ref.Seq
}

// stored is a record that a fixture wrote.
type stored struct {
	Location
	refs []Ref
}

func noError(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func tryFixture(tb testing.TB, dir string, options Options) (*fixture, error) {
	s, err := Open(dir, options)
	if err != nil {
		return nil, err
	}
	tb.Cleanup(func() { _ = s.Close() })
	f := &fixture{Store: s, tb: tb, refs: &mapIndex{}, payloads: map[uint64][]byte{}}
	return f, s.Recover(f.refs)
}

func openFixture(tb testing.TB, dir string, options Options) *fixture {
	tb.Helper()
	f, err := tryFixture(tb, dir, options)
	noError(tb, err)
	return f
}

func manualOn(fs disk.FS) Options { return Options{FS: fs, Manual: true, SegmentSize: fixtureSegment} }

func fakeFixture(tb testing.TB) *fixture {
	return openFixture(tb, "/store", manualOn(fakedisk.New(1)))
}

func (f *fixture) successor(options Options) *fixture {
	f.tb.Helper()
	next := openFixture(f.tb, f.dir, options)
	next.payloads = maps.Clone(f.payloads)
	return next
}

func (f *fixture) reopen() *fixture {
	f.tb.Helper()
	noError(f.tb, f.Close())
	return f.successor(f.options)
}

func (f *fixture) fake() *fakedisk.Disk { return f.options.FS.(*fakedisk.Disk) }

// put flushes one record with a reference for each of owners.
func (f *fixture) put(payload []byte, owners int) stored {
	f.tb.Helper()
	seq := uint64(len(f.payloads))
	f.payloads[seq] = payload
	var record stored
	for owner := range owners {
		record.refs = append(record.refs, Ref{Owner: uint64(owner), Seq: seq})
	}
	w := f.Lock()
	defer w.Unlock()
	noError(f.tb, w.Reserve(RecordSize(len(payload), owners)))
	record.Location = w.Append(fixtureKind, record.refs, payload)
	for _, ref := range record.refs {
		f.refs.held[ref] = record.Location
	}
	_, err := w.Flush()
	noError(f.tb, err)
	return record
}

// fill writes records of 1,000 bytes to the end of some segments, and returns
// them by segment. One more record is left dead in the next.
func (f *fixture) fill(segments, owners int, content func(seed, size int) []byte) (filled [][]stored) {
	f.tb.Helper()
	for {
		record := f.put(content(len(f.payloads), 1000), owners)
		if n := len(filled); n > 0 && filled[n-1][0].Addr.Segment() == record.Addr.Segment() {
			filled[n-1] = append(filled[n-1], record)
		} else if n < segments {
			filled = append(filled, []stored{record})
		} else {
			f.drop(record)
			return filled
		}
	}
}

func (f *fixture) release(refs ...Ref) {
	w := f.Lock()
	defer w.Unlock()
	for _, ref := range refs {
		w.Release(f.refs.held[ref], ref.Volatile)
		delete(f.refs.held, ref)
	}
}

func (f *fixture) drop(records ...stored) {
	for _, record := range records {
		f.release(record.refs...)
	}
}

// thin keeps one record in every, and returns those.
func (f *fixture) thin(records []stored, every int) (kept []stored) {
	for i, record := range records {
		if i%every == every-1 {
			kept = append(kept, record)
		} else {
			f.drop(record)
		}
	}
	return kept
}

func (f *fixture) collect() {
	f.tb.Helper()
	noError(f.tb, f.Checkpoint())
	noError(f.tb, f.Collect())
}

func (f *fixture) read(loc Location) (payload []byte, err error) {
	err = f.View(func(r *Reader) error {
		record, err := r.Read(loc)
		if err == nil {
			payload = bytes.Clone(record.Payload)
		}
		return err
	})
	return payload, err
}

func (f *fixture) wantFreed(record stored) {
	f.tb.Helper()
	var damage *DamageError
	if _, err := f.read(record.Location); !errors.As(err, &damage) || damage.Addr != record.Addr {
		f.tb.Fatalf("reading the freed record at %v: %v", record.Addr, err)
	}
}

// audit checks the number of references held, each one's record, the summaries
// against a recount, and the file table against the directory.
func (f *fixture) audit(wantRefs int) {
	f.tb.Helper()
	if len(f.refs.held) != wantRefs {
		f.tb.Fatalf("%d references are held, want %d", len(f.refs.held), wantRefs)
	}
	refs, weight := map[uint64]int64{}, map[uint64]int64{}
	for ref, loc := range f.refs.held {
		if got, err := f.read(loc); err != nil || !bytes.Equal(got, f.payloads[ref.Seq]) {
			f.tb.Fatalf("record %d at %v reads wrong: %v", ref.Seq, loc.Addr, err)
		}
		refs[loc.Addr.Segment()]++
		weight[loc.Addr.Segment()] += int64(loc.Size)
	}
	var files []disk.Entry
	for _, g := range f.Segments() {
		for id := g.First; id <= g.Last; id++ {
			g.Refs -= refs[id]
			g.ReferencedBytes -= weight[id]
		}
		if g.Refs != 0 || g.ReferencedBytes != 0 {
			f.tb.Fatalf("the summary of %s is off by %d references and %d bytes", g.FileName(), g.Refs, g.ReferencedBytes)
		}
		files = append(files, disk.Entry{Name: g.FileName(), Size: g.FileBytes})
	}
	noError(f.tb, f.dropSpares(true))
	if listed := f.listLog(); !slices.Equal(listed, files) {
		f.tb.Fatalf("the directory has %v, and the store reports %v", listed, files)
	}
}

// listLog lists the segments directory, without the reserve.
func (f *fixture) listLog() []disk.Entry {
	listed, err := f.fs.List(f.files.dir)
	noError(f.tb, err)
	return slices.DeleteFunc(listed, new(reserve).inherit)
}

func (f *fixture) fileBytes() (total int64) {
	for _, g := range f.Segments() {
		total += g.FileBytes
	}
	return total
}

func (f *fixture) segmentPath(id uint64) string { return f.files.path(&segment{first: id, last: id}) }

func noise(seed, size int) []byte {
	var key [32]byte
	le.PutUint64(key[:], uint64(seed))
	b := make([]byte, size)
	_, _ = rand.NewChaCha8(key).Read(b)
	return b
}

func prose(seed, size int) []byte {
	return bytes.Repeat(fmt.Appendf(nil, "order %d was shipped. ", seed), size/20+1)[:size]
}

func patchFile(tb testing.TB, fs disk.FS, path string, offset int64, b []byte) {
	tb.Helper()
	file, err := fs.Edit(path)
	noError(tb, err)
	_, err = file.WriteAt(b, offset)
	noError(tb, errors.Join(err, file.Close()))
}

// receive has a deadline only so that a hang names its test.
func receive[T any](tb testing.TB, c <-chan T) T {
	tb.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(time.Minute):
		tb.Fatal("still waiting after a minute")
		panic("unreachable")
	}
}

// mappingFS is the real file system with its mappings counted. It skips syncs,
// which are slow and change nothing that a mapping sees.
type mappingFS struct {
	disk.FS
	mapped atomic.Int64
}

type mappingFile struct {
	disk.File
	fs *mappingFS
}

type countedMapping struct {
	disk.Mapping
	fs *mappingFS
}

func (m *mappingFS) wrap(f disk.File, err error) (disk.File, error) { return mappingFile{f, m}, err }
func (m *mappingFS) Create(path string) (disk.File, error)          { return m.wrap(m.FS.Create(path)) }
func (m *mappingFS) Open(path string) (disk.File, error)            { return m.wrap(m.FS.Open(path)) }
func (m *mappingFS) Edit(path string) (disk.File, error)            { return m.wrap(m.FS.Edit(path)) }
func (m *mappingFS) SyncDir(string) error                           { return nil }
func (f mappingFile) Sync() error                                   { return nil }

func (f mappingFile) Map(size int64) (disk.Mapping, error) {
	m, err := f.File.Map(size)
	if err != nil {
		return nil, err
	}
	f.fs.mapped.Add(1)
	return countedMapping{m, f.fs}, nil
}

func (m countedMapping) Close() error {
	m.fs.mapped.Add(-1)
	return m.Mapping.Close()
}

func mappedFixture(tb testing.TB, segmentSize int64) (*fixture, *mappingFS) {
	fs := &mappingFS{FS: disk.OS}
	return openFixture(tb, tb.TempDir(), Options{FS: fs, Manual: true, SegmentSize: segmentSize}), fs
}
