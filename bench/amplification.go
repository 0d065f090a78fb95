package bench

import (
	"fmt"
	"slices"

	"github.com/siltmq/siltmq/internal/base/bytesize"
)

// Storage is what a sweep adds to a Measurement: the broker's settings, and
// what the messages cost on disk. A ratio is zero if it could not be measured.
type Storage struct {
	SegmentSize int64   `json:"segment_size"`
	Sync        string  `json:"sync"`
	Compression string  `json:"compression"`
	GCThreshold float64 `json:"gc_threshold"`
	Body        string  `json:"body"`

	// WrittenBytes went from the broker to the disk, for PayloadBytes of bodies.
	PayloadBytes       int64   `json:"payload_bytes"`
	WrittenBytes       int64   `json:"written_bytes"`
	WriteAmplification float64 `json:"write_amplification"`

	// HeldBytes were on disk once GC had finished, for LiveBytes of queued bodies.
	LiveBytes          int64   `json:"live_bytes"`
	HeldBytes          int64   `json:"held_bytes"`
	SpaceAmplification float64 `json:"space_amplification"`
	// Unsettled means that GC may not have finished when HeldBytes was taken.
	Unsettled bool `json:"unsettled,omitempty"`
}

func (r Results) swept() bool {
	return slices.ContainsFunc(r.Measurements, func(m Measurement) bool { return m.Storage != nil })
}

func amplificationText(ratio float64) string {
	if ratio == 0 {
		return "-"
	}
	return fmt.Sprintf("%.2f×", ratio)
}

// storageGrid has a row for each measurement of a sweep.
func (r Results) storageGrid() grid {
	g := grid{{"Scenario", "Body", "Segment", "Compression", "GC", "Driver and durability", "Messages/s", "Confirm p99", "Write amp.", "Space amp.", "Note"}}
	for _, m := range r.Measurements {
		s := m.Storage
		if s == nil {
			continue
		}
		segment, _ := bytesize.Size(s.SegmentSize).MarshalText() // cannot fail
		rate := "-"
		note := ""
		if len(m.Repeats) > 0 {
			rate = threeDigits(m.Rate.Median)
		}
		if m.Error != "" {
			note = "failed: " + m.Error
		} else if s.Unsettled {
			note = "GC had not settled"
		}
		g = append(g, []string{
			m.Scenario, s.Body, string(segment), s.Compression, fmt.Sprint(s.GCThreshold), m.conditions(), rate,
			millisText(m.ConfirmP99.Median), amplificationText(s.WriteAmplification), amplificationText(s.SpaceAmplification), note,
		})
	}
	return g
}
