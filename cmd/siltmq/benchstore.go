package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
	"github.com/siltmq/siltmq/internal/storage/storebench"
)

func benchStoreCommand() *cobra.Command {
	var cfg storebench.Config
	var sizes []string
	var maxBytes config.Size
	var file string
	cmd := &cobra.Command{
		Use:     "store",
		Short:   "Measure a disk, and the message log on it, with no network",
		Example: `  siltmq bench store --dir /var/lib/siltmq --sizes 256,4KiB --json store.json`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, text := range sizes {
				var size config.Size
				if err := size.UnmarshalText([]byte(text)); err != nil {
					return fmt.Errorf("--sizes: %w", err)
				}
				cfg.Sizes = append(cfg.Sizes, int64(size))
			}
			if err := (bench.Outputs{JSON: file}).Check(); err != nil {
				return err
			}
			cfg.MaxBytes = int64(maxBytes)
			ctx, stop := untilStopped(cmd)
			defer stop()
			var all []storebench.Measurement
			err := storebench.Run(ctx, cfg, func(m storebench.Measurement) {
				all = append(all, m)
				if len(all) == 1 {
					_, _ = fmt.Fprintln(cmd.OutOrStdout(), storebench.Heading()) // the file is still worth saving
				}
				_, _ = fmt.Fprintln(cmd.OutOrStdout(), m)
			})
			if file == "" || len(all) == 0 {
				return err
			}
			text, saveErr := json.MarshalIndent(map[string]any{"complete": err == nil, "measurements": all}, "", " ")
			if saveErr == nil {
				saveErr = os.WriteFile(file, append(text, '\n'), 0o666)
			}
			return errors.Join(err, saveErr)
		},
	}
	f := cmd.Flags()
	f.SortFlags = false
	f.StringVar(&cfg.Dir, "dir", ".", "a `directory` on the disk to measure")
	f.StringSliceVar(&sizes, "sizes", []string{"16", "1KiB", "64KiB"}, "payload `sizes` of a record, with commas in between")
	f.DurationVar(&cfg.Duration, "duration", 2*time.Second, "how long each workload runs")
	f.TextVar(&maxBytes, "max-bytes", config.Size(1<<30), "the `size` at which a workload that keeps its records ends early")
	f.StringVar(&file, "json", "", "save the results in this `file`")
	return cmd
}
