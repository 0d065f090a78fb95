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
// the worst that can happen. Run it with -benchtime 1x.
func BenchmarkHistoryOfADay(b *testing.B) {
	const queues, samples = 10_000, 24 * 720
	for _, busy := range []int{0, 100, 1000, queues} {
		b.Run(fmt.Sprint("busy=", busy), func(b *testing.B) {
			defs := make([]meta.Queue, queues)
			statuses := make([]queue.Status, queues)
			for i := range defs {
				defs[i] = meta.Queue{ID: uint64(i + 1), VHost: "/", Name: fmt.Sprint("queue-", i)}
				statuses[i].Ready = 10
			}
			for b.Loop() {
				before := liveHeap()
				options := onDisk(nil)
				options.FS = disk.OS
				options.Dir = b.TempDir()
				r := newRecording(options)
				peak := 0.0
				cpu := cpuSeconds(b)
				for n := range samples {
					r.sample(false, func() {
						for i := range defs {
							if i >= busy && n > 0 {
								break
							}
							changeAtRandom(&statuses[i])
							r.queue(&defs[i], &statuses[i], localSource)
						}
					})
					if n%360 == 359 {
						peak = max(peak, liveHeap()-before)
					}
				}
				b.ReportMetric(100*(cpuSeconds(b)-cpu)/(samples*samplePeriod.Seconds()), "%core")
				b.ReportMetric(peak, "MiB")
				reportResolution(b, r, &defs[0])
				r.stores.close()
			}
		})
	}
}

func changeAtRandom(s *queue.Status) {
	s.Ready = rand.Int64N(100_000)
	s.Unacked = rand.Int64N(1000)
	s.Published += rand.Int64N(5000)
	s.Delivered += rand.Int64N(5000)
	s.Acked += rand.Int64N(5000)
	s.Redelivered += rand.Int64N(50)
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
