package process_test

import (
	"context"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func wantNoBenchObjects(t *testing.T, b *harness.Broker) {
	t.Helper()
	if left := benchListing(t, b, "queues"); left != "[]" {
		t.Errorf("left %s", left)
	}
	if left := benchListing(t, b, "exchanges"); strings.Contains(left, "siltmq-bench") {
		t.Errorf("left %s", left)
	}
}

func TestBenchOperationsAreCounted(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	for _, flags := range []string{"rpc", "rpc --queue-type classic --size 16 --producers 3", "declare --queue-type classic --producers 2", "exclusive"} {
		args := append([]string{"bench", "run", "--url", b.URL, "--messages", "10", "--warmup", "0", "--repeats", "1"}, strings.Fields(flags)...)
		if code, output := harness.Run(t, args...); code != 0 || !strings.Contains(output, "completed 10 operations") {
			t.Errorf("%s ended with %d:\n%s", flags, code, output)
		}
	}
	wantNoBenchObjects(t, b)
}

func TestBenchOperationsCleanUpAfterAnInterrupt(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	for kind, queueType := range map[string]string{"rpc": "quorum", "declare": "quorum", "exclusive": "classic"} {
		s := bench.Scenario{Name: kind, Kind: kind, Config: bench.Defaults()}
		s.Config.Driver = "amqp091"
		s.Config.QueueType = queueType
		ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		_, err := bench.Measure(ctx, []bench.Scenario{s}, []bench.Broker{{URL: b.URL}}, io.Discard)
		cancel()
		if err == nil || !strings.Contains(err.Error(), "interrupted") {
			t.Errorf("%s: %v", kind, err)
		}
		wantNoBenchObjects(t, b)
	}
}
