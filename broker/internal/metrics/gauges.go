package metrics

import (
	"time"

	"github.com/siltmq/siltmq/broker/internal/timeseries"
)

// NodeGauge is a figure of the node that has a history.
type NodeGauge int

// The files hold these numbers, so new ones go last.
const (
	MemoryUsed NodeGauge = iota
	DiskFree
	OpenFiles
	OpenSockets
	nodeGauges
)

// NodeGauges has the value of each. The Sampler counts OpenFiles itself.
type NodeGauges [nodeGauges]int64

// sign makes the worst value the highest, which is the one that a coarse history keeps.
func (g NodeGauge) sign() int64 {
	if g == DiskFree {
		return -1
	}
	return 1
}

const (
	// gaugePatience is how long a sample waits for the node's gauges.
	gaugePatience = 100 * time.Millisecond
	// filesPerSample is how many descriptors are counted for each sample, on average.
	filesPerSample = 1000
)

// gaugeReader asks the node on a goroutine of its own, one at a time, since
// asking how much of a hung disk is free may hang too. That goroutine ends when the answer comes.
type gaugeReader struct {
	read func() NodeGauges
	// answer is nil unless a reading is under way.
	answer chan NodeGauges
	// openFiles is counted anew when sinceCount has caught up with it.
	openFiles, sinceCount int64
}

func (r *gaugeReader) record(store *timeseries.Store) {
	if r.read == nil {
		return
	}
	values, known := r.ask()
	r.sinceCount += filesPerSample
	if r.sinceCount >= r.openFiles {
		r.openFiles, _, _ = FileDescriptors()
		r.sinceCount = 0
	}
	values[OpenFiles] = r.openFiles
	for g := range nodeGauges {
		store.Set(gaugeKey(g), timeseries.Update{Level: [2]int64{g.sign() * values[g]}, Unknown: !known})
	}
}

func (r *gaugeReader) ask() (values NodeGauges, known bool) {
	if r.answer == nil {
		answer := make(chan NodeGauges, 1)
		r.answer = answer
		go func() { answer <- r.read() }()
	}
	timer := time.NewTimer(gaugePatience)
	defer timer.Stop()
	select {
	case values = <-r.answer:
		r.answer = nil
		return values, true
	case <-timer.C:
		return values, false
	}
}
