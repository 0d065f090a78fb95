//go:build soak && linux

package process_test

import (
	"io"
	"testing"
	"time"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestSoakSparseColdQueueReadsOnlyItsOwnPages(t *testing.T) { checkSparseColdQueue(t, 300) }

func TestSoakColdBacklogAgainstLiveFlow(t *testing.T) {
	const count = 2_000_000
	b := harness.Start(t)
	run := func(adjust func(*bench.Config)) float64 {
		load := bench.Defaults()
		load.URL = b.URL
		adjust(&load)
		result, err := bench.Run(t.Context(), load, io.Discard)
		check(t, err)
		return result.Rate
	}
	live := run(func(c *bench.Config) { c.Duration = 5 * time.Second })
	filled := run(func(c *bench.Config) { c.Queue, c.Keep, c.Consumers, c.Messages = "cold", true, 0, count })
	b.Stop()
	evict(t, b.DataDir)
	b.Start()
	drained := run(func(c *bench.Config) { c.Queue, c.Keep, c.Producers, c.Messages = "cold", true, 0, count })
	t.Logf("1 KiB messages a second: %.0f live, %.0f filling, %.0f draining from a cold cache: %.2f of live", live, filled, drained, drained/live)
	harness.Connect(t, b.URL).AwaitCounts("cold", 0, 0)
}
