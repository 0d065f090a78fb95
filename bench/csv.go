package bench

import (
	"cmp"
	"encoding/csv"
	"io"
	"strconv"
	"strings"

	"github.com/siltmq/siltmq/internal/base/printable"
)

// writeResultsCSV writes a row for each measurement, and leaves empty what was not measured.
func writeResultsCSV(w io.Writer, r Results) error {
	rows := [][]string{strings.Fields(`scenario broker product driver durability workload error runs rate_median rate_min rate_max
		confirm_p99_median_us confirm_p50_us confirm_p99_us confirm_p999_us confirm_max_us delivery_p50_us delivery_p99_us delivery_p999_us delivery_max_us
		cpu_cores resident_bytes disk_read_bytes disk_written_bytes disk_bytes`)}
	for _, m := range r.Measurements {
		var row []string
		for _, text := range []string{m.Scenario, m.Broker, m.Product, m.Driver, m.Durability, m.Workload, m.Error} {
			row = append(row, printable.Cell(text))
		}
		add := func(known bool, decimals int, values ...float64) {
			for _, v := range values {
				row = append(row, "")
				if known {
					row[len(row)-1] = strconv.FormatFloat(v, 'f', decimals, 64)
				}
			}
		}
		add(true, 0, float64(len(m.Repeats)))
		add(len(m.Repeats) > 0, 1, m.Rate.Median, m.Rate.Min, m.Rate.Max)
		add(len(m.Confirm) > 0, 0, m.ConfirmP99.Median)
		for _, curve := range [][]Percentile{m.Confirm, m.Delivery} {
			at := map[float64]float64{}
			for _, p := range curve {
				at[p.Percent] = float64(p.Micros)
			}
			add(len(curve) > 0, 0, at[50], at[99], at[99.9], at[100])
		}
		u := m.medianUsage()
		local := true
		if u == nil {
			u = new(Usage)
			local = false
		}
		add(local, 2, u.Cores)
		add(local, 0, float64(u.ResidentBytes), float64(u.ReadBytes), float64(u.WrittenBytes))
		add(u.DiskBytes > 0, 0, float64(u.DiskBytes))
		rows = append(rows, row)
	}
	r.addStorageColumns(rows)
	return csv.NewWriter(w).WriteAll(rows)
}

// addStorageColumns widens the CSV of a sweep: a heading, and a row for each measurement.
func (r Results) addStorageColumns(rows [][]string) {
	if !r.swept() {
		return
	}
	rows[0] = append(rows[0], strings.Fields(`segment_size sync compression gc_threshold body
		payload_bytes written_bytes write_amplification live_bytes held_bytes space_amplification unsettled`)...)
	known := func(v float64, decimals int) string {
		if v == 0 {
			return ""
		}
		return strconv.FormatFloat(v, 'f', decimals, 64)
	}
	whole := func(n int64) string { return known(float64(n), 0) }
	for i, m := range r.Measurements {
		s := cmp.Or(m.Storage, new(Storage))
		rows[i+1] = append(rows[i+1], whole(s.SegmentSize), printable.Cell(s.Sync), printable.Cell(s.Compression), known(s.GCThreshold, -1), printable.Cell(s.Body),
			whole(s.PayloadBytes), whole(s.WrittenBytes), known(s.WriteAmplification, 3),
			whole(s.LiveBytes), whole(s.HeldBytes), known(s.SpaceAmplification, 3), strconv.FormatBool(s.Unsettled))
	}
}
