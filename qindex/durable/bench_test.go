package durable

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
)

// BenchmarkRoundTrip appends, receives and acknowledges messages of 1 KiB. An operation is one message.
func BenchmarkRoundTrip(b *testing.B) {
	for _, c := range []struct{ callers, batch int }{{1, 1}, {32, 1}, {1, 100}} {
		b.Run(fmt.Sprintf("callers=%d/batch=%d", c.callers, c.batch), func(b *testing.B) {
			q, err := Open(b.TempDir())
			check(b, err)
			defer func() { check(b, q.Close()) }()
			bodies := slices.Repeat([][]byte{make([]byte, 1024)}, c.batch)
			rounds := max(b.N/c.batch/c.callers, 1)
			failures := make(chan error)
			b.ReportAllocs()
			b.ResetTimer()
			for range c.callers {
				go func() { failures <- roundTrips(b, q, bodies, rounds) }()
			}
			for range c.callers {
				if err := <-failures; err != nil {
					b.Error(err)
				}
			}
			b.ReportMetric(float64(rounds*c.batch*c.callers)/b.Elapsed().Seconds(), "msg/s")
		})
	}
}

func roundTrips(b *testing.B, q *Queue, bodies [][]byte, rounds int) error {
	ids := make([]uint64, len(bodies))
	for range rounds {
		if err := q.Append(bodies...); err != nil {
			return err
		}
		for i := range ids {
			m, err := q.Receive(b.Context())
			if err != nil {
				return err
			}
			ids[i] = m.ID
		}
		if err := q.Ack(ids...); err != nil {
			return err
		}
	}
	return nil
}

// BenchmarkBacklog reports the heap under a backlog of messages of 16 bytes.
func BenchmarkBacklog(b *testing.B) {
	for _, depth := range []int{100_000, 10_000_000} {
		b.Run(fmt.Sprint(depth), func(b *testing.B) {
			bodies := slices.Repeat([][]byte{make([]byte, 16)}, 1000)
			for b.Loop() {
				q, err := Open(b.TempDir())
				check(b, err)
				for range depth / len(bodies) {
					check(b, q.Append(bodies...))
				}
				check(b, q.store.Checkpoint())
				runtime.GC()
				var stats runtime.MemStats
				runtime.ReadMemStats(&stats)
				b.ReportMetric(float64(stats.HeapAlloc)/(1<<20), "heap-MiB")
				check(b, q.Close())
			}
		})
	}
}
