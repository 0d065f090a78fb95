package sweep

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/cmd/siltmq/internal/config"
)

// maxCells is hours of measuring already.
const maxCells = 256

// cell is one scenario on one broker of the grid.
type cell struct {
	scenario bench.Scenario
	// flags are those of "siltmq serve", and settings what they come to.
	flags    []string
	settings config.Config
}

func (c cell) storage() *bench.Storage {
	return &bench.Storage{
		SegmentSize: int64(c.settings.SegmentSize), Sync: string(c.settings.Sync), Compression: c.settings.Compression.String(),
		GCThreshold: c.settings.GCThreshold, Body: c.scenario.Config.Body,
	}
}

func (c cell) name() string {
	size, _ := c.settings.SegmentSize.MarshalText() // cannot fail
	return fmt.Sprintf("%s, sync %s, compression %s, GC %v", size, c.settings.Sync, c.settings.Compression, c.settings.GCThreshold)
}

// cells lists the grid. The broker's own parser judges the values, before any broker starts.
func (c Config) cells() ([]cell, error) {
	axes := []struct {
		flag   string
		values []string
	}{
		{flag: "segment-size", values: c.SegmentSizes},
		{flag: "sync", values: c.Syncs},
		{flag: "compression", values: c.Compressions},
		{flag: "gc-threshold", values: c.GCThresholds},
		{flag: "cold-after", values: []string{c.ColdAfter.String()}},
	}
	count := float64(len(c.Scenarios)) // which cannot overflow
	for _, axis := range axes {
		if len(axis.values) == 0 {
			return nil, fmt.Errorf("--%s needs a value", axis.flag)
		}
		count *= float64(len(axis.values))
	}
	if count < 1 || count > maxCells {
		return nil, fmt.Errorf("the grid has %.0f cells, and must have from 1 to %d; vary fewer settings at a time", count, maxCells)
	}
	grid := [][]string{nil}
	for _, axis := range axes {
		var wider [][]string
		for _, flags := range grid {
			for _, value := range axis.values {
				wider = append(wider, append(slices.Clip(flags), "--"+axis.flag+"="+strings.TrimSpace(value)))
			}
		}
		grid = wider
	}
	var cells []cell
	for _, scenario := range c.Scenarios {
		for _, flags := range grid {
			settings, err := parse(flags)
			if err != nil {
				return nil, err
			}
			next := cell{scenario: scenario, flags: flags, settings: settings}
			if slices.ContainsFunc(cells, func(c cell) bool { return c.scenario.Name == scenario.Name && c.name() == next.name() }) {
				return nil, fmt.Errorf("the grid has this cell twice: %q with %s", scenario.Name, next.name())
			}
			cells = append(cells, next)
		}
	}
	return cells, nil
}

func parse(flags []string) (config.Config, error) {
	set := pflag.NewFlagSet("serve", pflag.ContinueOnError)
	config.AddFlags(set)
	if err := set.Parse(flags); err != nil {
		return config.Config{}, err
	}
	return config.Load(set, func(string) (string, bool) { return "", false })
}
