package amqp

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/internal/base/race"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/msgstore"
)

func TestAllocationsArePerBatch(t *testing.T) {
	const batch, rounds = 2000, 10
	r := start(t, t.TempDir(), msgstore.Options{NoSync: true}, nil) // the fake disk allocates for each sector
	r.declare("q", nil)
	p := r.dial()
	call[*wire.ConfirmSelectOk](p, 1, &wire.ConfirmSelect{})
	messages := publishes(1, "", "q", strings.Repeat("sixteen-byte-msg ", batch))
	var acks []byte
	var published, acked uint64
	stages := []struct {
		name string
		run  func()
	}{
		{"publish", func() {
			p.send(messages)
			published += batch
			for tag := uint64(0); tag < published; {
				tag, _, _ = wire.ParseAck(p.frame().Payload)
			}
		}},
		{"deliver", func() {
			p.send(consumeOf("q"))
			for range 3 * batch {
				p.frame()
			}
			call[*wire.BasicCancelOk](p, 1, &wire.BasicCancel{ConsumerTag: "q"})
		}},
		{"acknowledge", func() {
			for acks = acks[:0]; acked < published; acked++ {
				acks = wire.AppendAck(acks, 1, acked+1, false)
			}
			p.send(acks)
			p.barrier()
		}},
	}
	allocations := map[string]uint64{}
	for round := range 1 + rounds {
		for _, stage := range stages {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			stage.run()
			runtime.ReadMemStats(&after)
			if round > 0 { // the first grows the buffers
				allocations[stage.name] += after.Mallocs - before.Mallocs
			}
		}
	}
	r.holds("q", 0, 0)
	t.Logf("allocations for %d messages: %v", rounds*batch, allocations)
	for name, count := range allocations {
		if count > rounds*batch/20 {
			t.Errorf("%s: %d allocations for %d messages", name, count, rounds*batch)
		}
	}
}

func ignoreOutcome([]int, error) {}

type idleSink struct{}

func (idleSink) Wake()      {}
func (idleSink) Cancelled() {}

// Without a socket to cut the batches, ten times the messages must take not one allocation more.
func TestNoAllocationIsPerMessage(t *testing.T) {
	if race.Enabled() {
		t.Skip("under the race detector sync.Pool drops buffers at random, so no count is exact")
	}
	r := start(t, t.TempDir(), msgstore.Options{NoSync: true, Manual: true, SegmentSize: 64 << 20}, nil)
	channel, err := r.admin.OpenChannel(1)
	r.ok(err)
	var consumers []*broker.Consumer
	for _, name := range []string{"a", "b"} {
		r.declare(name, wire.Table{"x-message-ttl": int64(1 << 30)})
		r.ok(r.admin.Bind(meta.Binding{Source: "amq.topic", Destination: name, Key: "order.*"}))
		c, err := channel.Consume(broker.Subscription{Queue: name}, idleSink{})
		r.ok(err)
		consumers = append(consumers, c)
	}
	properties := (&wire.Properties{Flags: wire.FlagDeliveryMode | wire.FlagHeaders, DeliveryMode: wire.Persistent, Headers: wire.AppendField(nil, "h", "v")}).Append(nil)
	messages := make([]broker.Publishing, 1000)
	ids := make([]uint64, 0, 1000)
	for i := range messages {
		messages[i] = broker.Publishing{Exchange: []byte("amq.topic"), RoutingKey: fmt.Append(nil, "order.", i), Properties: properties, Body: []byte("body")}
	}
	publisher := r.admin.NewPublisher(nil, nil)
	collect := func(d *queue.Delivery) { ids = append(ids, d.ID) }
	cycle := func(n int) func() {
		return func() {
			_, err := publisher.Add(messages[:n])
			r.ok(err)
			publisher.Send(ignoreOutcome)
			for _, c := range consumers {
				ids = ids[:0]
				if _, err := c.Read(1<<20, collect); err != nil || len(ids) != n {
					t.Fatalf("read %d messages of %d: %v", len(ids), n, err)
				}
				publisher.Settle(&c.Source, queue.Ack, ids)
				publisher.Send(ignoreOutcome)
			}
		}
	}
	// The least of several, since a pool may drop its buffers at any time.
	least := func(n int) float64 {
		fewest := math.Inf(1)
		for range 50 {
			fewest = min(fewest, testing.AllocsPerRun(1, cycle(n)))
		}
		return fewest
	}
	if many, few := least(1000), least(100); many > few {
		t.Errorf("publishing, delivering and acknowledging take %v allocations for 1,000 messages and %v for 100", many, few)
	}
}
