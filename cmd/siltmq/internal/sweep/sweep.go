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
	// restTime outlasts a checkpoint, the wait before a sparse segment is
	// compacted, and the next round of GC.
	restTime = 4 * time.Second
	// coldMargin is from a segment's turning cold to GC's noticing.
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
	if results, err = bench.Measure(ctx, cfg.Scenarios, nil, io.Discard); err != nil {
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
		if err = errors.Join(err, os.RemoveAll(dir)); err != nil {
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
		BeforeDrain: func() error { return cfg.weigh(ctx, b, c, storage) },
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
	storage.PayloadBytes, storage.WrittenBytes = received*int64(c.scenario.Config.Size), max(b.writtenBytes()-before, 0)
	if storage.PayloadBytes > 0 {
		storage.WriteAmplification = float64(storage.WrittenBytes) / float64(storage.PayloadBytes)
	}
	return phases, nil
}

// weigh notes what the queued messages take on disk once GC has had its turn.
func (cfg Config) weigh(ctx context.Context, b *broker, c cell, s *bench.Storage) error {
	queued, err := b.metric(ctx, "rabbitmq_queue_messages")
	if err != nil || queued == 0 {
		return err
	}
	rest := restTime
	if c.settings.Compression != msgstore.NoCompression {
		rest = max(rest, cfg.ColdAfter+coldMargin)
	}
	held, unsettled, err := b.settle(ctx, rest, cfg.Settle)
	if err == nil {
		s.LiveBytes = queued * int64(c.scenario.Config.Size)
		s.HeldBytes = held
		s.Unsettled = unsettled
		s.SpaceAmplification = float64(held) / float64(s.LiveBytes)
	}
	return err
}

// settle returns the data directory's size once it has been the same for rest, or after limit.
func (b *broker) settle(ctx context.Context, rest, limit time.Duration) (held int64, unsettled bool, err error) {
	began := time.Now()
	for changed := began; ; {
		size, err := heldBytes(b.dir)
		if err != nil {
			return 0, false, err
		}
		if size != held {
			held = size
			changed = time.Now()
		}
		if rested := time.Since(changed) >= rest; rested || time.Since(began) >= limit {
			return held, !rested, nil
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

// heldBytes counts the blocks of the files under dir, preallocated ones too.
func heldBytes(dir string) (total int64, err error) {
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
