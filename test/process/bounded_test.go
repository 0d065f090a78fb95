//go:build linux && !race

// The race detector's shadow memory would swamp these figures.

package process_test

import (
	"io"
	"testing"

	"github.com/siltmq/siltmq/bench"
	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// startWithBacklog returns a broker that has just started with a full queue q.
func startWithBacklog(t *testing.T, count, size int) *harness.Broker {
	b := harness.Start(t, "--sync", "never")
	load := bench.Defaults()
	load.URL, load.Queue, load.Keep, load.Consumers, load.Size, load.Messages = b.URL, "q", true, 0, size, int64(count)
	load.Timeout = harness.Patience
	_, err := bench.Run(t.Context(), load, io.Discard)
	check(t, err)
	b.Stop()
	b.Start()
	return b
}

func TestBoundedWithUnlimitedPrefetch(t *testing.T) {
	for name, load := range map[string]struct{ count, size int }{"large": {2048, 100 << 10}, "many": {4 * broker.MaxPrefetch, 16}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startWithBacklog(t, load.count, load.size)
			r, held := harness.OpenRaw(t, b.URL), min(load.count, broker.MaxPrefetch)
			r.Send(1, &wire.BasicConsume{Queue: "q", NoWait: true})
			for range held {
				harness.Expect[*wire.BasicDeliver](r)
			}
			harness.Connect(t, b.URL).AwaitCounts("q", load.count-held, 1)
			wantMemoryUnder(t, b, 96)
		})
	}
}

func TestBoundedWithAConsumerThatNeverReads(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--sync", "never")
	c, r := harness.Connect(t, b.URL), harness.OpenRaw(t, b.URL)
	c.DurableQueue("q")
	r.Send(1, &wire.BasicConsume{Queue: "q", NoAck: true})
	harness.Expect[*wire.BasicConsumeOk](r)
	const count = 2048
	for n := range uint64(count) {
		c.Send("", "q", harness.Persistent(harness.Body(n, 100<<10)))
	}
	wantMemoryUnder(t, b, 48)
	q, err := c.QueueDeclarePassive("q", true, false, false, false, nil)
	if err != nil || q.Messages < count/2 {
		t.Errorf("%d of %d messages are still queued (%v)", q.Messages, count, err)
	}
}

func TestBoundedWithAnEndlessTransaction(t *testing.T) {
	t.Parallel()
	b := harness.Start(t)
	c, r := harness.Connect(t, b.URL), harness.OpenRaw(t, b.URL)
	c.DurableQueue("q")
	r.Send(1, &wire.TxSelect{})
	message := harness.Message("", "q", harness.Body(0, 100<<10))
	for range 5000 {
		r.Put(message)
	}
	wantLimit(t, r, "channel 406 PRECONDITION_FAILED 60/40", "128 MiB")
	wantMemoryUnder(t, b, 320)
	c.WantDrained("q")
}

const largeMessage = 16 << 20

// beginLargeMessage announces a message and sends none of its body.
func beginLargeMessage(t *testing.T, b *harness.Broker, queue string) *harness.Raw {
	r := harness.OpenRaw(t, b.URL)
	r.Put(wire.AppendContentHeader(wire.AppendPublish(nil, 1, nil, []byte(queue), false), 1, largeMessage, nil))
	return r
}

func TestBoundedWithHalfSentMessages(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--sync", "never")
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	body := harness.Body(1, largeMessage)
	firstHalf := wire.AppendBody(nil, 1, body[:largeMessage/2], harness.FrameMax)
	var last *harness.Raw
	for range 40 {
		last = beginLargeMessage(t, b, "q")
		last.Put(firstHalf)
	}
	c.SendText("", "q", "not held up")
	c.WantDrained("q", "not held up")
	wantMemoryUnder(t, b, 128)

	last.Put(wire.AppendBody(nil, 1, body[largeMessage/2:], harness.FrameMax))
	got := harness.Receive(t, c.Subscribe("q", 1)).Body
	if _, intact := harness.Number(got); !intact || len(got) != largeMessage {
		t.Errorf("got %d bytes, intact: %t", len(got), intact)
	}
}
