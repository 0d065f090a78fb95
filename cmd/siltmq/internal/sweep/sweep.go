// Package sweep runs scenarios on throwaway brokers over a grid of storage
// settings, and measures what each setting costs in time and on disk.
//
// One broker runs at a time, on loopback ports that the kernel picks and in a
// new directory. One goroutine follows its log. Run ends both, and removes the
// directory, before it goes on or returns.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/msgstore"
)

const (
	// quietTime outlasts a checkpoint, the wait before a sparse segment is
	// compacted, and the next round of GC.
	quietTime = 4 * time.Second
	// coldMargin is how long GC may take to notice that a segment has turned cold.
	coldMargin = 2 * time.Second
)

var errInterrupted = errors.New("interrupted")

// Config describes a sweep.
type Config struct {
	Binary    string // siltmq
	Dir       string // an existing directory on the disk to measure
	Scenarios []bench.Scenario

	// These are the axes of the grid, written as for "siltmq serve".
	SegmentSizes, Syncs, Compressions, GCThresholds []string

	ColdAfter time.Duration // of every broker
	Settle    time.Duration // the longest wait for GC after the load
}

// Run measures every cell, each with its Storage, and prints a line for it. A
// cell that fails does not stop the others. The Results hold all that was
// measured, even with an error.
func Run(ctx context.Context, cfg Config, out io.Writer) (results bench.Results, err error) {
	cells, err := cfg.cells()
	if err != nil {
		return results, err
	}
	if cfg.Settle < 0 {
		return results, errors.New("--settle must not be negative")
	}
	// With nothing to run, Measure only checks the scenarios and describes the machine.
	results, err = bench.Measure(ctx, cfg.Scenarios, nil, io.Discard)
	if err != nil {
		return bench.Results{}, err
	}
	root, err := os.MkdirTemp(cfg.Dir, "siltmq-sweep-")
	if err != nil {
		return bench.Results{}, fmt.Errorf("--dir: %w", err)
	}
	defer func() { err = errors.Join(err, os.RemoveAll(root)) }()

	failed := 0
	for i, c := range cells {
		dir := filepath.Join(root, fmt.Sprint(i+1))
		phases, err := cfg.measure(ctx, c, dir)
		outcome := fmt.Sprintf("%.0f messages/s", phases[0].Rate.Median)
		err = errors.Join(err, os.RemoveAll(dir))
		if err != nil {
			failed++
			outcome = fmt.Sprintf("failed: %q", err)
			// The error belongs to the last phase, and to any other that it cut short.
			for p := range phases {
				if phases[p].Error != "" || p == len(phases)-1 {
					phases[p].Error = err.Error()
				}
			}
		}
		results.Measurements = append(results.Measurements, phases...)
		// A closed terminal is no reason to lose the results.
		_, _ = fmt.Fprintf(out, "%d of %d: %q with %s (%s driver): %s\n", i+1, len(cells), c.scenario.Name, c.name(), phases[0].Driver, outcome)
		if ctx.Err() != nil {
			return results, errInterrupted
		}
	}
	if failed > 0 {
		return results, fmt.Errorf("%d of %d cells failed", failed, len(cells))
	}
	return results, nil
}

// measure returns at least one measurement, even if the broker does not start.
func (cfg Config) measure(ctx context.Context, c cell, dir string) ([]bench.Measurement, error) {
	storage := c.storage()
	phases := []bench.Measurement{{
		Scenario: c.scenario.Name, Workload: c.scenario.String(), Broker: c.name(),
		Driver: c.scenario.Config.Driver, Durability: "sync " + storage.Sync, Storage: storage,
	}}
	b, err := startBroker(ctx, cfg.Binary, dir, c.flags)
	if err != nil {
		return phases, err
	}
	defer b.stop()
	before := b.writtenBytes()

	results, err := bench.Measure(ctx, []bench.Scenario{c.scenario}, []bench.Broker{{
		Name: c.name(), URL: "amqp://" + b.amqp + "/", HTTPURL: b.httpURL(), PID: b.pid, DataDir: dir,
		BeforeDrain: func() error { return cfg.measureSpace(ctx, b, c, storage) },
	}}, io.Discard)
	if len(results.Measurements) > 0 {
		phases = results.Measurements
	}
	for i := range phases {
		phases[i].Storage = storage
		phases[i].Durability = "sync " + storage.Sync
	}
	// The broker's count includes the warm-up, as its writes do.
	var received int64
	if err == nil {
		received, err = b.metric(ctx, "rabbitmq_global_messages_received_total")
	}
	if err != nil && ctx.Err() != nil {
		return phases, errInterrupted
	} else if err != nil {
		return phases, b.explain(err)
	}
	storage.PayloadBytes = received * int64(c.scenario.Config.Size)
	storage.WrittenBytes = max(b.writtenBytes()-before, 0)
	if storage.PayloadBytes > 0 {
		storage.WriteAmplification = float64(storage.WrittenBytes) / float64(storage.PayloadBytes)
	}
	return phases, nil
}

// measureSpace notes what the queued messages take on disk once GC has finished.
func (cfg Config) measureSpace(ctx context.Context, b *broker, c cell, s *bench.Storage) error {
	queued, err := b.metric(ctx, "rabbitmq_queue_messages")
	if err != nil || queued == 0 {
		return err
	}
	quiet := quietTime
	if c.settings.Compression != msgstore.NoCompression {
		quiet = max(quiet, cfg.ColdAfter+coldMargin)
	}
	onDisk, unsettled, err := b.settle(ctx, quiet, cfg.Settle)
	if err == nil {
		s.LiveBytes = queued * int64(c.scenario.Config.Size)
		s.HeldBytes = onDisk
		s.Unsettled = unsettled
		s.SpaceAmplification = float64(onDisk) / float64(s.LiveBytes)
	}
	return err
}

// settle returns the data directory's size once it has not changed for the
// duration quiet, or else after limit.
func (b *broker) settle(ctx context.Context, quiet, limit time.Duration) (onDisk int64, unsettled bool, err error) {
	began := time.Now()
	changed := began
	for {
		size, err := allocatedBytes(b.dir)
		if err != nil {
			return 0, false, err
		}
		if size != onDisk {
			onDisk = size
			changed = time.Now()
		}
		if stable := time.Since(changed) >= quiet; stable || time.Since(began) >= limit {
			return onDisk, !stable, nil
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-b.exited:
			return 0, false, errors.New("GC did not finish")
		case <-ctx.Done():
			return 0, false, errInterrupted
		}
	}
}

// allocatedBytes counts the blocks of the files under dir, preallocated ones too.
func allocatedBytes(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // GC was quicker
		} else if err != nil {
			return err
		}
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			total += stat.Blocks * 512
		}
		return nil
	})
	return total, err
}
