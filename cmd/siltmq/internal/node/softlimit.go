package node

import (
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
)

// softLimit steers the Go runtime's soft memory limit. Without one, the heap
// grows to twice what is live before garbage is collected.
//
// The limit lies a little under the watermark, so that garbage raises no alarm.
// If more than that is live, as with very many queues, it stays a step ahead:
// the collector would otherwise run without pause, and slow the very consumers
// that could bring relief. A nil softLimit does nothing.
//
// Far under the watermark, a large heap is collected sooner than at twice its
// size too. Most of it is idle queues, which make no garbage.
type softLimit struct {
	least, current int64
	// percent is the collector's GOGC, or zero if the user has set that.
	percent int
}

// A heap may grow by garbageAllowance, or by leastPercent if that is more.
const (
	garbageAllowance = 48 << 20
	leastPercent     = 30
	defaultPercent   = 100
)

// newSoftLimit returns nil if the user has set a limit.
func newSoftLimit(watermark int64) *softLimit {
	if os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	s := &softLimit{least: watermark / 10 * 9}
	s.set(s.least)
	if os.Getenv("GOGC") == "" {
		s.percent = defaultPercent
	}
	return s
}

func (s *softLimit) set(limit int64) {
	s.current = limit
	debug.SetMemoryLimit(limit)
}

// follow adjusts the limit to what the last collection found live.
func (s *softLimit) follow() {
	if s == nil {
		return
	}
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}, {Name: "/memory/classes/heap/unused:bytes"},
		{Name: "/memory/classes/metadata/other:bytes"},
	}
	metrics.Read(samples)
	var needed int64
	for _, sample := range samples {
		needed += int64(sample.Value.Uint64())
	}
	// Setting it stops the world, so small changes are not worth it.
	want := max(s.least, needed+needed/6)
	if change := want - s.current; max(change, -change) > s.current/32 {
		s.set(want)
	}
	live := max(samples[0].Value.Uint64(), 1)
	allowedPercent := 10 * garbageAllowance / live * 10 // in steps of ten, so that it seldom changes
	s.setPercent(int(min(max(allowedPercent, leastPercent), defaultPercent)))
}

func (s *softLimit) setPercent(percent int) {
	if s.percent != 0 && percent != s.percent {
		s.percent = percent
		debug.SetGCPercent(percent)
	}
}

func (s *softLimit) lift() {
	if s != nil {
		s.set(math.MaxInt64)
		s.setPercent(defaultPercent)
	}
}
