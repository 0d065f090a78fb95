package metrics

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
)

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

// BenchmarkHistoryOfADay records a day of 10,000 queues, to real files, as fast as
// it can. Every count of a busy queue changes at random in every sample, which is
// the worst that can happen, and the others hold a backlog. The first 23 hours
// are sampled by the minute, and the last, whose CPU time counts, as a broker does it.
func BenchmarkHistoryOfADay(b *testing.B) {
	const queues = 10_000
	for _, busy := range []int{0, 100, 1000, queues} {
		b.Run(fmt.Sprint("busy=", busy), func(b *testing.B) {
			for b.Loop() {
				d := newDay(b, queues, busy)
				d.pass(23*time.Hour, time.Minute)
				cpu := cpuSeconds(b)
				d.pass(time.Hour, samplePeriod)
				b.ReportMetric(100*(cpuSeconds(b)-cpu)/time.Hour.Seconds(), "%core")
				b.ReportMetric(d.peakHeap-d.firstHeap, "MiB-live")
				reportResolution(b, d.recording, &d.defs[0])
				d.stores.close()
			}
		})
	}
}

type day struct {
	*recording
	defs                []meta.Queue
	statuses            []queue.Status
	busy                int
	firstHeap, peakHeap float64
}

func newDay(b *testing.B, queues, busy int) *day {
	d := &day{defs: make([]meta.Queue, queues), statuses: make([]queue.Status, queues), busy: busy}
	for i := range queues {
		d.defs[i] = meta.Queue{ID: uint64(i + 1), VHost: "/", Name: fmt.Sprint("queue-", i)}
	}
	d.firstHeap = liveHeap()
	options := onDisk(nil)
	options.FS = disk.OS
	options.Dir = b.TempDir()
	d.recording = newRecording(options)
	d.sampleAfter(time.Minute, false, func() { d.change(queues, 60) })
	return d
}

func (d *day) pass(total, period time.Duration) {
	for n := range total / period {
		d.sampleAfter(period, false, func() { d.change(d.busy, int64(period.Seconds())) })
		if n%60 == 0 {
			d.peakHeap = max(d.peakHeap, liveHeap())
		}
	}
}

// change gives the first queues up to 1,000 messages a second.
func (d *day) change(queues int, seconds int64) {
	for i := range queues {
		s := &d.statuses[i]
		s.Ready = rand.Int64N(100_000)
		s.Unacked = rand.Int64N(1000)
		s.Published += rand.Int64N(1000 * seconds)
		s.Delivered += rand.Int64N(1000 * seconds)
		s.Acked += rand.Int64N(1000 * seconds)
		s.Redelivered += rand.Int64N(10 * seconds)
		d.queue(&d.defs[i], s, localSource)
	}
}

// reportResolution counts the different depths that a chart of a queue shows.
func reportResolution(b *testing.B, r *recording, def *meta.Queue) {
	for name, span := range map[string]Span{"10min": {Age: 600, Step: 5}, "day": {Age: 86400, Step: 900}} {
		w := r.window(0)
		w.query.Lengths = span
		distinct := map[int64]bool{}
		for _, sample := range w.QueueLengths(Depth{}, def).Total[1:] {
			distinct[sample.Value] = true
		}
		b.ReportMetric(float64(len(distinct)), "points/"+name)
	}
}

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}
