package msgstore

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
)

// countsOnly is an Index that costs nothing to checkpoint. It holds every reference.
type countsOnly struct{}

func (countsOnly) Restore([]byte, bool) error    { return nil }
func (countsOnly) Replay(*Writer, *Record) error { return nil }
func (countsOnly) Recovered(*Writer) error       { return nil }
func (countsOnly) Snapshot() Snapshot            { return countsOnly{} }
func (countsOnly) Pressure() float64             { return 0 }
func (countsOnly) Save() ([]byte, error)         { return nil, nil }
func (countsOnly) SaveChanges() ([]byte, error)  { return nil, nil }
func (countsOnly) Published()                    {}
func (countsOnly) Holds(Ref) bool                { return true }

// manyFiles is a store whose files are full, with one record each.
type manyFiles struct {
	*fixture
	records []Location
}

func openManyFiles(tb testing.TB, fs disk.FS, dir string, files int) *manyFiles {
	s, err := Open(dir, Options{FS: fs, Manual: true, SegmentSize: MinSegmentSize})
	noError(tb, err)
	tb.Cleanup(func() { _ = s.Close() })
	noError(tb, s.Recover(countsOnly{}))
	m := &manyFiles{fixture: &fixture{Store: s, tb: tb}}
	for range files {
		m.addFile()
	}
	m.collect()
	m.collect()
	return m
}

var wholeSegment = make([]byte, MinSegmentSize-200)

func (m *manyFiles) addFile() {
	m.records = append(m.records, Location{})
	m.appendBatch(m.records[len(m.records)-1:], wholeSegment)
}

// turnOver adds a file, and has GC delete the oldest.
func (m *manyFiles) turnOver() {
	m.addFile()
	m.releaseBatch(m.records[:1])
	m.records = m.records[1:]
	m.collect()
}

func TestGCLeavesUnchangedFilesAlone(t *testing.T) {
	const files = 2500
	m := openManyFiles(t, fakedisk.New(1), "/store", files)
	// GC clears this in any dense file that it looks at.
	unseen := time.Unix(1, 0)
	watched := slices.Clone(m.files.segments[10 : files-10])
	for _, g := range watched {
		g.sparseSince = unseen
	}
	for range 3 {
		m.turnOver()
	}
	if usage := m.Usage(); usage.Files != files || usage.Refs != files || len(m.Segments()) != files || m.Stats().Deleted != 3 {
		t.Errorf("after %d deletions the totals are %+v, with %d files listed", m.Stats().Deleted, usage, len(m.Segments()))
	}
	if i := slices.IndexFunc(watched, func(g *segment) bool { return !g.sparseSince.Equal(unseen) }); i >= 0 {
		t.Errorf("GC looked at %s", watched[i].name())
	}
}

func cpuTime(tb testing.TB) time.Duration {
	var usage syscall.Rusage
	noError(tb, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkManyFiles uses real files, and skips their syncs.
func BenchmarkManyFiles(b *testing.B) {
	for _, files := range []int{6_500, 65_000} {
		b.Run(fmt.Sprint(files), func(b *testing.B) {
			m := openManyFiles(b, &mappingFS{FS: disk.OS}, b.TempDir(), files)
			measure := func(name string, op func()) {
				b.Run(name, func(b *testing.B) {
					start := cpuTime(b)
					for b.Loop() {
						op()
					}
					b.ReportMetric(float64(cpuTime(b)-start)/float64(b.N), "cpu-ns/op")
				})
			}
			measure("idle-pass", func() { noError(b, m.Collect()) })
			measure("roll-checkpoint-pass", m.turnOver)
			measure("totals", func() { m.Usage() })
			noError(b, m.Close())
			measure("open-close", func() {
				s, err := Open(m.dir, m.options)
				noError(b, err)
				noError(b, s.Recover(countsOnly{}))
				noError(b, s.Collect())
				noError(b, s.Close())
			})
		})
	}
}
