//go:build soak && tools

package cluster_test

import (
	"slices"
	"testing"
	"time"
)

// trial is a benchmark's round, with cleanups of its own so that its nodes are gone before the next.
type trial struct {
	testing.TB
	cleanups []func()
}

func (t *trial) Cleanup(cleanup func()) { t.cleanups = append(t.cleanups, cleanup) }

func (t *trial) run(f fault) time.Duration {
	defer func() {
		for _, cleanup := range slices.Backward(t.cleanups) {
			cleanup()
		}
	}()
	return f.run(t)
}

// BenchmarkResume reports the longest gap in confirms on the healthy majority,
// as the median and the maximum over its trials. Each trial has a new cluster
// and takes about ten seconds, so give their number:
//
//	go test -tags soak,tools -run '^$' -bench Resume -benchtime 5x -timeout 30m ./test/cluster
func BenchmarkResume(b *testing.B) {
	for _, f := range slices.Concat(diskFaults, networkFaults, kills) {
		b.Run(f.name, func(b *testing.B) {
			var gaps []float64
			for b.Loop() {
				gap := (&trial{TB: b}).run(f)
				gaps = append(gaps, gap.Seconds()*1000)
			}
			slices.Sort(gaps)
			b.ReportMetric(0, "ns/op") // which hides it
			b.ReportMetric((gaps[(len(gaps)-1)/2]+gaps[len(gaps)/2])/2, "median-ms")
			b.ReportMetric(gaps[len(gaps)-1], "max-ms")
		})
	}
}
