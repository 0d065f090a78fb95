//go:build soak

package process_test

import (
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// These tests assert bounds on space. Times they only log, since those depend on the machine.

func TestSoakStragglers(t *testing.T) { stragglers(t, 100_000, 128<<20) }

// runWatched runs loads together, and calls watch now and then until they end.
func runWatched(t *testing.T, period time.Duration, watch func(), loads ...bench.Config) []bench.Result {
	results, done := make([]bench.Result, len(loads)), make(chan error)
	var running errgroup.Group
	for i, load := range loads {
		running.Go(func() (err error) {
			results[i], err = bench.Run(t.Context(), load, io.Discard)
			return err
		})
	}
	go func() { done <- running.Wait() }()
	for {
		select {
		case err := <-done:
			check(t, err)
			return results
		case <-time.After(period):
			watch()
		}
	}
}

func TestSoakDeepBacklog(t *testing.T) {
	for _, count := range []int{1_000_000, 10_000_000, 100_000_000} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			b := harness.Start(t)
			var anonymous, resident int64
			watch := func() { anonymous, resident = max(anonymous, b.Memory("RssAnon")), max(resident, b.Memory("VmRSS")) }
			load := bench.Defaults()
			load.URL, load.Queue, load.Keep, load.Size, load.Consumers, load.Messages = b.URL, "deep", true, 16, 0, int64(count)
			filled := runWatched(t, 50*time.Millisecond, watch, load)[0]

			b.Kill()
			start := time.Now()
			b.Start()
			c := harness.Connect(t, b.URL)
			c.Take("deep")
			restart := time.Since(start)
			check(t, c.Close())
			harness.Connect(t, b.URL).AwaitCounts("deep", count, 0)

			load.URL, load.Producers, load.Consumers = b.URL, 0, 1
			drained := runWatched(t, 50*time.Millisecond, watch, load)[0]
			t.Logf("filled at %.0f/s, served %v after kill -9, drained at %.0f/s; at most %d MiB anonymous, %d MiB resident",
				filled.Rate, restart, drained.Rate, anonymous>>20, resident>>20)
			if anonymous > 64<<20 || resident > 256<<20 {
				t.Error("memory grew with the queue")
			}
			awaitShrunk(t, b, 16<<20)
		})
	}
}

// steadyFlow runs 20,000 messages a second beside a queue that takes one in 50
// and keeps each for a minute. It returns the peaks of each half of the run.
func steadyFlow(t *testing.T, duration time.Duration, flags ...string) (disk, files, memory [2]int64) {
	b := harness.Start(t, flags...)
	_, err := harness.Connect(t, b.URL).QueueDeclare("slow", true, false, false, false, amqp.Table{"x-max-length": 24_000})
	check(t, err)
	fast := bench.Defaults()
	fast.URL, fast.Rate, fast.Duration = b.URL, 20_000, duration
	slow := fast
	slow.Queue, slow.Keep, slow.Consumers, slow.Rate = "slow", true, 0, 400

	start := time.Now()
	results := runWatched(t, 250*time.Millisecond, func() {
		half := min(2*time.Since(start)/duration, 1)
		segments := logFiles(t, b)
		disk[half], files[half] = max(disk[half], allocated(t, b.DataDir)), max(files[half], int64(len(segments)))
		memory[half] = max(memory[half], b.Memory("RssAnon"))
	}, fast, slow)
	t.Logf("%v: confirm p99 %d µs; peaks of each half: disk %d, %d MiB; files %v; memory %d, %d MiB", flags,
		results[0].ConfirmLatency.ValueAtQuantile(99), disk[0]>>20, disk[1]>>20, files, memory[0]>>20, memory[1]>>20)
	b.Stop()
	return disk, files, memory
}

func TestSoakSteadyFlowLevelsOff(t *testing.T) {
	uncompacted, _, _ := steadyFlow(t, 2*time.Minute, "--gc-threshold", "0.000001")
	disk, files, memory := steadyFlow(t, 10*time.Minute)
	for name, peaks := range map[string][2]int64{"disk": disk, "files": files, "memory": memory} {
		if peaks[1] > peaks[0]*3/2 {
			t.Errorf("%s grew from %d to %d", name, peaks[0], peaks[1])
		}
	}
	if slices.Max(disk[:]) > uncompacted[1]/4 {
		t.Errorf("compaction kept %v bytes, against %d without", disk, uncompacted[1])
	}
}
