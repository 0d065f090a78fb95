//go:build soak && linux && !race

package process_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// The delays are random, from the end of the filling to about an hour later, so
// that what comes due is scattered over the whole store. Lateness counts from
// the publisher's clock, and so includes the way to the broker and back.
func TestSoakFiveMillionDelayedMessages(t *testing.T) {
	const count, batch, quiet, spread = 5_000_000, 1000, 15 * time.Second, time.Hour
	b := harness.Start(t)
	laterToDue(t, harness.Connect(t, b.URL))
	before, peak := b.Memory("RssAnon"), int64(0)
	r, rng, first := harness.OpenRaw(t, b.URL), rand.New(rand.NewPCG(1, 1)), time.Now().Add(quiet)
	var frames, body []byte
	dues := make([]int64, 0, count)
	for range count / batch {
		frames = frames[:0]
		now := time.Now()
		for range batch {
			delay := max(first.Sub(now), time.Second).Milliseconds() + rng.Int64N(spread.Milliseconds())
			dues = append(dues, now.UnixMilli()+delay)
			props := wire.Properties{Flags: wire.FlagHeaders | wire.FlagDeliveryMode, DeliveryMode: wire.Persistent, Headers: wire.AppendField(nil, "x-delay", delay)}
			body = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(body[:0], uint64(dues[len(dues)-1])), uint64(len(dues)-1))
			frames = wire.AppendPublish(frames, 1, []byte("later"), []byte("job.a"), false)
			frames = wire.AppendBody(wire.AppendContentHeader(frames, 1, len(body), props.Append(nil)), 1, body, harness.FrameMax)
		}
		r.Put(frames)
		roundTrip(r)
	}

	seen := make([]bool, count)
	var horizon int64
	watch := func(when string) {
		var late []int64
		since, c := time.Now().UnixMilli(), harness.Connect(t, b.URL)
		for deliveries := c.Subscribe("due", 0); len(late) < 15_000; {
			d := harness.Receive(t, deliveries)
			check(t, d.Ack(false))
			horizon, seen[binary.BigEndian.Uint64(d.Body[8:])] = int64(binary.BigEndian.Uint64(d.Body)), true
			if lateness := time.Now().UnixMilli() - horizon; lateness < 0 {
				t.Fatalf("a message came %d ms early", -lateness)
			} else if horizon >= since {
				late = append(late, lateness)
			}
			if len(late)%500 == 1 {
				peak = max(peak, b.Memory("RssAnon"))
			}
		}
		slices.Sort(late)
		t.Logf("%s: late by %d ms at the median, %d at p99, %d at most; %d MiB of anonymous memory added", when, late[len(late)/2], late[len(late)*99/100], late[len(late)-1], (peak-before)>>20)
	}
	watch("running")
	killed := time.Now()
	b.Kill()
	b.Start()
	t.Logf("down for %v", time.Since(killed))
	watch("after kill -9")
	for i, due := range dues {
		if due < horizon-1000 && !seen[i] {
			t.Fatalf("message %d never came", i)
		}
	}
	if peak-before > 32<<20 {
		t.Error("the pending messages take more than 32 MiB")
	}
}
