package storebench

import (
	"fmt"

	"github.com/dustin/go-humanize"
)

const columns = "%8s  %-8s  %-21s %11s %8s %8s %10s %10s %9s"

// Heading returns the line that goes above those of Measurement.String.
func Heading() string {
	return fmt.Sprintf(columns, "record", "layer", "workload", "records/s", "MiB/s", "syncs/s", "p50", "p99", "freed")
}

// String returns a line of a table.
func (m Measurement) String() string {
	syncs := "-"
	p50 := "-"
	p99 := "-"
	freed := "-"
	if m.Syncs > 0 {
		syncs = fmt.Sprintf("%.0f", float64(m.Syncs)/m.Seconds)
		p50 = fmt.Sprintf("%.2f ms", float64(m.P50)/1000)
		p99 = fmt.Sprintf("%.2f ms", float64(m.P99)/1000)
	}
	if m.FreedBytes > 0 {
		freed = humanize.IBytes(uint64(m.FreedBytes))
	}
	return fmt.Sprintf(columns, humanize.IBytes(uint64(m.RecordSize)), m.Layer, m.Workload,
		fmt.Sprintf("%.0f", m.Rate), fmt.Sprintf("%.1f", m.Throughput/(1<<20)), syncs, p50, p99, freed)
}
