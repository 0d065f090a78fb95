// Package storebench measures a disk, and msgstore on it, with no network and no
// queues. The gap between the two is what the log costs.
//
// Run works in one new directory and removes only that. It starts no goroutine
// but msgstore's own.
package storebench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/msgstore"
)

const (
	maxSizes      = 32
	maxRecordSize = 16 << 20
	// A batch is about what one read of a busy connection brings.
	batchBytes   = 256 << 10
	batchRecords = 1000
	// batchesInFlight may await their sync, which lets one sync serve several.
	batchesInFlight = 8
	// slack is the space that a workload needs beyond Config.MaxBytes.
	slack = 8 * msgstore.DefaultSegmentSize
)

var errInterrupted = errors.New("interrupted")

// Config describes a run.
type Config struct {
	Dir      string        // an existing directory on the disk to measure
	Sizes    []int64       // payload bytes of a record
	Duration time.Duration // of each workload
	MaxBytes int64         // a workload that keeps its records ends after so many
}

// Measurement is one workload at one record size.
type Measurement struct {
	Layer      string  `json:"layer"` // disk or msgstore
	Workload   string  `json:"workload"`
	RecordSize int64   `json:"record_size"`
	Records    int64   `json:"records"`
	Seconds    float64 `json:"seconds"`
	Rate       float64 `json:"records_per_second"`
	Throughput float64 `json:"payload_bytes_per_second"`
	Syncs      int64   `json:"syncs"`
	// Latencies run from the start of a batch's write to the end of its sync.
	P50 int64 `json:"p50_us,omitempty"`
	P99 int64 `json:"p99_us,omitempty"`
	// FreedBytes is what GC gave back meanwhile.
	FreedBytes int64 `json:"freed_bytes,omitempty"`
}

func (c Config) validate() error {
	switch {
	case len(c.Sizes) == 0 || len(c.Sizes) > maxSizes:
		return fmt.Errorf("--sizes takes from 1 to %d sizes, not %d", maxSizes, len(c.Sizes))
	case c.Duration <= 0:
		return errors.New("--duration must be positive")
	case c.MaxBytes < 2*msgstore.DefaultSegmentSize:
		return errors.New("--max-bytes must be at least 32MiB, which is two segments")
	}
	for _, size := range c.Sizes {
		if size < 1 || size > maxRecordSize {
			return fmt.Errorf("--sizes must be from 1 to 16MiB, not %d", size)
		}
	}
	free, err := disk.OS.Free(c.Dir)
	if err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	// Compaction holds its copies beside the originals.
	if need := uint64(c.MaxBytes) + uint64(c.MaxBytes)/4 + slack; uint64(free) < need {
		return fmt.Errorf("%q has %s free and the run needs %s; lower --max-bytes", c.Dir, humanize.IBytes(uint64(free)), humanize.IBytes(need))
	}
	return nil
}

// Run passes each measurement to report as soon as it is made.
func Run(ctx context.Context, cfg Config, report func(Measurement)) (err error) {
	if err := cfg.validate(); err != nil {
		return err
	}
	root, err := os.MkdirTemp(cfg.Dir, "siltmq-store-")
	if err != nil {
		return fmt.Errorf("--dir: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()

	for _, size := range cfg.Sizes {
		t := trial{Config: cfg, ctx: ctx, dir: filepath.Join(root, "data"), size: size, report: report}
		t.batch = min(max(batchBytes/size, 1), batchRecords)
		t.noise = make([]byte, t.batch*batchesInFlight*size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(t.noise) // cannot fail
		for _, workload := range []func() error{
			t.writeFiles, t.overwriteFile, t.groupCommit, t.syncEach, t.withGC, t.compact,
		} {
			if err := errors.Join(disk.OS.MkdirAll(t.dir), workload(), os.RemoveAll(t.dir)); err != nil {
				return err
			}
		}
	}
	return nil
}

// trial is what the workloads of one record size share.
type trial struct {
	Config
	ctx         context.Context
	dir         string
	size, batch int64
	noise       []byte
	report      func(Measurement)
}

// stopwatch times one workload.
type stopwatch struct {
	began   time.Time
	records int64
	latency *hdr.Histogram
}

func startStopwatch() *stopwatch {
	return &stopwatch{latency: hdr.New(1, time.Hour.Microseconds(), 3), began: time.Now()}
}

func (s *stopwatch) synced(after time.Duration) {
	_ = s.latency.RecordValue(min(max(after.Microseconds(), 1), s.latency.HighestTrackableValue())) // it is in range
}

// hasTimeLeft lets every workload do at least one batch.
func (t *trial) hasTimeLeft(s *stopwatch) bool {
	return t.ctx.Err() == nil && (s.records == 0 || time.Since(s.began) < t.Duration)
}

// finish reports m with the stopwatch's figures, unless the workload was cut short.
func (t *trial) finish(s *stopwatch, m Measurement) error {
	if t.ctx.Err() != nil {
		return errInterrupted
	}
	m.RecordSize = t.size
	m.Records = s.records
	m.Seconds = time.Since(s.began).Seconds()
	m.Rate = float64(m.Records) / m.Seconds
	m.Throughput = m.Rate * float64(t.size)
	m.P50 = s.latency.ValueAtPercentile(50)
	m.P99 = s.latency.ValueAtPercentile(99)
	t.report(m)
	return nil
}

// writeFiles writes and syncs several batches at a time. Like a growing log it
// fills preallocated files, but it keeps only one.
func (t *trial) writeFiles() error {
	records := t.batch * batchesInFlight
	s := startStopwatch()
	for t.hasTimeLeft(s) {
		if err := t.withFile(records, func(f disk.File, size int64) error { return t.pass(s, f, size, records) }); err != nil {
			return err
		}
	}
	return t.finish(s, Measurement{Layer: "disk", Workload: "sync each batch", Syncs: s.records / records})
}

// overwriteFile syncs each record to a file that was written before, as the log
// does with a recycled segment. Such a sync has no extents to update.
func (t *trial) overwriteFile() error {
	return t.withFile(1, func(f disk.File, size int64) error {
		for at := int64(0); at < size; at += batchBytes {
			if _, err := f.WriteAt(make([]byte, min(batchBytes, size-at)), at); err != nil {
				return err
			}
		}
		if err := f.Sync(); err != nil {
			return err
		}
		s := startStopwatch()
		for t.hasTimeLeft(s) {
			if err := t.pass(s, f, size, 1); err != nil {
				return err
			}
		}
		return t.finish(s, Measurement{Layer: "disk", Workload: "sync each record", Syncs: s.records})
	})
}

// withFile lends a new preallocated file with room for at least so many records.
func (t *trial) withFile(records int64, use func(f disk.File, size int64) error) error {
	path := filepath.Join(t.dir, "file")
	size := max(msgstore.DefaultSegmentSize, records*t.size)
	f, err := disk.OS.Create(path)
	if err != nil {
		return err
	}
	err = f.Allocate(size)
	if err == nil {
		err = use(f, size)
	}
	return errors.Join(err, f.Close(), disk.OS.Remove(path))
}

// pass goes through a file once, and syncs after so many records.
func (t *trial) pass(s *stopwatch, f disk.File, size, records int64) error {
	chunk := t.noise[:records*t.size]
	for at := int64(0); at+int64(len(chunk)) <= size && t.hasTimeLeft(s); at += int64(len(chunk)) {
		began := time.Now()
		if _, err := f.WriteAt(chunk, at); err != nil {
			return err
		}
		if err := f.Sync(); err != nil {
			return err
		}
		s.synced(time.Since(began))
		s.records += records
	}
	return nil
}
