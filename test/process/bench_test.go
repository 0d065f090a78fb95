package process_test

import (
	"strings"
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// The load generator fails on a lost, reordered or altered message.
func TestBenchVerifiesTheBroker(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--segment-size", "1MiB")
	bench := func(flags, want string) {
		t.Helper()
		code, output := harness.Run(t, append([]string{"bench", "--url", b.URL}, strings.Fields(flags)...)...)
		if code != 0 || !strings.Contains(output, want) {
			t.Fatalf("bench %s: exit %d and:\n%s", flags, code, output)
		}
	}
	bench("--messages 50000 --size 16", "p99")
	bench("--messages 5000 --size 1024 --producers 2 --consumers 3 --queues 3 --fanout --prefetch 50", "delivered 15000")
	bench("--messages 20000 --size 100 --queue backlog --keep --consumers 0", "confirmed 20000")
	b.Kill()
	b.Start()
	harness.Connect(t, b.URL).AwaitCounts("backlog", 20000, 0)
	bench("--messages 20000 --size 100 --queue backlog --keep --producers 0", "delivered 20000")
	harness.Connect(t, b.URL).AwaitCounts("backlog", 0, 0)
}

func TestBenchTakesUnitsAndNamesItsWorkload(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	for _, command := range [][]string{{"bench"}, {"bench", "run", "16b", "--repeats", "1"}} {
		code, output := harness.Run(t, append(command, "--url", b.URL, "--messages", "10", "--warmup", "0", "--size", "2KiB", "--queue-type", "quorum", "--body", "json")...)
		if code != 0 || !strings.Contains(output, "queues 1 (quorum), 2048 B persistent json") && !strings.Contains(output, "2 KiB json persistent") {
			t.Errorf("%v ended with %d:\n%s", command, code, output)
		}
	}
}

func TestBenchCleansUpBehindAClosedPipe(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	harness.RunUnread(t, "bench", "--url", b.URL, "--messages", "100", "--warmup", "0")
	if left := benchListing(t, b, "queues"); left != "[]" {
		t.Errorf("left %s", left)
	}
}
