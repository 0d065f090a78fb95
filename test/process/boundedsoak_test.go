//go:build soak && linux && !race

package process_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/test/internal/harness"
)

// processorTime returns what the broker has used so far.
func processorTime(t *testing.T, b *harness.Broker) time.Duration {
	const tick = 10 * time.Millisecond
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", b.PID()))
	check(t, err)
	var user, system int64
	_, err = fmt.Sscan(strings.Join(strings.Fields(string(stat))[13:], " "), &user, &system)
	check(t, err)
	return time.Duration(user+system) * tick
}

// roundTrip returns once the broker has worked through all that r has sent.
func roundTrip(r *harness.Raw) {
	r.Send(1, &wire.BasicQos{})
	harness.Expect[*wire.BasicQosOk](r)
}

func TestSoakIdleQueuesAndConnections(t *testing.T) {
	// Peers that have agreed on 60 s beat every 30 s, so each does once in the window.
	const queues, connections, window = 10_000, 5_000, 30 * time.Second
	b := harness.Start(t)
	defer b.Kill() // before the clients hang up, which would fill the log
	conns := make([]*harness.Raw, connections)
	for i := range conns {
		conns[i] = harness.DialRaw(t, b.URL)
		conns[i].Open(wire.ConnectionTuneOk{ChannelMax: 2047, FrameMax: harness.FrameMax, Heartbeat: 60})
		for q := i; q < queues; q += connections {
			conns[i].Send(1, &wire.QueueDeclare{Queue: fmt.Sprint("q", q), Durable: true, NoWait: true})
		}
	}
	for _, r := range conns {
		roundTrip(r)
	}
	rest := func(when string) {
		time.Sleep(window / 2)
		before := processorTime(t, b)
		for _, r := range conns {
			r.Put(harness.Frame(wire.FrameHeartbeat, 0, nil))
		}
		time.Sleep(window)
		t.Logf("%s: %.2f%% of a core", when, 100*float64(processorTime(t, b)-before)/float64(window))
		wantMemoryUnder(t, b, 250)
	}
	rest("never busy")

	// Each connection's last act is a publish, as a real producer's would be.
	body := harness.Body(0, 64<<10)
	for i, r := range conns {
		r.Send(1, &wire.ConfirmSelect{NoWait: true})
		r.Put(harness.Message("", fmt.Sprint("q", i), body))
		harness.Expect[*wire.BasicAck](r)
	}
	rest("after a 64 KiB message each")
}

func TestSoakTopicBindingsThatDoNotMatch(t *testing.T) {
	const bindings, keys, rounds = 100_000, 10_000, 100
	b := harness.Start(t)
	r := harness.OpenRaw(t, b.URL)
	r.Send(1, &wire.QueueDeclare{Queue: "hit", Durable: true, NoWait: true}, &wire.QueueDeclare{Queue: "miss", Exclusive: true, NoWait: true})
	batches := map[string][]byte{}
	for _, exchange := range []string{"bare", "crowded"} {
		r.Send(1, &wire.ExchangeDeclare{Exchange: exchange, Type: "topic", NoWait: true},
			&wire.QueueBind{Queue: "hit", Exchange: exchange, RoutingKey: "orders.*.created", NoWait: true})
		for k := range keys {
			batches[exchange] = append(batches[exchange], harness.Message(exchange, fmt.Sprintf("orders.%d.created", k), make([]byte, 16))...)
		}
	}
	// Three shapes of four share a prefix with the keys, and fail only at their end.
	shapes := []string{"orders.%d.paid", "orders.*.step%d", "#.event%d", "stock.%d.#"}
	for i := range bindings {
		r.Send(1, &wire.QueueBind{Queue: "miss", Exchange: "crowded", RoutingKey: fmt.Sprintf(shapes[i%len(shapes)], i/len(shapes)), NoWait: true})
	}
	roundTrip(r)

	// Turns alternate, so that other work on the machine hits both alike.
	took := map[string]time.Duration{}
	for range 3 {
		for exchange, batch := range batches {
			began := time.Now()
			for range rounds {
				r.Put(batch)
			}
			roundTrip(r)
			took[exchange] += time.Since(began)
		}
	}
	c := harness.Connect(t, b.URL)
	c.AwaitCounts("hit", 2*3*rounds*keys, 0)
	rate := func(exchange string) float64 { return 3 * rounds * keys / took[exchange].Seconds() }
	t.Logf("%.0f messages a second with one binding, %.0f with %d more: %.2f", rate("bare"), rate("crowded"), bindings, rate("crowded")/rate("bare"))
}
