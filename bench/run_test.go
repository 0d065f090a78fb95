package bench

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/siltmq/siltmq/internal/base/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// stallTimeout is for runs that are meant to stall.
const stallTimeout = time.Second

func (b *mockBroker) config() Config {
	cfg := Defaults()
	cfg.URL, cfg.Size, cfg.Messages, cfg.ConfirmWindow = "amqp://"+b.listener.Addr().String(), 40, 1000, 100
	return cfg
}

func withEachDriver(t *testing.T, test func(*testing.T, string)) {
	for _, driver := range []string{codecDriver, libraryDriver} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			test(t, driver)
		})
	}
}

func mustRun(t *testing.T, cfg Config) Result {
	t.Helper()
	result, err := Run(t.Context(), cfg, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func (b *mockBroker) wantObjects(t *testing.T, queues int) {
	t.Helper()
	b.step(func() {
		if len(b.queues) != queues || len(b.exchanges) != 0 {
			t.Errorf("left %d queues and %d exchanges, want %d and 0", len(b.queues), len(b.exchanges), queues)
		}
	})
}

func TestWorkloads(t *testing.T) { withEachDriver(t, testWorkloads) }

func testWorkloads(t *testing.T, driver string) {
	for name, change := range map[string]func(*Config){
		"smallest body":     func(c *Config) { c.Size = stampSize },
		"many frames":       func(c *Config) { c.Size, c.Messages = 100_000, 100 },
		"one at a time":     func(c *Config) { c.ConfirmWindow, c.Messages = 1, 50 },
		"no confirms":       func(c *Config) { c.ConfirmWindow, c.Transient = 0, true },
		"queues in turn":    func(c *Config) { c.Producers, c.Queues, c.Consumers = 3, 7, 2 },
		"shared queues":     func(c *Config) { c.Producers, c.Queues, c.Consumers = 2, 2, 3 },
		"fanout":            func(c *Config) { c.Queues, c.Fanout = 3, true },
		"fixed rate":        func(c *Config) { c.Producers, c.Rate = 2, 20_000 },
		"JSON bodies":       func(c *Config) { c.Body, c.Size = jsonBody, 500 },
		"an idle publisher": func(c *Config) { c.Producers, c.Messages = 3, 2 },
	} {
		t.Run(name, func(t *testing.T) {
			b := startMock(t, faults{})
			cfg := b.config()
			cfg.Driver = driver
			change(&cfg)
			got := mustRun(t, cfg)
			confirms, deliveries := cfg.Messages*int64(min(cfg.ConfirmWindow, 1)), cfg.Messages*cfg.copies()
			if got.published != cfg.Messages || got.confirmed != confirms || got.delivered != deliveries || got.Rate <= 0 ||
				got.ConfirmLatency.TotalCount() != confirms || got.deliveryLatency.TotalCount() != deliveries {
				t.Errorf("got %+v", got)
			}
			b.step(func() {
				if int64(b.acks) != deliveries || (b.mode == wire.Persistent) == cfg.Transient {
					t.Errorf("the broker saw %d acks and delivery mode %d", b.acks, b.mode)
				}
			})
			b.wantObjects(t, 0)
		})
	}
}

// at tampers with publish n alone.
func at(n int, tamper func(message) []message) faults {
	return faults{tamper: func(i int, m message) []message {
		if i == n {
			return tamper(m)
		}
		return []message{m}
	}}
}

func lose(message) []message { return nil }

// delay queues publish n that many places late.
func delay(n, places int) faults {
	var held message
	return faults{tamper: func(i int, m message) []message {
		switch i {
		case n:
			held = m
			return nil
		case n + places:
			return []message{m, held}
		}
		return []message{m}
	}}
}

func TestFaultsFailTheRun(t *testing.T) { withEachDriver(t, testFaultsFailTheRun) }

func testFaultsFailTheRun(t *testing.T, driver string) {
	twice := func(m message) []message { return []message{m, m} }
	flip := func(i int) func(message) []message {
		return func(m message) []message { m.body[i] ^= 4; return []message{m} }
	}
	for _, c := range []struct {
		name      string
		faults    faults
		consumers int
		want      error
	}{
		{"first lost", at(1, lose), 1, errLost},
		{"one lost", at(50, lose), 1, errLost},
		{"last lost", at(1000, lose), 1, errLost},
		{"lost between consumers", at(50, lose), 2, errLost},
		{"swapped", delay(50, 1), 1, errLost},
		{"late between consumers", delay(50, 10), 2, errReordered},
		{"duplicated", at(50, twice), 1, errDuplicated},
		{"duplicated between consumers", at(50, twice), 2, errDuplicated},
		{"stamp altered", at(50, flip(7)), 1, errAltered},
		{"noise altered", at(50, flip(39)), 1, errAltered},
		{"cut short", at(50, func(m message) []message { return []message{{body: m.body[:39]}} }), 1, errAltered},
		{"redelivered", at(50, func(m message) []message { return []message{m, {m.body, true}} }), 1, nil},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			b := startMock(t, c.faults)
			cfg := b.config()
			cfg.Driver = driver
			cfg.Consumers, cfg.Timeout = c.consumers, stallTimeout
			if _, err := Run(t.Context(), cfg, io.Discard); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			b.wantObjects(t, 0)
		})
	}
}

