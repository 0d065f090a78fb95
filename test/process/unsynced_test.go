//go:build linux

package process_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

// Nobody waits for a transient message's sync, which is what closes a full segment.
func TestUnsyncedSegmentsDoNotUseUpTheDescriptors(t *testing.T) {
	t.Parallel()
	const count, size = 400, 5 << 10
	b := harness.New(t, "--segment-size", "4KiB")
	b.Wrapper = harness.DescriptorCap(64)
	b.Start()
	c := harness.Connect(t, b.URL)
	fanout(t, c, "all", "q")
	for n := range uint64(count) {
		c.Send("all", "", amqp.Publishing{Body: harness.Body(n, size)})
	}
	consume(t, b.URL, "q", count, size)
}
