// Package process_test tests what needs control of a SiltMQ process or a look
// at its data directory: crashes, restarts, refusals to start, and disk use.
package process_test

import (
	"testing"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

var check = harness.Check

// fanout declares a durable fanout exchange and durable queues bound to it.
func fanout(t *testing.T, c *harness.Client, exchange string, queues ...string) {
	t.Helper()
	check(t, c.ExchangeDeclare(exchange, "fanout", true, false, false, false, nil))
	for _, q := range queues {
		c.DurableQueue(q, exchange)
	}
}

func wantMemoryUnder(t *testing.T, b *harness.Broker, mebibytes int64) {
	t.Helper()
	if !harness.MeasuresMemory {
		return
	}
	used := b.Memory("RssAnon") >> 20
	t.Logf("the broker uses %d MiB", used)
	if used > mebibytes {
		t.Errorf("that is more than %d MiB", mebibytes)
	}
}
