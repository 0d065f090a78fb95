package link

import (
	"context"
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/siltmq/siltmq/broker"
	"github.com/siltmq/siltmq/broker/amqp"
	"github.com/siltmq/siltmq/broker/classic"
	"github.com/siltmq/siltmq/internal/base/client"
	"github.com/siltmq/siltmq/internal/base/disk/fakedisk"
	"github.com/siltmq/siltmq/internal/base/wire"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/core/queue"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/msgstore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startBroker runs a broker in this process, with count messages in its queue "in".
func startBroker(t *testing.T, count int) (Connector, *client.Conn) {
	definitions := meta.NewMemory()
	_, err := definitions.Submit(meta.Put(meta.VHost{Name: "/"}))
	must(t, err)
	store, err := ledger.Open("/messages", ledger.Options{Store: msgstore.Options{FS: fakedisk.New(1), SegmentSize: 1 << 20}})
	must(t, err)
	classics := classic.New(store, slog.New(slog.DiscardHandler))
	b, err := broker.New(broker.Config{Definitions: definitions, Types: map[string]queue.Type{broker.ClassicType: classics}})
	must(t, err)
	server := amqp.NewServer(b, amqp.Config{})
	connector := Connector{Local: server}
	conn, err := connector.Dial(t.Context(), URI{VHost: "/"})
	must(t, err)
	t.Cleanup(func() {
		Close(conn)
		server.Close()
		b.Close()
		classics.Close()
		must(t, store.Close())
	})

	ch, err := conn.Channel(t.Context(), client.Handler{})
	must(t, err)
	_, err = ch.Call(t.Context(), &wire.QueueDeclare{Queue: "in", Durable: true})
	must(t, err)
	batch := ch.NewBatch()
	for range count {
		must(t, batch.Publish(nil, []byte("in"), false, nil, []byte("body")))
	}
	must(t, batch.Flush())
	must(t, ch.Close(t.Context()))
	return connector, conn
}

// startMoving links queue "in" to queue "out".
func startMoving(t *testing.T, connector Connector) *Link {
	out := []byte("out")
	return startAddressing(t, connector, func(d *client.Delivery) { d.Key = out })
}

// startAddressing links queue "in" to wherever address says.
func startAddressing(t *testing.T, connector Connector, address func(*client.Delivery)) *Link {
	l := Start(Spec{Connector: connector, Logger: slog.New(slog.DiscardHandler), ReconnectDelay: time.Second, Run: func(ctx context.Context, a *Attempt) (err error) {
		flow := Flow{Queue: "in", AckMode: OnConfirm, Prefetch: 1000, Mandatory: true, Address: address}
		if flow.Source, err = a.DialAsNode(ctx, "/"); err != nil {
			return err
		}
		if flow.Destination, err = a.DialAsNode(ctx, "/"); err != nil {
			return err
		}
		flow.Redial = func(ctx context.Context, a *Attempt) (*client.Conn, error) { return a.DialAsNode(ctx, "/") }
		pump, err := a.Pump(ctx, flow)
		if err != nil {
			return err
		}
		if _, err := pump.Consume(ctx, "", nil); err != nil {
			return err
		}
		return pump.Wait(ctx)
	}})
	t.Cleanup(l.Stop)
	return l
}

func TestRetriesBackOffToHalfAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connector, conn := startBroker(t, 1)
		l := startMoving(t, connector)
		// The first try, nine pauses that add up to 51.1 s, and then one in 30 s.
		time.Sleep(10 * time.Minute)
		if h := l.Health(); h.State != broker.LinkBlocked || h.Refused != 1+9+18 {
			t.Fatalf("after ten minutes: %+v", h)
		}
		_, err := Call(t.Context(), conn, &wire.QueueDeclare{Queue: "out", Durable: true})
		must(t, err)
		time.Sleep(maxBackoff)
		if h := l.Health(); h.State != broker.LinkRunning || h.Forwarded != 1 || h.InFlight != 0 {
			t.Fatalf("once it can be routed: %+v", h)
		}
	})
}

func TestMovingCostsNoAllocationForEachMessage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const count = 100_000
		connector, conn := startBroker(t, count)
		_, err := Call(t.Context(), conn, &wire.QueueDeclare{Queue: "out", Durable: true})
		must(t, err)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		l := startMoving(t, connector)
		time.Sleep(time.Second)
		runtime.ReadMemStats(&after)
		// This counts the broker's own for each batch too.
		if h, allocations := l.Health(), after.Mallocs-before.Mallocs; h.Forwarded != count || allocations > count/2 {
			t.Errorf("%d allocations, and %+v", allocations, h)
		}
	})
}

func TestMessageWithUnparsablePropertiesStaysAtTheSourceWhileOthersPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		connector, conn := startBroker(t, 3)
		_, err := Call(t.Context(), conn, &wire.QueueDeclare{Queue: "out", Durable: true})
		must(t, err)
		l := startAddressing(t, connector, func(d *client.Delivery) {
			d.Key = []byte("out")
			if d.Tag == 2 {
				d.Properties = []byte{0x80, 0, 9, 'x'} // a content type that is cut short
			}
		})
		time.Sleep(time.Minute)
		if h := l.Health(); h.Forwarded != 2 || h.InFlight != 1 || h.Refused == 0 {
			t.Errorf("after a minute: %+v", h)
		}
		l.Stop()
		answer, err := Call(t.Context(), conn, &wire.QueueDeclare{Queue: "in", Passive: true})
		must(t, err)
		if kept := answer.(*wire.QueueDeclareOk).MessageCount; kept != 1 {
			t.Errorf("the source has %d messages, want 1", kept)
		}
	})
}
