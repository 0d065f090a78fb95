package process_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

func wantLimit(t *testing.T, r *harness.Raw, summary, words string) {
	t.Helper()
	if got, text := r.Closure(); got != summary || !strings.Contains(text, words) {
		t.Fatalf("got %s (%q), want %s with %q", got, text, summary, words)
	}
}

var usualTune = wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: harness.FrameMax}

func TestLimitOfConnections(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--max-connections", "1")
	first, second := harness.Connect(t, b.URL), harness.DialRaw(t, b.URL)
	second.Login()
	second.Send(0, &usualTune, &wire.ConnectionOpen{VirtualHost: "/"})
	wantLimit(t, second, "connection 530 NOT_ALLOWED 10/40", "node connection limit (1)")
	check(t, first.Conn.Close())
	harness.OpenRaw(t, b.URL)
}

func TestLimitOfChannels(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--max-channels", "2")
	harness.OpenRaw(t, b.URL)
	r := harness.OpenRaw(t, b.URL)
	r.Send(2, &wire.ChannelOpen{})
	wantLimit(t, r, "connection 530 NOT_ALLOWED 20/10", "limit of (2)")
	harness.OpenRaw(t, b.URL)
}

func TestLimitsOfTuning(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--channel-max", "5", "--frame-max", "8KiB", "--heartbeat", "0")
	for words, tune := range map[string]wire.ConnectionTuneOk{
		"channel_max = 6": {ChannelMax: 6, FrameMax: 8192}, "frame_max = 8193": {ChannelMax: 5, FrameMax: 8193},
	} {
		r := harness.DialRaw(t, b.URL)
		if proposed := r.Login().Heartbeat; proposed != 0 {
			t.Errorf("proposed a heartbeat of %d", proposed)
		}
		r.Send(0, &tune)
		wantLimit(t, r, "connection 530 NOT_ALLOWED 10/31", words)
	}
}

func TestLimitOfMessageSize(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--max-message-size", "1000")
	harness.Connect(t, b.URL).Send("", "", harness.Persistent(make([]byte, 1000)))
	r := harness.OpenRaw(t, b.URL)
	r.Put(harness.Message("", "", make([]byte, 1001)))
	wantLimit(t, r, "channel 406 PRECONDITION_FAILED 60/40", "max size 1000")
}

func TestLimitOfTimeToAcknowledge(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--consumer-timeout", "100ms")
	c, r := harness.Connect(t, b.URL), harness.OpenRaw(t, b.URL)
	c.DurableQueue("q")
	c.SendText("", "q", "slow")
	r.Send(1, &wire.BasicConsume{Queue: "q"})
	wantLimit(t, r, "channel 406 PRECONDITION_FAILED 0/0", "100 ms")
	c.AwaitCounts("q", 1, 0)
}

func TestLimitOfTimeToShakeHands(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--handshake-timeout", "200ms")
	silent, greeted := harness.DialRaw(t, b.URL), harness.DialRaw(t, b.URL)
	greeted.Put([]byte(wire.ProtocolHeader))
	silent.WantClosure(harness.HangUp)
	greeted.WantClosure(harness.HangUp)
	awaitLog(t, b, "no handshake within 200ms")
}

func TestLimitOfMemoryBlocksPublishersUntilItIsFreed(t *testing.T) {
	t.Parallel()
	b := harness.Start(t, "--total-memory", "80MiB", "--memory-high-watermark", "0.6")
	c := harness.Connect(t, b.URL)
	c.DurableQueue("q")
	// Stored messages are not memory.
	for n := range uint64(100) {
		c.Send("", "q", harness.Persistent(harness.Body(n, 1<<20)))
	}
	if strings.Contains(b.Log(), "publishers are blocked") {
		t.Fatal("stored messages raised the alarm")
	}

	c.DurableQueue("idle")
	var holders []*harness.Raw
	for range 4 {
		holders = append(holders, subscribeWithPadding(t, b, "idle"))
	}
	awaitLog(t, b, "publishers are blocked.*low_on=memory")
	notices := c.Conn.NotifyBlocked(make(chan amqp.Blocking, 16))
	confirm, err := c.PublishWithDeferredConfirm("", "q", false, false, harness.Persistent(nil))
	check(t, err)
	if notice := harness.Receive(t, notices); !notice.Active || notice.Reason != "low on memory" {
		t.Fatalf("got %+v", notice)
	}
	for _, r := range holders {
		check(t, r.Close())
	}
	if harness.Receive(t, notices).Active || !confirm.Wait() {
		t.Fatal("the publisher was not let through")
	}
}

// subscribeWithPadding has the broker hold 15 MB of consumers' arguments.
func subscribeWithPadding(t *testing.T, b *harness.Broker, queue string) *harness.Raw {
	r := harness.OpenRaw(t, b.URL)
	for range 150 {
		r.Send(1, &wire.BasicConsume{Queue: queue, Arguments: wire.Table{"padding": strings.Repeat("x", 100_000)}})
		harness.Expect[*wire.BasicConsumeOk](r)
	}
	return r
}
