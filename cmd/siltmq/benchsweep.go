package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/sweep"
)

func benchSweepCommand() *cobra.Command {
	var cfg sweep.Config
	var choice scenarioChoice
	cmd := &cobra.Command{
		Use:   "sweep [SCENARIO...]",
		Short: "Run scenarios on throwaway brokers over a grid of storage settings",
		Long: `Start a broker for each combination of the settings, run the scenarios on it, and
report throughput, p99, and write and space amplification. The default scenario is
stragglers, whose leftovers make GC and compression matter.`,
		Example: `  siltmq bench sweep 1kib --segment-size 4MiB,16MiB,64MiB --sync always,never
  siltmq bench sweep --body json --compression none,s2,zstd --gc-threshold 0.01,0.5 --html sweep.html`,
		RunE: func(cmd *cobra.Command, names []string) (err error) {
			if len(names) == 0 && choice.file == "" {
				names = []string{"stragglers"}
			}
			cfg.Scenarios, err = choice.choose(names)
			if err != nil {
				return err
			}
			for _, s := range cfg.Scenarios {
				if s.Kind == "declare" || s.Kind == "exclusive" {
					return fmt.Errorf("the kind %s stores no messages, so a sweep has nothing to measure", s.Kind)
				}
			}
			cfg.Binary, err = os.Executable()
			if err != nil {
				return err
			}
			if err := choice.outputs.Check(); err != nil {
				return err
			}
			ctx, stop := untilStopped(cmd)
			defer stop()
			results, err := sweep.Run(ctx, cfg, cmd.OutOrStdout())
			if len(results.Measurements) == 0 {
				return err
			}
			_, printErr := fmt.Fprintf(cmd.OutOrStdout(), "\n%v", results)
			return errors.Join(err, choice.outputs.Save(results), printErr)
		},
	}
	f := cmd.Flags()
	defaults := config.Defaults()
	f.SortFlags = false
	segmentSize, _ := defaults.SegmentSize.MarshalText() // cannot fail
	f.StringVar(&cfg.Dir, "dir", ".", "a `directory` on the disk to measure")
	f.StringSliceVar(&cfg.SegmentSizes, "segment-size", []string{string(segmentSize)}, "`sizes` to try, with commas in between")
	f.StringSliceVar(&cfg.Syncs, "sync", []string{string(defaults.Sync)}, "`modes` to try, of always and never")
	f.StringSliceVar(&cfg.Compressions, "compression", []string{defaults.Compression.String()}, "`methods` to try, of none, s2 and zstd")
	f.StringSliceVar(&cfg.GCThresholds, "gc-threshold", []string{fmt.Sprint(defaults.GCThreshold)}, "`shares` to try, up to 0.9")
	f.DurationVar(&cfg.ColdAfter, "cold-after", 2*time.Second, "how long a segment stays unchanged before it is compressed")
	f.DurationVar(&cfg.Settle, "settle", time.Minute, "the longest wait for GC before the disk is measured")
	choice.addFlags(f)
	return cmd
}
