package process_test

import (
	"encoding/json"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/siltmq/siltmq/test/internal/harness"
)

func TestARewindAfterAKillBringsBackExactlyWhatCameSince(t *testing.T) {
	onBothTypes(t, func(t *testing.T, d desk) { rewindAfterKill(t, d, 5000, 3000, 100) })
}

// rewindAfterKill has count messages consumed, and brings back those from since on. It
// returns how long after the command began the first and the last arrived.
func rewindAfterKill(t *testing.T, d desk, count, since, size int) (first, last time.Duration) {
	d.admin.Put(harness.Object{"pattern": "^q$", "definition": harness.Object{"rewind-window": 3_600_000}}, "policies", "/", "keep")
	d.declare("q")
	publish := func(from, to int) {
		for ; from < to; from += 2000 {
			var messages []amqp.Publishing
			for n := from; n < min(from+2000, to); n++ {
				messages = append(messages, harness.Persistent(harness.Body(uint64(n), size)))
			}
			d.c.Send("", "q", messages...)
		}
	}
	consume := func(deliveries <-chan amqp.Delivery, from int, redelivered bool, arrived func()) {
		for n := from; n < count; n++ {
			m := harness.Receive(t, deliveries)
			arrived()
			if number, intact := harness.Number(m.Body); number != uint64(n) || !intact || m.Redelivered != redelivered {
				t.Fatalf("in the place of %d came %d; intact: %v, redelivered: %v", n, number, intact, m.Redelivered)
			}
			if n%500 == 0 || n == count-1 {
				check(t, m.Ack(true))
			}
		}
	}

	publish(0, since)
	// Arrivals are dated to the millisecond, so the time must be in one of its own.
	moment := time.Now().Truncate(time.Millisecond).Add(time.Millisecond)
	time.Sleep(time.Until(moment))
	publish(since, count)
	consume(d.c.Subscribe("q", 2000), 0, false, func() {})
	d.c.AwaitCounts("q", 0, 1)
	syncLog(d.c)
	d.broker.Kill()
	d.broker.Start()

	d.c = harness.Connect(t, d.broker.URL)
	d.c.AwaitCounts("q", 0, 0)
	deliveries := d.c.Subscribe("q", 2000)
	var rewind moveShown
	ended := make(chan struct{})
	began := time.Now()
	go func() {
		defer close(ended)
		_, stdout, stderr := d.run("rewind q --formatter json --to " + moment.Format(time.RFC3339Nano))
		if json.Unmarshal([]byte(stdout), &rewind) != nil {
			rewind.Error = stdout + stderr
		}
	}()
	consume(deliveries, since, true, func() {
		if last = time.Since(began); first == 0 {
			first = last
		}
	})
	if <-ended; rewind.State != "done" || rewind.Moved != count-since {
		t.Errorf("the rewind is %+v", rewind)
	}
	d.c.SendText("", "q", "new")
	if got := harness.Label(harness.Receive(t, deliveries)); got != "new" {
		t.Errorf("after the rewound messages came %q", got)
	}
	d.broker.Kill()
	if code, output := harness.Run(t, "inspect", "verify", d.broker.DataDir); code != 0 {
		t.Errorf("verify says: %s", output)
	}
	return first, last
}