func TestConfirmsOutOfOrder(t *testing.T) {
	b := startMock(t, faults{confirm: func(_ int, channel uint16, tag uint64) []byte {
		if tag%4 != 0 {
			return nil
		}
		return wire.AppendAck(wire.AppendAck(wire.AppendAck(nil, channel, tag, false), channel, tag-2, false), channel, tag-1, true)
	}})
	if got := mustRun(t, b.config()); got.confirmed != 1000 {
		t.Errorf("confirmed %d", got.confirmed)
	}
}

func TestBrokerTroubleGivesPartialResults(t *testing.T) {
	withEachDriver(t, testBrokerTroubleGivesPartialResults)
}

func testBrokerTroubleGivesPartialResults(t *testing.T, driver string) {
	after := func(frames []byte) faults {
		return faults{confirm: func(n int, channel uint16, tag uint64) []byte {
			if n <= 300 {
				return wire.AppendAck(nil, channel, tag, false)
			}
			return frames
		}}
	}
	for want, f := range map[string]faults{
		"connection lost":                    {dieAt: 301},
		"confirmed nothing for 1s":           after(nil),
		`blocked publishing ("low on disk")`: after(wire.AppendMethod(nil, 0, &wire.ConnectionBlocked{Reason: "low on disk"})),
		"basic.nack":                         after(wire.AppendNack(nil, 1, 301, false, false)),
		"confirmed tag 7,":                   after(wire.AppendAck(nil, 1, 7, false)),
		`320 "CONNECTION_FORCED"`:            after(wire.AppendMethod(nil, 0, &wire.ConnectionClose{ReplyCode: 320, ReplyText: "CONNECTION_FORCED"})),
	} {
		if driver == libraryDriver && strings.HasPrefix(want, "confirmed tag") {
			continue // the library hides a repeated confirm
		}
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			cfg, out := startMock(t, f).config(), new(strings.Builder)
			cfg.Driver = driver
			cfg.Timeout = stallTimeout
			got, err := Run(t.Context(), cfg, out)
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "could not remove") != (f.dieAt > 0) {
				t.Errorf("got %v", err)
			}
			if got.confirmed < 200 || got.confirmed > 300 || got.published > got.confirmed+100 || !strings.Contains(out.String(), "partial results") {
				t.Errorf("got %+v and\n%s", got, out)
			}
		})
	}
}

func TestUnreachableBroker(t *testing.T) {
	b := startMock(t, faults{})
	b.listener.Close()
	if _, err := Run(t.Context(), b.config(), io.Discard); err == nil || !strings.Contains(err.Error(), "cannot reach the broker") {
		t.Error(err)
	}
}

func TestInterruptCleansUp(t *testing.T) { withEachDriver(t, testInterruptCleansUp) }

func testInterruptCleansUp(t *testing.T, driver string) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	b := startMock(t, at(50, func(m message) []message { cancel(); return []message{m} }))
	cfg := b.config()
	cfg.Driver = driver
	cfg.Messages, cfg.Queues, cfg.Fanout = 0, 2, true
	if got, err := Run(ctx, cfg, io.Discard); !errors.Is(err, errInterrupted) || got.published < 50 {
		t.Errorf("got %+v, %v", got, err)
	}
	b.wantObjects(t, 0)
}

func TestFillThenDrain(t *testing.T) {
	b := startMock(t, faults{})
	fill := b.config()
	fill.Queue, fill.Queues, fill.Keep, fill.Consumers = "backlog", 2, true, 0
	mustRun(t, fill)
	mustRun(t, fill)
	drain := fill
	drain.Producers, drain.Consumers, drain.Keep, drain.Messages = 0, 1, false, 300
	if got := mustRun(t, drain); got.delivered != 300 {
		t.Errorf("the partial drain took %d", got.delivered)
	}
	drain.Consumers, drain.Messages = 3, 0
	if got := mustRun(t, drain); got.delivered != 1700 || got.redelivered == 0 {
		t.Errorf("the full drain got %+v", got)
	}
	if _, err := Run(t.Context(), drain, io.Discard); err == nil || !strings.Contains(err.Error(), "nothing to drain") {
		t.Error(err)
	}
	b.wantObjects(t, 2) // the drains did not declare them
}

func TestDrainFindsLoss(t *testing.T) {
	for name, c := range map[string]struct {
		lost, consumers int
		messages        int64
	}{"head": {1, 1, 1000}, "middle": {50, 1, 0}, "shared": {700, 2, 0}, "tail": {1000, 1, 1000}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cfg := startMock(t, at(c.lost, lose)).config()
			cfg.Queue, cfg.Keep, cfg.Consumers = "backlog", true, 0
			mustRun(t, cfg)
			cfg.Producers, cfg.Consumers, cfg.Messages, cfg.Timeout = 0, c.consumers, c.messages, stallTimeout
			if _, err := Run(t.Context(), cfg, io.Discard); !errors.Is(err, errLost) {
				t.Error(err)
			}
		})
	}
}

func TestSomeoneElsesQueueIsLeftAlone(t *testing.T) {
	b := startMock(t, faults{})
	q := &mockQueue{ready: []message{{body: []byte("an order that must not be lost")}}}
	b.step(func() { b.queues["orders"] = q })
	cfg := b.config()
	cfg.Queue, cfg.Producers = "orders", 0
	if _, err := Run(t.Context(), cfg, io.Discard); !errors.Is(err, errAltered) {
		t.Error(err)
	}
	b.wantObjects(t, 1)
	b.step(func() {
		if b.acks != 0 {
			t.Error("the message was acknowledged")
		}
	})
}

// With a window of 1, timing from the real send would show one slow message.
func TestFixedRateChargesAStallToAllItDelays(t *testing.T) {
	const stall = 300 * time.Millisecond
	cfg := startMock(t, at(1, func(m message) []message { time.Sleep(stall); return []message{m} })).config()
	cfg.Rate, cfg.Messages, cfg.ConfirmWindow = 1000, 100, 1
	got := mustRun(t, cfg)
	if least := min(got.ConfirmLatency.Min(), got.deliveryLatency.Min()); least < (stall / 2).Microseconds() {
		t.Errorf("a message due during the stall shows %d µs", least)
	}
}

func TestOutput(t *testing.T) {
	t.Parallel()
	cfg, out := startMock(t, faults{}).config(), new(strings.Builder)
	cfg.Messages, cfg.Rate, cfg.Duration = 0, 100, 1200*time.Millisecond
	got, err := Run(t.Context(), cfg, out)
	if err != nil || got.published == 0 || got.published > 120 {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, want := range []string{`broker "mock\x1b"`, "published/s", "\nrate ", "p99.99", "\nconfirm ", "\ndelivery "} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, out)
		}
	}
}

func TestBadConfig(t *testing.T) {
	b := startMock(t, faults{})
	for want, change := range map[string]func(*Config){
		"--size":     func(c *Config) { c.Size = 15 },
		"--prefetch": func(c *Config) { c.Prefetch = 65536 },
		"--queues":   func(c *Config) { c.Queues = 0 },
		"--messages": func(c *Config) { c.Messages = -1 },
		"--keep":     func(c *Config) { c.Keep = true },
		"--queue to": func(c *Config) { c.Producers = 0 },
		"both be 0":  func(c *Config) { c.Producers, c.Consumers = 0, 0 },
		"amqp://":    func(c *Config) { c.URL = "localhost" },
	} {
		cfg := b.config()
		change(&cfg)
		if _, err := Run(t.Context(), cfg, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}
